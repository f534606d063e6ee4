package inference_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// With z[0] ~ N(0, I) and x = z + N(0, I), z[0] given x is N(x/2, I/2). Then z[1] = 2 z[0] + u + N(0, I) is N(x + u, 3 I).
func TestForecasterContinuesTheExactPosterior(t *testing.T) {
	eye := mat.NewSymDense(2, []float64{1, 0, 0, 1})
	gen := check(neural.FromLinear(check(ssm.NewLinearGaussian(ssm.LinearSystem{
		InitialMean: []float64{0, 0}, InitialCov: eye,
		Transition: ssm.Affine{State: mat.NewDense(2, 2, []float64{2, 0, 0, 2}), Control: mat.NewDense(2, 1, []float64{1, 1}), Cov: eye},
		Emission:   ssm.Affine{State: mat.DenseCopyOf(eye), Cov: eye},
	}))(t)))(t)
	q := inference.NewGaussianProduct(gen.Dims, gen.Initial, gen.Transition)
	q.Factors = exactFactors{1, gen.Scaling.Units().Features}
	f := check(inference.NewForecaster(&inference.Model{Generative: gen, Posterior: q}, nn.Runtime{}))(t)

	// The second entry is missing, so it is N(u, 5).
	prefix := ssm.Sequence{X: mat.NewDense(1, 2, []float64{3, math.NaN()}), U: mat.NewDense(1, 1, []float64{99})}
	u, src := mat.NewDense(1, 1, []float64{10}), sampling.NewStream(1)
	states := check(f.Forecast(prefix, 1, u, 20_000, src))(t).States
	if got, want := states.Mean(), mat.NewDense(1, 2, []float64{13, 10}); !mat.EqualApprox(got, want, 0.005) {
		t.Errorf("the mean is %v, want %v", mat.Formatted(got), mat.Formatted(want))
	}
	if got, want := states.StdDev(), mat.NewDense(1, 2, []float64{math.Sqrt(3), math.Sqrt(5)}); !mat.EqualApprox(got, want, 0.02) {
		t.Errorf("the deviation is %v, want %v", mat.Formatted(got), mat.Formatted(want))
	}

	if _, err := f.Forecast(ssm.Sequence{}, 1, u, 5, src); !errors.Is(err, ssm.ErrData) {
		t.Errorf("an empty prefix gives the error %v", err)
	}
	if _, err := f.Forecast(prefix, 1, u, 0, src); !errors.Is(err, ssm.ErrSettings) {
		t.Errorf("no draws give the error %v", err)
	}
	if _, err := f.Forecast(prefix, 2, u, 5, src); !errors.Is(err, ssm.ErrShape) {
		t.Errorf("too few controls give the error %v", err)
	}
}
