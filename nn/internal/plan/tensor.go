package plan

import (
	"reflect"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/internal/kernel"
)

// NewTensor returns a gorgonia value of zeros, and its memory.
func NewTensor(dt tensor.Dtype, shape []int) (gorgonia.Value, []byte) {
	memory := Alloc(tensor.Shape(shape).TotalSize() * int(dt.Size()))
	return Tensor(dt, shape, memory), memory
}

// Alloc returns zeroed memory that starts on a cache line.
func Alloc(bytes int) []byte { return unsafe.Slice((*byte)(new(arena).alloc(bytes)), bytes) }

// Tensor returns a gorgonia value that lies in memory.
func Tensor(dt tensor.Dtype, shape []int, memory []byte) gorgonia.Value {
	p := unsafe.Pointer(&memory[0])
	if len(shape) == 0 {
		switch dt {
		case tensor.Float32:
			return (*gorgonia.F32)(p)
		case tensor.Float64:
			return (*gorgonia.F64)(p)
		case tensor.Int:
			return (*gorgonia.I)(p)
		case tensor.Bool:
			return (*gorgonia.B)(p)
		}
	}
	backing := reflect.SliceAt(dt.Type, p, len(memory)/int(dt.Size()))
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing.Interface()))
}

// Memory returns v's elements in row-major order: v's own memory if they lie
// so, and otherwise a copy. It returns nil if v is neither a scalar nor dense.
func Memory(v gorgonia.Value) []byte {
	switch v := v.(type) {
	case gorgonia.Scalar:
		return unsafe.Slice((*byte)(reflect.ValueOf(v).UnsafePointer()), v.Dtype().Size())
	case *tensor.Dense:
		size := int(v.Dtype().Size())
		if rowMajor(v) {
			return v.Raw[:v.Shape().TotalSize()*size]
		}
		shape, strides := v.Shape(), v.Strides()
		ordered := make([]byte, 0, shape.TotalSize()*size)
		for i := range shape.TotalSize() {
			at := 0
			for axis := len(shape) - 1; axis >= 0; axis-- {
				at += i % shape[axis] * strides[min(axis, len(strides)-1)]
				i /= shape[axis]
			}
			ordered = append(ordered, v.Raw[at*size:][:size]...)
		}
		return ordered
	}
	return nil
}

// rowMajor allows for tensor's habit of giving a row or column vector one stride.
func rowMajor(t *tensor.Dense) bool {
	shape, strides := t.Shape(), t.Strides()
	want := 1
	for axis := len(shape) - 1; axis >= 0 && len(strides) > 0; axis-- {
		if shape[axis] > 1 && strides[min(axis, len(strides)-1)] != want {
			return false
		}
		want *= shape[axis]
	}
	return true
}

// Floats is memory that holds float32 or float64 elements.
type Floats struct {
	Memory []byte
	Size   int
}

// As returns the elements, which must be of type T.
func As[T kernel.Float](f Floats) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(f.Memory))), f.Len())
}

// Len returns the number of elements.
func (f Floats) Len() int { return len(f.Memory) / f.Size }

// Single reports whether the elements are float32.
func (f Floats) Single() bool { return f.Size == int(kernel.Single) }

// Slice returns n elements from the given one on.
func (f Floats) Slice(from, n int) Floats {
	return Floats{f.Memory[from*f.Size:][:n*f.Size], f.Size}
}

// Set stores src from the given element on.
func (f Floats) Set(from int, src []float64) {
	if f.Single() {
		kernel.Narrow(As[float32](f)[from:][:len(src)], src)
	} else {
		copy(As[float64](f)[from:][:len(src)], src)
	}
}

// Get fills dst from the given element on.
func (f Floats) Get(dst []float64, from int) {
	if f.Single() {
		kernel.Widen(dst, As[float32](f)[from:][:len(dst)])
	} else {
		copy(dst, As[float64](f)[from:][:len(dst)])
	}
}
