package mcmc_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/mcmc"
)

// Thirty events in ten hours, and a flat prior on the logarithm of their rate,
// give a rate with the distribution Gamma(30, 10).
func ExampleSample() {
	posterior := mcmc.GradFunc(func(grad, x []float64) float64 {
		rate := math.Exp(x[0])
		grad[0] = 30 - 10*rate
		return 30*x[0] - 10*rate
	})
	starts := [][]float64{{-2}, {0}, {2}, {4}}
	result, err := mcmc.Sample(context.Background(), posterior, mcmc.NUTS{}, starts, mcmc.Settings{Draws: 2000})
	if err != nil {
		log.Fatal(err)
	}
	rate := mcmc.Summarise(result.Trace(func(x []float64) float64 { return math.Exp(x[0]) }))
	fmt.Printf("rate %.1f, R-hat %.1f, %d divergences\n", rate.Mean, rate.RHat, result.Divergences())
	// Output: rate 3.0, R-hat 1.0, 0 divergences
}

// The first variable has a known conditional distribution, and the second takes
// Metropolis steps.
func ExampleGibbs() {
	// x[1] is exponential, and x[0] is normal around it.
	joint := mcmc.Func(func(x []float64) float64 {
		if x[1] < 0 {
			return math.Inf(-1)
		}
		return -x[1] - (x[0]-x[1])*(x[0]-x[1])/2
	})
	method := mcmc.Gibbs{Blocks: []mcmc.Block{
		{Indices: []int{0}, Draw: func(dst, x []float64, src *sampling.Stream) { dst[0] = x[1] + src.NormFloat64() }},
		{Indices: []int{1}, Method: mcmc.RandomWalk{}},
	}}
	result, err := mcmc.Sample(context.Background(), joint, method, [][]float64{{0, 1}}, mcmc.Settings{Draws: 5000, Thin: 10})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("mean %.1f\n", result.Summary()[0].Mean)
	// Output: mean 1.0
}
