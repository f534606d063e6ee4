package mnist

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
)

func TestLoadReadsWhatWasWritten(t *testing.T) {
	r := &example.Run{Data: t.TempDir()}
	if _, err := Load(r); !errors.Is(err, example.ErrNoData) {
		t.Errorf("without files: %v", err)
	}
	digits := simulate(12, sampling.NewStream(1))
	images, _ := binary.Append(nil, binary.BigEndian, []uint32{0x803, 12, Side, Side})
	labels, _ := binary.Append(nil, binary.BigEndian, []uint32{0x801, 12})
	for _, d := range digits {
		images, labels = append(images, d.Ink[:]...), append(labels, byte(d.Label))
	}
	dir := filepath.Join(r.Data, "mnist")
	err := os.Mkdir(dir, 0o777)
	for _, split := range []string{"train", "t10k"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, split+"-images-idx3-ubyte.gz"), images, 0o666),
			os.WriteFile(filepath.Join(dir, split+"-labels-idx1-ubyte.gz"), labels, 0o666))
	}
	if err != nil {
		t.Fatal(err)
	}
	s, err := Load(r)
	if err != nil || !slices.Equal(s.Train, digits[:10]) || !slices.Equal(s.Validation, digits[10:]) || !slices.Equal(s.Test, digits) {
		t.Errorf("read other digits: %v", err)
	}
}

func TestBinaryKeepsTheGreyLevel(t *testing.T) {
	x := make([]float64, Pixels)
	for ink, tolerance := range map[uint8]float64{0: 0, 51: 0.05, 255: 0} {
		d := Digit{Ink: [Pixels]uint8(slices.Repeat([]uint8{ink}, Pixels))}
		d.Binary(x, sampling.NewStream(1))
		if mean := stat.Mean(x, nil); math.Abs(mean-float64(ink)/255) > tolerance {
			t.Errorf("ink %d lights %v of the pixels", ink, mean)
		}
	}
}
