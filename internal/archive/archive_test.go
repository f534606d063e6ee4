package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/latent/latent/internal/npy"
	"github.com/latent/latent/ssm"
)

type note struct{ Step int }

var (
	format = Format{Kind: "checkpoint", Version: 2}
	sample = []Array{
		{Name: "cell/gate.weight", Shape: []int{2, 1, 3}, Float32: []float32{1, 2, 3, 4, 5, 6}},
		{Name: "loss", Float64: []float64{math.Inf(-1)}},
		{Name: "none", Shape: []int{0}, Float64: []float64{}},
	}
)

func encoded(t rapid.TB, f Format, arrays []Array) []byte {
	var buf bytes.Buffer
	if err := Write(&buf, f, note{7}, arrays); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestEveryBitSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := Array{Name: "a/b.c", Shape: rapid.SliceOfN(rapid.IntRange(0, 3), 0, 4).Draw(t, "shape")}
		n := npy.Count(a.Shape)
		if rapid.Bool().Draw(t, "single") {
			a.Float32 = rapid.SliceOfN(rapid.Map(rapid.Uint32(), math.Float32frombits), n, n).Draw(t, "values")
		} else {
			a.Float64 = rapid.SliceOfN(rapid.Map(rapid.Uint64(), math.Float64frombits), n, n).Draw(t, "values")
		}
		data := encoded(t, format, []Array{a})
		about, arrays, err := Read[note](bytes.NewReader(data), format)
		if err != nil || about.Step != 7 || fmt.Sprint(arrays[a.Name]) != fmt.Sprint(a) {
			t.Fatalf("got %v, %v, %v; want %v", about, arrays, err, a)
		}
		if !bytes.Equal(data, encoded(t, format, []Array{arrays[a.Name]})) {
			t.Fatal("a second save differs")
		}
	})
}

func TestDamageIsNeverSilent(t *testing.T) {
	data := encoded(t, format, sample)
	_, want, err := Read[note](bytes.NewReader(data), format)
	if err != nil {
		t.Fatal(err)
	}
	for i := range data {
		if _, _, err := Read[note](bytes.NewReader(data[:i]), format); !errors.Is(err, ssm.ErrStored) {
			t.Fatalf("cut at %d: %v", i, err)
		}
		for _, mask := range []byte{0x01, 0x80} {
			data[i] ^= mask
			about, got, err := Read[note](bytes.NewReader(data), format)
			if !errors.Is(err, ssm.ErrStored) && (about.Step != 7 || !reflect.DeepEqual(got, want)) {
				t.Fatalf("byte %d changed: got %v, %v", i, got, err)
			}
			data[i] ^= mask
		}
	}
}

// withHeader returns a sound ZIP file whose only array has no values, whatever its shape says.
func withHeader(t *testing.T, shape []int) []byte {
	var buf bytes.Buffer
	z := npy.NewWriter(&buf)
	z.Member(manifestName, []byte(`{"kind": "checkpoint", "version": 1, "arrays": ["a"], "description": {}}`))
	z.Array("a", Array{Shape: shape}.encode())
	if err := z.Close(); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestReadNamesTheCause(t *testing.T) {
	good := encoded(t, format, sample)
	oversized := bytes.Clone(good)
	oversized[bytes.Index(good, []byte("PK\x01\x02"))+27] = 0x7f // the top byte of a member's size
	for cause, data := range map[string][]byte{
		"not an archive":           []byte("time,value\n"),
		"truncated":                good[:len(good)/2],
		"checksum":                 bytes.Replace(good, []byte(`"Step": 7`), []byte(`"Step": 8`), 1),
		"another kind":             encoded(t, Format{"filter", 2}, sample),
		"no version":               encoded(t, Format{"checkpoint", 0}, sample),
		"later version":            encoded(t, Format{"checkpoint", 3}, sample),
		"more than the file holds": oversized,
		"claims shape [1000000000": withHeader(t, []int{1e9, 1e3}),
		"claims shape [1073741824": withHeader(t, []int{1 << 30, 1 << 30, 16}),
	} {
		if _, _, err := Read[note](bytes.NewReader(data), format); !errors.Is(err, ssm.ErrStored) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, _, err := Read[note](bytes.NewReader(good), Format{"checkpoint", 3}); err != nil {
		t.Errorf("an earlier version: %v", err)
	}
}

func TestWriteRefusesBadArrays(t *testing.T) {
	for name, arrays := range map[string][]Array{
		"repeated name": {sample[0], sample[0]},
		"no name":       {{Float64: []float64{1}}},
		"wrong size":    {{Name: "a", Shape: []int{2}, Float64: []float64{1}}},
		"both types":    {{Name: "a", Shape: []int{2}, Float64: []float64{1}, Float32: []float32{1}}},
	} {
		var buf bytes.Buffer
		if err := Write(&buf, format, note{}, arrays); err == nil || buf.Len() > 0 {
			t.Errorf("%s: wrote %d bytes, error %v", name, buf.Len(), err)
		}
	}
}

func TestWriteFileKeepsTheOldFileUntilTheEnd(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "model.npz")
	expect := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("the file holds %q, %v; want %q", got, err, want)
		}
	}
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, failure := range []error{io.ErrShortWrite, nil} {
		err := WriteFile(path, func(w io.Writer) error {
			_, err := io.WriteString(w, "new")
			expect("old")
			return errors.Join(err, failure)
		})
		if !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
	}
	expect("new")
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func FuzzRead(f *testing.F) {
	var seed bytes.Buffer
	if err := Write(&seed, format, note{7}, sample); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		_, arrays, err := Read[note](bytes.NewReader(data), format)
		if err != nil && !errors.Is(err, ssm.ErrStored) {
			t.Fatal(err)
		}
		for _, a := range arrays {
			if err := a.check(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
