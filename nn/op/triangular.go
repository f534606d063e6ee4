package op

import (
	"fmt"
	"math"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/ssm"
)

// order returns N for a stack of N×N matrices.
func order(name string, x *Node) int {
	if x.Dims() < 2 || Dim(x, -1) != Dim(x, -2) {
		fail(name, "shape %v; want …×N×N", x.Shape())
	}
	return Dim(x, -1)
}

// Cholesky returns the lower factor L, with L Lᵀ = (A + Aᵀ)/2, of each matrix
// of a (…×N×N). A run fails with [ssm.ErrNumerical] if one is not positive definite.
func Cholesky(a *Node) *Node {
	n := order("Cholesky", a)
	return apply(rule{name: "Cholesky", in: Nodes{a},
		lower: byRows(size(a.Shape())/(n*n), n*n, cholesky[float32](n), cholesky[float64](n)),
		grad:  func(y, g Nodes, _ []bool) Nodes { return Nodes{choleskyGrad(y[0], g[0])} },
	}, a.Shape())
}

// choleskyGrad returns the symmetric gradient of a matrix from that of its factor l.
func choleskyGrad(l, g *Node) *Node {
	p := BatchMatMul(Transpose(l), g)
	p = Sub(Tril(p), Diag(Scale(Diagonal(p), 0.5)))
	s := SolveLowerT(l, Transpose(SolveLowerT(l, p)))
	return Scale(Add(s, Transpose(s)), 0.5)
}

func cholesky[T kernel.Float](n int) rowFunc[T] {
	return func(l, a, _ []T) {
		clear(l)
		for i := range n {
			for j := range i + 1 {
				s := (float64(a[i*n+j]) + float64(a[j*n+i])) / 2
				for k := range j {
					s -= float64(l[i*n+k]) * float64(l[j*n+k])
				}
				if j < i {
					l[i*n+j] = T(s) / l[j*n+j]
				} else {
					l[i*n+i] = pivot[T](s, i)
				}
			}
		}
	}
}

// GramFactor returns the Cholesky factor of A Aᵀ for each matrix of a (…×N×K).
// It never forms that product, and so keeps the digits that squaring would lose.
func GramFactor(a *Node) *Node {
	shape := a.Shape()
	n, k := Dim(a, -2), Dim(a, -1)
	return apply(rule{name: "GramFactor", in: Nodes{a},
		lower: func(b *plan.Block, in values) values {
			// Each row of the result has the factor, and then the space to work in.
			rows := size(shape) / (n * k)
			return values{byRows(rows, n*n+n*k, orthogonalise[float32](n, k), orthogonalise[float64](n, k))(b, in)[0].Columns(0, n*n)}
		},
		grad: func(y, g Nodes, _ []bool) Nodes {
			return Nodes{BatchMatMul(Scale(choleskyGrad(y[0], g[0]), 2), a)}
		},
	}, withAxis(shape, len(shape)-1, n))
}

// orthogonalise finds A = L Q by the modified Gram-Schmidt process on A's rows.
func orthogonalise[T kernel.Float](n, k int) rowFunc[T] {
	return func(dst, a, _ []T) {
		l, q := dst[:n*n], dst[n*n:]
		clear(l)
		copy(q, a)
		for i := range n {
			row := q[i*k:][:k]
			for j := range i + 1 {
				other := q[j*k:][:k]
				dot := kernel.Dot(row, other)
				if j < i {
					l[i*n+j] = dot
					kernel.SubtractScaled(row, dot, other)
					continue
				}
				l[i*n+i] = pivot[T](float64(dot), i)
				for p := range row {
					row[p] /= l[i*n+i]
				}
			}
		}
	}
}

// pivot returns diagonal element i of a factor from its square.
func pivot[T kernel.Float](square float64, i int) T {
	if !(square > 0) {
		panic(fmt.Errorf("%w: op.Cholesky: a matrix is not positive definite (pivot %d is %g)", ssm.ErrNumerical, i, square))
	}
	return T(math.Sqrt(square))
}

// SolveLower returns L⁻¹ B for each matrix of l (…×N×N) and of b (…×N×M).
// It reads the lower triangle of l only. The leading axes broadcast.
func SolveLower(l, b *Node) *Node { return solve(l, b, false) }

// SolveLowerT is like [SolveLower] but returns L⁻ᵀ B.
func SolveLowerT(l, b *Node) *Node { return solve(l, b, true) }

func solve(l, b *Node, transposed bool) *Node {
	l, b, batch := batched("SolveLower", l, b)
	n, m := order("SolveLower", l), Dim(b, -1)
	if Dim(b, -2) != n {
		fail("SolveLower", "shapes %v and %v", l.Shape(), b.Shape())
	}
	return apply(rule{name: "SolveLower", in: Nodes{l, b},
		lower: byRows(size(batch), n*m, substitute[float32](n, m, transposed), substitute[float64](n, m, transposed)),
		grad: func(y, g Nodes, need []bool) Nodes {
			db := solve(l, g[0], !transposed)
			left, right := db, y[0]
			if transposed {
				left, right = right, left
			}
			return needed(need,
				func() *Node { return Tril(BatchMatMul(Neg(left), Transpose(right))) },
				func() *Node { return db })
		},
	}, b.Shape())
}

func substitute[T kernel.Float](n, m int, transposed bool) rowFunc[T] {
	return func(x, l, b []T) {
		copy(x, b)
		for turn := range n {
			// Row i is solved from rows from to to, whose coefficients start at l[at].
			i, from, to, at, stride := turn, 0, turn, turn*n, 1
			if transposed {
				i = n - 1 - turn
				from, to, at, stride = i+1, n, i, n
			}
			row := x[i*m:][:m]
			for k := from; k < to; k++ {
				if c := l[at+k*stride]; m == 1 {
					row[0] -= c * x[k]
				} else {
					kernel.SubtractScaled(row, c, x[k*m:])
				}
			}
			for j := range row {
				row[j] /= l[i*n+i]
			}
		}
	}
}

// square returns index(i, j) for the elements of an n×n matrix, row by row.
func square(n int, index func(i, j int) int) []int {
	indices := make([]int, n*n)
	for k := range indices {
		indices[k] = index(k/n, k%n)
	}
	return indices
}

// Diagonal returns the diagonal (…×N) of each matrix of x (…×N×N).
func Diagonal(x *Node) *Node {
	n := order("Diagonal", x)
	indices := sequence(n)
	for i := range indices {
		indices[i] *= n + 1
	}
	return pick(x, 2, indices, n)
}

// Diag returns the diagonal matrices (…×N×N) with the vectors of x (…×N) on their diagonals.
func Diag(x *Node) *Node {
	n := Dim(x, -1)
	return pick(x, 1, square(n, func(i, j int) int {
		if i == j {
			return i
		}
		return none
	}), n, n)
}

// Tril returns each matrix of x (…×N×N) with zeros above its diagonal.
func Tril(x *Node) *Node {
	n := order("Tril", x)
	return pick(x, 2, square(n, func(i, j int) int {
		if j > i {
			return none
		}
		return i*n + j
	}), n, n)
}

// FillLower returns lower triangular matrices (…×N×N) from their diagonals
// (…×N) and the N(N-1)/2 elements below those, row by row; nil if N is 1.
func FillLower(diagonal, below *Node) *Node {
	n := Dim(diagonal, -1)
	elements := Concat(-1, diagonal, below)
	if Dim(elements, -1) != n*(n+1)/2 {
		fail("FillLower", "%d elements below a diagonal of %d", Dim(elements, -1)-n, n)
	}
	return pick(elements, 1, square(n, func(i, j int) int {
		switch {
		case j > i:
			return none
		case j == i:
			return i
		}
		return n + i*(i-1)/2 + j
	}), n, n)
}
