// Ch08_mixture runs the comparison of figures 8.6 and 8.7 of Soelch's Uncovering
// Dynamics. Deep Sets under a Beta head estimate the smaller weight of a mixture of
// two Gaussians from its particles, and are scored against expectation maximisation.
//
//	go run ./examples/ch08_mixture
package main

import (
	"context"
	"flag"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/study"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/supervised"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

var (
	steps = flag.Int("steps", 1500, "training steps of each model")
	seeds = flag.Int("seeds", 2, "runs of each pair of aggregations")
)

func main() { example.Main("ch08_mixture", run) }

// sizes are those of the subsamples of a test population.
var sizes = []float64{5, 10, 20, 50, fullSize}

// testSet has, for each population and each size in turn, some subsamples.
type testSet struct {
	populations []sets.Population
	weights     []float64
	repeats     int
	subsamples  []sets.Population
}

func newTestSet(populations, repeats int, src *sampling.Stream) testSet {
	t := testSet{repeats: repeats}
	for range populations {
		p, weight := drawMixture(fullSize, src)
		t.populations, t.weights = append(t.populations, p), append(t.weights, weight)
		for _, n := range sizes {
			for range repeats {
				t.subsamples = append(t.subsamples, subsample(p, int(n), src))
			}
		}
	}
	return t
}

// cell returns, of the estimates for all subsamples, those for population i and size k.
func (t testSet) cell(estimates []float64, i, k int) []float64 {
	return estimates[(i*len(sizes)+k)*t.repeats:][:t.repeats]
}

// score returns the median, over populations and sizes, of the log ratio of the true weight's
// kernel density among EM's estimates to that among a model's. Below zero, the model is better.
func (t testSet) score(em, model []float64) float64 {
	var ratios []float64
	for i, weight := range t.weights {
		for k := range sizes {
			ratios = append(ratios, logKernelDensity(t.cell(em, i, k), weight)-logKernelDensity(t.cell(model, i, k), weight))
		}
	}
	slices.Sort(ratios)
	return stat.Quantile(0.5, stat.Empirical, ratios, nil)
}

// logKernelDensity works in logarithms, since x may lie far from every estimate.
func logKernelDensity(estimates []float64, x float64) float64 {
	n := len(estimates)
	sample := sampling.Weighted{Points: mat.NewDense(n, 1, estimates), Weights: slices.Repeat([]float64{1 / float64(n)}, n)}
	kernel, logs := distuv.Normal{Mu: x, Sigma: max(sample.Bandwidth(0), 1e-6)}, make([]float64, n)
	for i, estimate := range estimates {
		logs[i] = kernel.LogProb(estimate)
	}
	return floats.LogSumExp(logs) - math.Log(float64(n))
}

// rmse returns the root mean squared error of the estimates at each size.
func (t testSet) rmse(estimates []float64) []float64 {
	errs := make([]float64, len(sizes))
	for k := range errs {
		for i, weight := range t.weights {
			for _, estimate := range t.cell(estimates, i, k) {
				errs[k] += (estimate - weight) * (estimate - weight)
			}
		}
		errs[k] = math.Sqrt(errs[k] / float64(len(t.weights)*t.repeats))
	}
	return errs
}

type result struct {
	study.Trial
	estimates []float64
	score     float64
	// validation is the loss on populations that are not the test's, to choose among the runs.
	validation float64
}

func run(ctx context.Context, r *example.Run) error {
	src := sampling.NewStream(r.Seed)
	trials, s, populations, repeats := study.Trials(max(1, *seeds), src), nn.Settings{Steps: *steps, BatchSize: 16}, 20, 100
	if r.Quick {
		trials, s.Steps, populations, repeats = []study.Trial{trials[0], trials[3]}, 400, 12, 5
	}
	data := supervised.Generated[sets.Population]{Size: 500, Draw: drawExample}
	if err := study.Train(ctx, r, trials, supervised.Likelihood{Head: dist.BetaHead{N: 1}}, data, s); err != nil {
		return err
	}

	test := newTestSet(populations, repeats, src.Split())
	em := make([]float64, len(test.subsamples))
	for i, p := range test.subsamples {
		em[i] = weightByEM(p)
	}
	// This stream is apart from src, which goes on to the bootstrap.
	validation, err := supervised.Collect(supervised.Generated[sets.Population]{Size: 100 * populations, Draw: drawExample}, new(src.Fork(0)))
	if err != nil {
		return err
	}
	results, bar := make([]result, len(trials)), r.Progress("testing", len(trials))
	for i, t := range trials {
		means, err := t.Predictor.Predict(test.subsamples...)
		if err != nil {
			return err
		}
		losses, err := t.Predictor.Losses(validation.X, validation.Y)
		if err != nil {
			return err
		}
		results[i] = result{t, means.RawMatrix().Data, test.score(em, means.RawMatrix().Data), stat.Mean(losses, nil)}
		bar.Add(1)
	}
	bar.Done()
	if err := reportSizes(r, test, em, results); err != nil {
		return err
	}
	return reportPeaks(r, results, src)
}
