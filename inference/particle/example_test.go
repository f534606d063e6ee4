package particle_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/mcmc"
	"github.com/latent/latent/ssm"
)

// A rate drifts, and is seen through counts. The filter flags the count that it did not
// expect, and carries on through a gap.
func Example() {
	model, err := ssm.NewFuncModel(ssm.Funcs{
		Dims:       ssm.Dims{State: 1, Obs: 1},
		Initial:    func(dst []float64, _ ssm.Step, src *sampling.Stream) { dst[0] = 2 + src.NormFloat64() },
		Transition: func(dst, z []float64, _ ssm.Step, src *sampling.Stream) { dst[0] = z[0] + 0.1*src.NormFloat64() },
		Emission: func(dst, z []float64, _ ssm.Step, src *sampling.Stream) {
			dst[0] = distuv.Poisson{Lambda: math.Exp(z[0]), Src: src}.Rand()
		},
		EmissionLogProb: func(x, z []float64, _ ssm.Step) float64 {
			return distuv.Poisson{Lambda: math.Exp(z[0])}.LogProb(x[0])
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	f, err := particle.NewFilter(model, particle.Settings{Particles: 20_000})
	if err != nil {
		log.Fatal(err)
	}
	for t, count := range []float64{6, 8, math.NaN(), 7, 22, 9} {
		update, err := f.Observe([]float64{count})
		if err != nil {
			log.Fatal(err)
		}
		if update.LogLik < -6 {
			fmt.Printf("step %d: %v is a surprise\n", t, count)
		}
		if err := f.Predict(nil); err != nil {
			log.Fatal(err)
		}
	}
	ahead, err := f.Forecast(3, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("median forecast:", ahead.Observations.Quantile(0.5).At(2, 0))
	// Output:
	// step 4: 22 is a surprise
	// median forecast: 11
}

// An auxiliary filter resamples by how well each particle's expected next state explains
// the next return. The added constant keeps the weights bounded.
func ExampleTwistFunc() {
	const mu, rho = -1, 0.95
	model, err := ssm.NewStochasticVolatility(mu, rho, 0.3)
	if err != nil {
		log.Fatal(err)
	}
	lookahead := func(dst []float64, z *mat.Dense, move particle.Move) error {
		var expected mat.Dense
		expected.Apply(func(_, _ int, v float64) float64 { return mu + rho*(v-mu) }, z)
		err := model.EmissionLogProb(dst, move.X, &expected, move.To)
		for i, logProb := range dst {
			dst[i] = math.Log(math.Exp(logProb) + 1e-3)
		}
		return err
	}
	returns := ssm.Sequence{X: mat.NewDense(5, 1, []float64{0.3, -0.5, 0.2, 2.4, -1.1})}
	for _, twist := range []particle.Twist{nil, particle.TwistFunc(lookahead)} {
		logLik, err := particle.LogLik(context.Background(), model, returns, particle.Settings{Particles: 50_000, Twist: twist})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.1f\n", logLik)
	}
	// Output:
	// -9.3
	// -9.3
}

func ExamplePMMH() {
	// θ is the mean log variance, which is -1 for the data.
	family := particle.Family{
		LogPrior: func(theta []float64) float64 { return distuv.Normal{Sigma: 3}.LogProb(theta[0]) },
		Model:    func(theta []float64) (ssm.Model, error) { return ssm.NewStochasticVolatility(theta[0], 0.5, 0.3) },
	}
	truth, err := family.Model([]float64{-1})
	if err != nil {
		log.Fatal(err)
	}
	returns, _, err := ssm.Simulate(truth, 60, nil, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	result, err := particle.PMMH(context.Background(), family, []ssm.Sequence{returns}, [][]float64{{-3}, {2}},
		particle.Settings{Particles: 32}, mcmc.Settings{Warmup: 200, Draws: 500})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("mu = %.0f\n", result.Summary()[0].Mean)
	// Output: mu = -1
}
