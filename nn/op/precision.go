package op

import (
	"fmt"
	"math"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/ssm"
)

// CholeskyOfInverse returns the lower factor W, with W Wᵀ = ((A + Aᵀ)/2)⁻¹, of
// each matrix of a (…×N×N): the factor of a covariance from its precision. A run
// fails with [ssm.ErrNumerical] if one is not positive definite.
func CholeskyOfInverse(a *Node) *Node {
	n := order("CholeskyOfInverse", a)
	return apply(rule{name: "CholeskyOfInverse", in: Nodes{a},
		lower: byRows(size(a.Shape())/(n*n), n*n, choleskyOfInverse[float32](n), choleskyOfInverse[float64](n)),
		grad: func(y, g Nodes, _ []bool) Nodes {
			// -W P Wᵀ / 2, where P is the lower triangle of Wᵀ G, mirrored.
			w, wt := y[0], Transpose(y[0])
			p := BatchMatMul(wt, g[0])
			above := square(n, func(i, j int) int {
				if j <= i {
					return none
				}
				return j*n + i
			})
			p = Add(Tril(p), pick(p, 2, above, n, n))
			return Nodes{Scale(BatchMatMul(BatchMatMul(w, p), wt), -0.5)}
		},
	}, a.Shape())
}

func choleskyOfInverse[T kernel.Float](n int) rowFunc[T] {
	return func(w, a, _ []T) {
		// First the lower L with Lᵀ L = A, from the last row up. Its diagonal is stored inverted.
		for i := n - 1; i >= 0; i-- {
			row := w[i*n:][:i+1]
			clear(w[i*n+i+1 : (i+1)*n])
			for j := range row {
				row[j] = (a[i*n+j] + a[j*n+i]) / 2
			}
			for k := i + 1; k < n; k++ {
				kernel.SubtractScaled(row, w[k*n+i], w[k*n:])
			}
			pivot := float64(row[i])
			if !(pivot > 0) {
				panic(fmt.Errorf("%w: op.CholeskyOfInverse: a matrix is not positive definite (pivot %d is %g)", ssm.ErrNumerical, i, pivot))
			}
			row[i] = T(1 / math.Sqrt(pivot))
			for j := range i {
				row[j] *= row[i]
			}
		}
		// Then its inverse, in place, from the first row down.
		for i := range n {
			row := w[i*n:][:i+1]
			for k := range i {
				c := row[k] * row[i]
				row[k] = 0
				kernel.SubtractScaled(row[:k+1], c, w[k*n:])
			}
		}
	}
}
