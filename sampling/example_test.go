package sampling_test

import (
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling"
)

// The target is x²(1-x) on [0, 1], whose integral is 1/12 and whose mean is 3/5.
func ExampleImportance() {
	logTarget := func(x []float64) float64 { return 2*math.Log(x[0]) + math.Log(1-x[0]) }
	proposal := sampling.Box{Min: []float64{0}, Max: []float64{1}}
	sample, logNormalizer, err := sampling.Importance(100_000, logTarget, proposal, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("integral 1/%.0f, mean %.2f, ESS %.0f%%\n", math.Exp(-logNormalizer), sample.Mean()[0], sample.ESS()/1000)
	// Output: integral 1/12, mean 0.60, ESS 73%
}

func ExampleResampler() {
	ancestors := make([]int, 8)
	if err := sampling.Systematic.Resample(ancestors, []float64{0.5, 0, 0.125, 0.375}, sampling.NewStream(1)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(ancestors)
	// Output: [0 0 0 0 2 3 3 3]
}

func ExampleGaussHermite() {
	normal, err := sampling.NewMultiNormal([]float64{1, 2}, mat.NewSymDense(2, []float64{1, 0.5, 0.5, 2}))
	if err != nil {
		log.Fatal(err)
	}
	rule, err := sampling.GaussHermite(normal, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f\n", rule.Expect(func(x []float64) float64 { return x[0] * x[1] }))
	// Output: 2.5000
}

// One count is scored under three rates at once.
func ExamplePoisson_LogProb() {
	logProb := make([]float64, 3)
	sampling.Poisson{LogRate: []float64{-1, 0, 1}}.LogProb(logProb, []float64{2})
	fmt.Printf("%.3f\n", logProb)
	// Output: [-3.061 -1.693 -1.411]
}
