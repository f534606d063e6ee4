package archive

import (
	"encoding/binary"
	"fmt"

	"github.com/latent/latent/internal/npy"
	"github.com/latent/latent/ssm"
)

// Array is a named array in row-major order. Exactly one of Float32 and Float64
// is set. An empty Shape is that of a scalar.
type Array struct {
	// Name is unique in its archive. It may contain dots, and slashes between
	// non-empty parts.
	Name    string
	Shape   []int
	Float32 []float32
	Float64 []float64
}

func (a Array) check() error {
	if a.Float32 != nil && a.Float64 != nil {
		return fmt.Errorf("%w: array %q has both float32 and float64 values", ssm.ErrShape, a.Name)
	}
	if n := len(a.Float32) + len(a.Float64); n != npy.Count(a.Shape) {
		return fmt.Errorf("%w: array %q has %d values and shape %v", ssm.ErrShape, a.Name, n, a.Shape)
	}
	return nil
}

func (a Array) encode() npy.Array {
	if a.Float32 != nil {
		return npy.Floats(a.Float32, a.Shape)
	}
	return npy.Floats(a.Float64, a.Shape)
}

func decodeArray(name string, member []byte) (Array, error) {
	raw, err := npy.Decode(member)
	if err != nil {
		return Array{}, err
	}
	a := Array{Name: name, Shape: raw.Shape}
	switch n := npy.Count(a.Shape); raw.Type {
	case npy.Type{Kind: npy.Float, Size: 4}:
		a.Float32 = make([]float32, n)
		_, err = binary.Decode(raw.Data, binary.LittleEndian, a.Float32)
	case npy.Type{Kind: npy.Float, Size: 8}:
		a.Float64 = make([]float64, n)
		raw.Numbers(a.Float64, 0)
	default:
		err = fmt.Errorf("its type is %s, not a little-endian float", raw.Type)
	}
	return a, err
}
