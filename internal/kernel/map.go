package kernel

import (
	"fmt"
	"slices"
	"unsafe"
)

// A Func is an element-wise function of some inputs to one or more outputs.
// Transcendental ones are within a few units in the last place, and treat
// infinities, NaN, overflow and underflow as package math does.
type Func int

type signature struct {
	name                    string
	inputs, outputs, params int
}

// Arity returns the numbers of inputs and outputs of f.
func (f Func) Arity() (inputs, outputs int) { return signatures[f].inputs, signatures[f].outputs }

// String returns the name of f.
func (f Func) String() string { return signatures[f].name }

func (f Func) check(params, operands int) {
	if s := &signatures[f]; operands != s.inputs+s.outputs || params < s.params {
		panic(fmt.Sprintf("kernel: %s takes %d operands and %d parameters, not %d and %d",
			s.name, s.inputs+s.outputs, s.params, operands, params))
	}
}

// Map plans f over matrices of rows × cols. The operands are the inputs and then
// the outputs. An output may be exactly an input, but may not overlap one otherwise.
func Map(f Func, p Precision, rows, cols int, params []float64, operands ...Operand) []Call {
	f.check(len(params), len(operands))
	if rows == 0 || cols == 0 {
		return nil
	}
	if f != spread && !slices.ContainsFunc(operands, func(o Operand) bool { return o.Stride != cols*int(p) }) {
		rows, cols = 1, rows*cols
	}
	s, o, vector := slices.Clone(params), slices.Clone(operands), native()
	switch {
	case vector && !f.periodic():
		return []Call{mapCall(f, p, rows, cols, s, o)}
	case p == Single:
		return []Call{Go(func(t int) { mapNow[float32](vector, f, rows, cols, s, o, t) })}
	default:
		return []Call{Go(func(t int) { mapNow[float64](vector, f, rows, cols, s, o, t) })}
	}
}

// Spread plans repeating src, which is rows × 1, across the columns of dst.
func Spread(p Precision, rows, cols int, src, dst Operand) []Call {
	if cols == 1 {
		return Map(Copy, p, rows, 1, nil, src, dst)
	}
	if src.Stride == 0 && dst.Stride == cols*int(p) {
		rows, cols = 1, rows*cols
	}
	return Map(spread, p, rows, cols, nil, src, dst)
}

// Apply computes f over slices of one length: the inputs and then the outputs.
// An output may be exactly an input, but may not overlap one otherwise.
func Apply[T Float](f Func, params []float64, operands ...[]T) {
	f.check(len(params), len(operands))
	var o [maxOperands]Operand
	n := len(operands[0])
	for i, x := range operands {
		sameLength(len(x), n)
		o[i].Ptr = unsafe.Pointer(unsafe.SliceData(x))
	}
	if n > 0 {
		mapNow[T](native(), f, 1, n, params, o[:], 0)
	}
}

func sameLength(a, b int) {
	if a != b {
		panic("kernel: slices differ in length")
	}
}

func mapCall(f Func, p Precision, rows, cols int, params []float64, o []Operand) Call {
	s := unsafe.Pointer(unsafe.SliceData(params))
	return Call{routine: routine(2 * f).in(p), rows: rows, cols: cols, operands: &o[0], params: s}
}

func mapNow[T Float](vector bool, f Func, rows, cols int, params []float64, o []Operand, t int) {
	if !vector || f.periodic() && hasLargeAngle[T](&o[0], t, rows, cols) {
		mapPortable[T](f, rows, cols, params, o, t)
		return
	}
	c := mapCall(f, precisionOf[T](), rows, cols, params, o)
	invoke(&c, t)
}

// periodic reports whether the assembly for f is accurate only up to maxAngle.
func (f Func) periodic() bool { return f == Sin || f == Cos }

const maxAngle = 1 << 16

func hasLargeAngle[T Float](o *Operand, t, rows, cols int) bool {
	for r := range rows {
		for _, x := range row[T](o, t, r, cols) {
			if x*x > maxAngle*maxAngle {
				return true
			}
		}
	}
	return false
}
