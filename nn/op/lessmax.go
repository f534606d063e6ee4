package op

import (
	"slices"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
)

// LessMax subtracts from each column of each matrix of x (…×N×D) its maximum. It equals that
// formula with [Max], ties included, but finishes one matrix at a time, while it is in the cache.
func LessMax(x *Node) *Node {
	shape := x.Shape()
	return apply(rule{name: "LessMax", in: Nodes{x},
		lower: eachMatrix(shape, func(in []plan.Matrix, dst, top, _ plan.Matrix) []kernel.Call {
			return slices.Concat(
				kernel.MaxRows(dst.Precision(), dst.Rows, dst.Cols, in[0].Operand, top.Operand),
				plan.Map(kernel.Sub, nil, in[0], repeated(top), dst))
		}),
		grad: func(y, g Nodes, _ []bool) Nodes { return Nodes{lessMaxGrad(g[0], y[0])} },
	}, shape)
}

// lessMaxGrad takes each column's sum of g from the elements where y is zero, in equal parts.
func lessMaxGrad(g, y *Node) *Node {
	_, kept := reduced("LessMax", y, []int{-2})
	return apply(rule{name: "LessMaxGrad", in: Nodes{g, y}, fixed: []int{1},
		lower: eachMatrix(y.Shape(), func(in []plan.Matrix, dst, share, count plan.Matrix) []kernel.Call {
			sum := func(src, to plan.Matrix) []kernel.Call {
				return kernel.SumRows(dst.Precision(), dst.Rows, dst.Cols, src.Operand, kernel.Operand{}, to.Operand)
			}
			return slices.Concat(
				plan.Map(kernel.Fill, []float64{0}, count), plan.Map(kernel.Equal, nil, in[1], repeated(count), dst),
				sum(dst, count), sum(in[0], share),
				plan.Map(kernel.Div, nil, share, count, share), plan.Map(kernel.Affine, []float64{-1, 0}, share, share),
				plan.Map(kernel.MulAdd, nil, dst, repeated(share), in[0], dst))
		}),
		grad: func(_, gg Nodes, _ []bool) Nodes {
			ties := Equal(y, zerosLike(y))
			return Nodes{Sub(gg[0], Div(sumTo(Mul(ties, gg[0]), kept), sumTo(ties, kept))), nil}
		},
	}, y.Shape())
}

// eachMatrix lowers an op whose inputs and output have one shape (…×N×D). planOne
// gets one matrix of each, and two rows to work in.
func eachMatrix(shape []int, planOne func(in []plan.Matrix, dst, a, b plan.Matrix) []kernel.Call) func(*plan.Block, values) values {
	axis := axisOf("LessMax", shape, -2)
	r := run{outer: size(shape[:axis]), n: shape[axis], inner: shape[axis+1]}
	return func(b *plan.Block, in values) values {
		for i, v := range in {
			in[i] = b.Reshape(v, r.outer, r.n*r.inner)
		}
		out, scratch := in[0].Like(), plan.NewValue(r.outer, 2*r.inner, in[0].Size)
		b.Apply(plan.Kernel{Rowwise: true, Plan: func(in, out []plan.Matrix) (calls []kernel.Call) {
			for i := range out[0].Rows {
				var matrices []plan.Matrix
				for _, m := range in {
					matrices = append(matrices, r.rowOf(m, i))
				}
				calls = append(calls, planOne(matrices, r.rowOf(out[0], i), out[1].Block(i, 0, 1, r.inner), out[1].Block(i, r.inner, 1, r.inner))...)
			}
			return calls
		}}, in, out, scratch)
		return values{out}
	}
}

// repeated returns a row as an input of any number of rows.
func repeated(row plan.Matrix) plan.Matrix {
	row.Stride = 0
	return row
}
