package sampling

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
)

// maxQuadraturePoints keeps a rule's memory within a few hundred megabytes.
const maxQuadraturePoints = 1 << 21

// GaussHermite returns the Gauss-Hermite rule for d with order nodes along each
// axis. Its [Weighted.Expect] is exact for polynomials of degree below 2·order.
// The rule has order^r points, r being the rank of d's covariance; more than 2²¹
// are refused.
func GaussHermite(d *MultiNormal, order int) (Weighted, error) {
	if order < 1 || math.Pow(float64(order), float64(max(d.rank, 1))) > maxQuadraturePoints {
		return Weighted{}, fmt.Errorf("%w: order %d in %d dimensions; a rule has 1 to %d points",
			ErrArgument, order, d.rank, maxQuadraturePoints)
	}
	// Gonum's rule is for the weight function exp(-x²).
	nodes, weights := make([]float64, order), make([]float64, order)
	quad.Hermite{}.FixedLocations(nodes, weights, math.Inf(-1), math.Inf(1))
	floats.Scale(math.Sqrt2, nodes)
	floats.Scale(1/floats.Sum(weights), weights)

	size := 1
	for range d.rank {
		size *= order
	}
	rule := Weighted{Points: mat.NewDense(size, d.Dim(), nil), Weights: make([]float64, size)}
	standard := mat.NewDense(size, d.Dim(), nil)
	for i := range size {
		rule.Weights[i] = 1
		for axis, digits := 0, i; axis < d.rank; axis, digits = axis+1, digits/order {
			standard.Set(i, axis, nodes[digits%order])
			rule.Weights[i] *= weights[digits%order]
		}
	}
	d.colour(rule.Points, standard)
	return rule, nil
}
