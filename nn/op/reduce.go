package op

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
)

// reduced returns the shape that is left of x without the given axes, or
// without any if none is given, and the shape with ones in their place.
func reduced(name string, x *Node, axes []int) (dropped, kept []int) {
	shape := x.Shape()
	gone := slices.Repeat([]bool{len(axes) == 0}, len(shape))
	for _, a := range axes {
		gone[axisOf(name, shape, a)] = true
	}
	for i, n := range shape {
		if gone[i] {
			kept = append(kept, 1)
		} else {
			dropped, kept = append(dropped, n), append(kept, n)
		}
	}
	return dropped, kept
}

// Sum adds x up along the given axes, or along all if none is given, and drops them.
func Sum(x *Node, axes ...int) *Node {
	dropped, kept := reduced("Sum", x, axes)
	return Reshape(sumTo(x, kept), dropped...)
}

// Mean is like [Sum] but averages.
func Mean(x *Node, axes ...int) *Node {
	sum := Sum(x, axes...)
	return Scale(sum, float64(size(sum.Shape()))/float64(size(x.Shape())))
}

// Max is like [Sum] but takes the greatest element. Ties share the gradient equally.
func Max(x *Node, axes ...int) *Node {
	dropped, kept := reduced("Max", x, axes)
	return Reshape(maxTo(x, kept), dropped...)
}

// Min is like [Max] but takes the least element.
func Min(x *Node, axes ...int) *Node { return Neg(Max(Neg(x), axes...)) }

// sumTo undoes a broadcast from shape.
func sumTo(x *Node, shape []int) *Node {
	return reduce("Sum", kernel.Add, x, shape, func(_, g *Node) *Node { return Broadcast(g, x.Shape()...) })
}

func maxTo(x *Node, shape []int) *Node {
	return reduce("Max", kernel.Max, x, shape, func(y, g *Node) *Node {
		ties := Equal(x, y)
		return Mul(ties, Div(g, sumTo(ties, shape)))
	})
}

// reduce combines by f the elements that a broadcast from shape would make equal.
func reduce(name string, f kernel.Func, x *Node, shape []int, d func(y, g *Node) *Node) *Node {
	if size(shape) == size(x.Shape()) {
		return Reshape(x, shape...)
	}
	return apply(rule{name: name, in: Nodes{x},
		lower: func(b *plan.Block, in values) values {
			v := in[0]
			for _, r := range slices.Backward(runs(shape, x.Shape())) {
				if f == kernel.Add && r.outer == 1 && v.Rows > 1 {
					v = b.SumRows(b.Reshape(v, r.n, r.inner))
					continue
				}
				out := plan.NewValue(r.outer, r.inner, v.Size)
				b.Apply(plan.Kernel{Rowwise: true, Strided: true, Plan: func(in, out []plan.Matrix) []kernel.Call {
					return r.planReduce(f, in[0], out[0])
				}}, values{b.Reshape(v, r.outer, r.n*r.inner)}, out)
				v = out
			}
			return values{v}
		},
		grad: func(y, g Nodes, _ []bool) Nodes { return Nodes{d(y[0], g[0])} },
	}, shape)
}

// planReduce picks the way with the fewest calls.
func (r run) planReduce(f kernel.Func, src, dst plan.Matrix) (calls []kernel.Call) {
	p := src.Precision()
	switch {
	case r.inner == 1 && f == kernel.Add:
		return kernel.SumCols(p, src.Rows, src.Cols, src.Operand, dst.Operand)
	case r.inner == 1:
		return kernel.MaxCols(p, src.Rows, src.Cols, src.Operand, dst.Operand)
	case r.n <= min(src.Rows, 16):
		sofar := src.Block(0, 0, src.Rows, r.inner)
		for j := 1; j < r.n; j++ {
			calls = append(calls, plan.Map(f, nil, sofar, src.Block(0, j*r.inner, src.Rows, r.inner), dst)...)
			sofar = dst
		}
		return calls
	}
	for i := range src.Rows {
		from, to := r.rowOf(src, i).Operand, dst.Block(i, 0, 1, r.inner).Operand
		if f == kernel.Add {
			calls = append(calls, kernel.SumRows(p, r.n, r.inner, from, kernel.Operand{}, to)...)
		} else {
			calls = append(calls, kernel.MaxRows(p, r.n, r.inner, from, to)...)
		}
	}
	return calls
}

// softmaxParts returns x less its maximum along the axes, the exponentials of that,
// their sum and the maximum, the last two with the axes kept. Where x is all
// -Inf the sum is 1, so that the results and their gradients hold no NaN.
func softmaxParts(name string, x *Node, axes ...int) (shifted, exps, sum, top *Node) {
	_, kept := reduced(name, x, axes)
	largest := math.MaxFloat64
	if x.Dtype() == tensor.Float32 {
		largest = math.MaxFloat32
	}
	top = maxTo(StopGradient(x), kept)
	shifted = Sub(x, Minimum(Maximum(top, Full(x, -largest, kept...)), Full(x, largest, kept...)))
	exps = Exp(shifted)
	sum = sumTo(exps, kept)
	return shifted, exps, Select(sum, sum, Full(x, 1, kept...)), top
}

// LogSumExp returns ln Σ eˣ along the given axes, or along all, without overflow.
func LogSumExp(x *Node, axes ...int) *Node {
	dropped, _ := reduced("LogSumExp", x, axes)
	_, _, sum, top := softmaxParts("LogSumExp", x, axes...)
	return Reshape(Add(Log(sum), top), dropped...)
}

// Softmax returns eˣ normalised to sum to one along an axis; zeros where x is all -Inf.
func Softmax(x *Node, axis int) *Node {
	_, exps, sum, _ := softmaxParts("Softmax", x, axis)
	return Div(exps, sum)
}

// LogSoftmax returns the logarithm of [Softmax], without underflow.
func LogSoftmax(x *Node, axis int) *Node {
	shifted, _, sum, _ := softmaxParts("LogSoftmax", x, axis)
	return Sub(shifted, Log(sum))
}

// CumSum returns the running sums of x along an axis.
func CumSum(x *Node, axis int) *Node { return cumSum(x, axisOf("CumSum", x.Shape(), axis), false) }

func cumSum(x *Node, axis int, reverse bool) *Node {
	shape := x.Shape()
	inner := size(shape[axis+1:])
	return apply(rule{name: "CumSum", in: Nodes{x},
		lower: byRows(size(shape[:axis]), size(shape[axis:]), runningSum[float32](inner, reverse), runningSum[float64](inner, reverse)),
		grad:  func(_, g Nodes, _ []bool) Nodes { return Nodes{cumSum(g[0], axis, !reverse)} },
	}, shape)
}

func runningSum[T kernel.Float](stride int, reverse bool) rowFunc[T] {
	return func(dst, x, _ []T) {
		copy(dst, x)
		if reverse {
			for i := len(dst) - stride - 1; i >= 0; i-- {
				dst[i] += dst[i+stride]
			}
			return
		}
		for i := stride; i < len(dst); i++ {
			dst[i] += dst[i-stride]
		}
	}
}
