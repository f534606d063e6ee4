package sets_test

import (
	"fmt"
	"testing"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/supervised"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

// BenchmarkStep times a training step on one core, for populations of one size and of many.
func BenchmarkStep(b *testing.B) {
	const width = 32
	for _, c := range []struct {
		name string
		make func() sets.Aggregation
	}{
		{"mean", func() sets.Aggregation { return sets.Mean{} }},
		{"max", func() sets.Aggregation { return sets.Max{} }},
		{"logsumexp", func() sets.Aggregation { return sets.LogSumExp{} }},
		{"recurrent-sum", func() sets.Aggregation { return sets.NewRecurrent(width, 2, sets.Sum{}) }},
		{"recurrent-logsumexp", func() sets.Aggregation { return sets.NewRecurrent(width, 2, sets.LogSumExp{}) }},
	} {
		for _, spread := range []int{1, 12} {
			b.Run(fmt.Sprintf("%s/sizes=%d", c.name, spread), func(b *testing.B) {
				data := supervised.Generated[sets.Population]{Size: 16, Draw: func(i int, src *sampling.Stream) (sets.Population, []float64) {
					return normalPopulation(112-i%spread, 2, src), []float64{src.Float64()}
				}}
				m := sets.NewModel(sets.Config{In: 2, Width: width, Combine: []sets.Aggregation{c.make()}, Aggregation: c.make()}, supervised.Regression{N: 1})
				must(supervised.Fit(b.Context(), m, data, nil, nn.Settings{Runtime: nn.Runtime{Workers: 1}, Steps: b.N, BatchSize: 16, ValidateEvery: b.N}))
			})
		}
	}
}

func BenchmarkPredictBelief(b *testing.B) {
	for _, n := range []int{10, 1000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			src := sampling.NewStream(0)
			m := sets.NewModel(sets.Config{In: 2}, supervised.Regression{N: 1})
			check(nn.Init(m, src))
			p, belief := must(supervised.NewPredictor(m, nn.Runtime{})), must(sampling.NewWeighted(normalPopulation(n, 2, src).Points, nil))
			for b.Loop() {
				must(p.Predict(belief))
			}
		})
	}
}
