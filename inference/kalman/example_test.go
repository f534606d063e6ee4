package kalman_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Track a position from irregular fixes, and turn away an outlier.
func ExampleFilter() {
	model, err := ssm.Sum(0.01, ssm.ConstantVelocity(1, 0.001, ssm.Prior{Variance: 100}))
	if err != nil {
		log.Fatal(err)
	}
	f, err := kalman.NewFilter(model, kalman.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	for _, fix := range []struct{ wait, position float64 }{{0, 0}, {1, 2.1}, {0.5, 2.9}, {1, 40}, {1.5, 8}} {
		if err := f.PredictFor(fix.wait, nil); err != nil {
			log.Fatal(err)
		}
		x := []float64{fix.position}
		if score, err := f.Score(x); err != nil || score.Mahalanobis > 4 {
			fmt.Println("rejected", fix.position)
		} else if _, err := f.Observe(x); err != nil {
			log.Fatal(err)
		}
	}
	ahead, err := f.Forecast(2, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("position and velocity: %.2f\n", f.Belief().Mean())
	fmt.Printf("in two steps: %.1f to %.1f\n", ahead.Observations.Quantile(0.025).At(1, 0), ahead.Observations.Quantile(0.975).At(1, 0))
	// Output:
	// rejected 40
	// position and velocity: [7.99 2.00]
	// in two steps: 11.6 to 12.4
}

func ExampleSmooth() {
	model, err := ssm.Sum(0, ssm.Level(1, ssm.Prior{Variance: 1e6}))
	if err != nil {
		log.Fatal(err)
	}
	gap := math.NaN()
	smoothed, err := kalman.Smooth(model, ssm.Sequence{X: mat.NewDense(5, 1, []float64{2, gap, gap, gap, 6})}, kalman.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n%.2f\n", mat.Col(nil, 0, smoothed.Mean()), mat.Col(nil, 0, smoothed.StdDev()))
	// Output:
	// [2.00 3.00 4.00 5.00 6.00]
	// [0.00 0.87 1.00 0.87 0.00]
}

// Locate a beacon at (-3, 0) by its bearings from a moving observer, whose
// position is the control. The bearings pass through ±π.
func ExampleRun_unscented() {
	model, err := ssm.NewNonlinearGaussian(ssm.NonlinearSystem{
		InitialMean: []float64{-2.5, 0.3}, InitialCov: mat.NewSymDense(2, []float64{0.25, 0, 0, 0.25}),
		Controls: 2, Feedthrough: true,
		Transition: ssm.Nonlinear{Cov: mat.NewSymDense(2, nil), Mean: func(dst, z []float64, _ ssm.Step) { copy(dst, z) }},
		Emission: ssm.Nonlinear{
			Cov:  mat.NewSymDense(1, []float64{1e-4}),
			Wrap: ssm.Angles(0),
			Mean: func(dst, z []float64, step ssm.Step) {
				dst[0] = math.Atan2(z[1]-step.Control[1], z[0]-step.Control[0])
			},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	filtered, err := kalman.Run(model, ssm.Sequence{
		X: mat.NewDense(5, 1, []float64{2.554, 2.820, -3.141, -2.820, -2.554}),
		U: mat.NewDense(5, 2, []float64{0, -2, 0, -1, 0, 0, 0, 1, 0, 2}),
	}, kalman.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f away\n", math.Hypot(filtered.Mean().At(4, 0), filtered.Mean().At(4, 1)))
	// Output:
	// 3.0 away
}

// noisyAutoregression returns data with a coefficient of 0.8.
func noisyAutoregression() []ssm.Sequence {
	truth, err := ssm.Sum(0.5, ssm.Autoregressive([]float64{0.8}, 1))
	if err != nil {
		log.Fatal(err)
	}
	seq, _, err := ssm.Simulate(truth, 2000, nil, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	return []ssm.Sequence{seq}
}

func ExampleEM() {
	seqs := noisyAutoregression()
	start, err := kalman.Guess(seqs, 1)
	if err != nil {
		log.Fatal(err)
	}
	fit, err := kalman.EM(context.Background(), start, seqs, kalman.EMSettings{Tolerance: 1e-4})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("coefficient %.1f, converged %v\n", fit.Model.System().Transition.State.At(0, 0), fit.Converged)
	// Output:
	// coefficient 0.8, converged true
}

func ExampleMaximumLikelihood() {
	// ssm.Sum refuses a coefficient outside (-1, 1), and the search keeps away.
	build := func(theta []float64) (ssm.GaussianModel, error) {
		return ssm.Sum(math.Exp(theta[1]), ssm.Autoregressive(theta[:1], math.Exp(theta[2])))
	}
	fit, err := kalman.MaximumLikelihood(context.Background(), build, []float64{0.1, 0, 0}, noisyAutoregression(), kalman.MLSettings{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("coefficient %.1f ± %.2f\n", fit.Theta[0], fit.StdErr[0])
	// Output:
	// coefficient 0.8 ± 0.02
}
