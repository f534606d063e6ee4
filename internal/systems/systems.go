// Package systems holds the thesis's example systems, for tests and examples.
package systems

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm"
)

// Rotating returns the linear Gaussian system of appendix C.3, whose sequences
// have 30 steps. Its transition matrix is 0.6 M J M⁻¹, as (C.23) has it.
func Rotating() *ssm.LinearGaussian {
	sin, cos := math.Sincos(20 * math.Pi / 180)
	var a mat.Dense
	a.Product(mat.NewDense(2, 2, []float64{1, 1, 0, 1}), mat.NewDense(2, 2, []float64{cos, -sin, sin, cos}), mat.NewDense(2, 2, []float64{1, -1, 0, 1}))
	a.Scale(0.6*0.95, &a)
	system, err := ssm.NewLinearGaussian(ssm.LinearSystem{
		InitialMean: []float64{0, 0},
		InitialCov:  mat.NewSymDense(2, []float64{0.252, 0, 0, 0.252}),
		Transition:  ssm.Affine{State: &a, Cov: mat.NewSymDense(2, []float64{0.18, -0.09, -0.09, 0.18})},
		Emission:    ssm.Affine{State: mat.NewDense(2, 2, []float64{0.25, 0.5, 0.75, 1}), Cov: mat.NewSymDense(2, []float64{0.0625, 0, 0, 0.0625})},
	})
	if err != nil {
		panic(err)
	}
	return system
}
