package seqio_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

func idxFile[T any](kind byte, values []T, shape ...uint32) []byte {
	file, _ := binary.Append([]byte{0, 0, kind, byte(len(shape))}, binary.BigEndian, shape)
	file, _ = binary.Append(file, binary.BigEndian, values)
	return file
}

func gzipped(file []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(file)
	_ = w.Close()
	return b.Bytes()
}

func TestIDXOfEachType(t *testing.T) {
	for last, file := range map[float64][]byte{
		255:     idxFile(0x08, []uint8{1, 2, 3, 255}, 2, 1, 2),
		-128:    idxFile(0x09, []int8{1, 2, 3, -128}, 2, 1, 2),
		-300:    idxFile(0x0B, []int16{1, 2, 3, -300}, 2, 1, 2),
		-70_000: idxFile(0x0C, []int32{1, 2, 3, -70_000}, 2, 1, 2),
		0.25:    idxFile(0x0D, []float32{1, 2, 3, 0.25}, 2, 1, 2),
		1e300:   idxFile(0x0E, []float64{1, 2, 3, 1e300}, 2, 1, 2),
	} {
		for _, file := range [][]byte{file, gzipped(file)} {
			a, err := seqio.ReadIDX(bytes.NewReader(file), seqio.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if got := a.AppendItem(a.AppendItem(nil, 1), 0); !slices.Equal(got, []float64{3, last, 1, 2}) || !slices.Equal(a.Shape(), []int{2, 1, 2}) {
				t.Errorf("read %v of shape %v, want the last value %v", got, a.Shape(), last)
			}
		}
	}
}

func TestIDXRefusals(t *testing.T) {
	good := idxFile(0x0B, []int16{1, 2, 3}, 3)
	badSum := gzipped(good)
	badSum[len(badSum)-5]++
	for name, c := range map[string]struct {
		file []byte
		o    seqio.Options
		want string
	}{
		"empty":        {nil, seqio.Options{}, "no header"},
		"text":         {[]byte("year,volume\n"), seqio.Options{}, "starts with"},
		"no axes":      {idxFile(0x08, []uint8{1}), seqio.Options{}, "starts with"},
		"no items":     {idxFile(0x08, []uint8{}, 0, 5), seqio.Options{}, "empty"},
		"short header": {good[:6], seqio.Options{}, "cut short"},
		"short":        {good[:len(good)-1], seqio.Options{}, "6 bytes"},
		"long":         {append(slices.Clone(good), 0), seqio.Options{}, "6 bytes"},
		"checksum":     {badSum, seqio.Options{}, "checksum"},
		"overflow":     {idxFile(0x08, []uint8{}, 1<<16, 1<<16, 1<<16, 1<<16), seqio.Options{}, "MaxCells"},
		"cells":        {good, seqio.Options{MaxCells: 2}, "MaxCells"},
		"bytes":        {gzipped(good), seqio.Options{MaxBytes: 5}, "MaxBytes"},
	} {
		if _, err := seqio.ReadIDX(bytes.NewReader(c.file), c.o); !errors.Is(err, ssm.ErrData) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error about %q", name, err, c.want)
		}
	}
}

func FuzzReadIDX(f *testing.F) {
	f.Add(idxFile(0x08, []uint8{1, 2, 3, 4}, 2, 2))
	f.Add(gzipped(idxFile(0x0D, []float32{1, 2}, 2)))
	f.Fuzz(func(t *testing.T, file []byte) {
		a, err := seqio.ReadIDX(bytes.NewReader(file), seqio.Options{MaxCells: 1000})
		if err != nil {
			if !errors.Is(err, ssm.ErrData) {
				t.Fatal(err)
			}
			return
		}
		var values []float64
		for i := range a.Len() {
			values = a.AppendItem(values, i)
		}
		cells := 1
		for _, n := range a.Shape() {
			cells *= n
		}
		if len(values) != cells || cells > 1000 {
			t.Fatalf("%d values of shape %v", len(values), a.Shape())
		}
	})
}
