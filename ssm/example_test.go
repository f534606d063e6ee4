package ssm_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func ExampleSum() {
	vague := ssm.Prior{Variance: 1e6}
	model, err := ssm.Sum(0.5, ssm.Trend(0.1, 0.001, vague), ssm.Seasonal(4, 0.01, vague), ssm.Autoregressive([]float64{0.7}, 0.2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mat.Formatted(model.System().Emission.State))
	// Output:
	// [1  0  1  0  0  1]
}

// A tank without noise loses half of its content at each step. The control u[t]
// shows first in the observation of step t+1.
func ExampleSimulate() {
	none := mat.NewSymDense(1, nil)
	one := mat.NewDense(1, 1, []float64{1})
	tank, err := ssm.NewLinearGaussian(ssm.LinearSystem{
		InitialMean: []float64{8},
		InitialCov:  none,
		Transition:  ssm.Affine{State: mat.NewDense(1, 1, []float64{0.5}), Control: one, Cov: none},
		Emission:    ssm.Affine{State: one, Cov: none},
	})
	if err != nil {
		log.Fatal(err)
	}
	inflow := mat.NewDense(4, 1, []float64{0, 10, 0, 0})
	seq, _, err := ssm.Simulate(tank, 4, inflow, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mat.Col(nil, 0, seq.X))
	// Output: [8 4 12 6]
}

// A level drifts, and a sensor with Laplace noise reads it. One wild reading hardly moves the belief.
func ExampleNewFuncModel() {
	model, err := ssm.NewFuncModel(ssm.Funcs{
		Dims: ssm.Dims{State: 1, Obs: 1},
		Initial: func(dst []float64, _ ssm.Step, src *sampling.Stream) {
			dst[0] = 5 + src.NormFloat64()
		},
		Transition: func(dst, z []float64, step ssm.Step, src *sampling.Stream) {
			dst[0] = z[0] + 0.1*math.Sqrt(step.Duration)*src.NormFloat64()
		},
		EmissionLogProb: func(x, z []float64, _ ssm.Step) float64 {
			return -2 * math.Abs(x[0]-z[0])
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	readings := ssm.Sequence{X: mat.NewDense(6, 1, []float64{4, 4.1, math.NaN(), 3.9, 4, 100})}
	filtered, err := particle.Run(context.Background(), model, readings, particle.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f\n", filtered.Filter.Belief().Mean())
	// Output: [4]
}
