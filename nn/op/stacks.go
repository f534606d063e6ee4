package op

import (
	"slices"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
)

// The ops in this file work on a stack of matrices with a vector for each.
// They are each other's gradients, and none spreads a vector over its matrix.

// RowDots returns the inner products (…×N) of the rows of each matrix of x (…×N×D) with its own vector of v (…×D).
func RowDots(x, v *Node) *Node {
	batch, n, d := stackShape("RowDots", x, v, -1)
	return apply(rule{name: "RowDots", in: Nodes{x, v},
		lower: perMatrix(size(batch), n, 1, d),
		grad: func(_, g Nodes, need []bool) Nodes {
			return needed(need, func() *Node { return outer(g[0], v) }, func() *Node { return WeightedSum(g[0], x) })
		},
	}, append(batch, n))
}

// WeightedSum returns the sum (…×D) of the rows of each matrix of x (…×N×D), times its own weights of w (…×N).
func WeightedSum(w, x *Node) *Node {
	batch, n, d := stackShape("WeightedSum", x, w, -2)
	return apply(rule{name: "WeightedSum", in: Nodes{w, x},
		lower: perMatrix(size(batch), 1, d, n),
		grad: func(_, g Nodes, need []bool) Nodes {
			return needed(need, func() *Node { return RowDots(x, g[0]) }, func() *Node { return outer(w, g[0]) })
		},
	}, append(batch, d))
}

// outer returns the outer products (…×N×D) of w (…×N) and v (…×D).
func outer(w, v *Node) *Node {
	shape := slices.Concat(w.Shape(), []int{Dim(v, -1)})
	return apply(rule{name: "Outer", in: Nodes{w, v},
		lower: perMatrix(size(shape[:len(shape)-2]), Dim(w, -1), Dim(v, -1), 1),
		grad: func(_, g Nodes, need []bool) Nodes {
			return needed(need, func() *Node { return RowDots(g[0], v) }, func() *Node { return WeightedSum(w, g[0]) })
		},
	}, shape)
}

// stackShape checks that v has a vector as long as the given axis for each matrix of x.
func stackShape(name string, x, v *Node, axis int) (batch []int, rows, cols int) {
	shape := x.Shape()
	batch = slices.Clone(shape[:axisOf(name, shape, -2)])
	if want := slices.Concat(batch, []int{Dim(x, axis)}); !slices.Equal(v.Shape(), want) {
		fail(name, "matrices of shape %v with vectors of shape %v, want %v", shape, v.Shape(), want)
	}
	return batch, Dim(x, -2), Dim(x, -1)
}

// perMatrix lowers count products of an m×k with a k×n matrix.
func perMatrix(count, m, n, k int) func(*plan.Block, values) values {
	return func(b *plan.Block, in values) values {
		out := plan.NewValue(count, m*n, in[0].Size)
		b.Apply(plan.Kernel{Rowwise: true, Cost: n, Plan: func(in, out []plan.Matrix) (calls []kernel.Call) {
			for i := range out[0].Rows {
				matrix := func(of plan.Matrix, rows, cols int) kernel.Operand {
					return run{n: rows, inner: cols}.rowOf(of, i).Operand
				}
				product := kernel.Product{M: m, N: n, K: k, A: matrix(in[0], m, k), B: matrix(in[1], k, n), C: matrix(out[0], m, n)}
				calls = append(calls, product.Plan(out[0].Precision())...)
			}
			return calls
		}}, values{b.Reshape(in[0], count, m*k), b.Reshape(in[1], count, k*n)}, out)
		return values{out}
	}
}
