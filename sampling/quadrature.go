package sampling

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
)

const (
	// maxQuadraturePoints keeps a rule's memory within a few hundred megabytes.
	maxQuadraturePoints = 1 << 21
	// maxQuadratureOrder stays well below the orders at which gonum's rule is NaN.
	maxQuadratureOrder = 1000
)

// GaussHermite returns the Gauss-Hermite rule for d with order nodes along each
// axis. Its [Weighted.Expect] is exact for polynomials of degree below 2·order.
// The rule has order^r points, r being the rank of d's covariance. More than 2²¹
// points, or an order above 1,000, are refused.
func GaussHermite(d *MultiNormal, order int) (Weighted, error) {
	if order < 1 || order > maxQuadratureOrder || math.Pow(float64(order), float64(d.rank)) > maxQuadraturePoints {
		return Weighted{}, fmt.Errorf("%w: order %d in %d dimensions; a rule has an order from 1 to %d, and at most %d points",
			ErrArgument, order, d.rank, maxQuadratureOrder, maxQuadraturePoints)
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
