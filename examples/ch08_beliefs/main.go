// Ch08_beliefs reproduces table 8.1 of Soelch's Uncovering Dynamics. A belief is a
// mixture of two Gaussians, known only by five particles. Is most of it above zero?
// A Deep Set answers better than the particles' mean or their vote.
//
//	go run ./examples/ch08_beliefs
package main

import (
	"context"
	"flag"
	"time"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/supervised"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

var steps = flag.Int("steps", 10_000, "training steps of each model")

func main() { example.Main("ch08_beliefs", run) }

// newModel returns a network as deep as that of appendix D.1, but of 32 ReLU units a layer.
// It shows each particle the mean in the place of subtracting it, which would hide where they lie.
func newModel(aggregation sets.Aggregation) *sets.Model {
	const width = 32
	return supervised.New(sets.Input{Width: 1}, &sets.DeepSet{
		Embed:       nn.NewMLP(nn.In{1}, nn.ReLU, width, width, width),
		Combine:     sets.Contextual{Aggregation: sets.Mean{}, Layer: nn.NewMLP(nn.In{width, width}, nn.ReLU, width, width, width)},
		Aggregation: aggregation,
		Process:     nn.NewMLP(nn.In{width}, nn.ReLU, width, width, width, 2),
	}, supervised.Classification{Classes: 2})
}

// classify trains a Deep Set on newly drawn beliefs, and returns its answers for the populations.
func classify(ctx context.Context, r *example.Run, name string, a sets.Aggregation, populations []sets.Population) ([]int, error) {
	model, s := newModel(a), nn.Settings{Steps: *steps, Budget: r.Budget(2 * time.Minute), BatchSize: 512, Rate: 0.01, Seed: r.Seed}
	s.Schedule = nn.Cosine(0.003).Times(nn.Ramp(0, 0.02))
	if r.Quick {
		s.Steps, s.BatchSize = 500, 64
	}
	bar := r.Progress(name, s.Steps)
	defer bar.Done()
	s.Callback = func(p nn.Progress) { bar.Set(p.Step) }
	data := supervised.Generated[sets.Population]{Size: 10_000, Draw: func(_ int, src *sampling.Stream) (sets.Population, []float64) {
		b := drawBelief(src)
		return b.Population, []float64{float64(b.answer())}
	}}
	if _, err := supervised.Fit(ctx, model, data, nil, s); err != nil {
		return nil, err
	}
	predictor, err := supervised.NewPredictor(model, nn.Runtime{})
	if err != nil {
		return nil, err
	}
	return predictor.Classify(populations...)
}

func run(ctx context.Context, r *example.Run) error {
	tests, draws := 500_000, 8000
	if r.Quick {
		tests, draws = 10_000, 500
	}
	test := make([]belief, tests)
	populations, src := make([]sets.Population, len(test)), sampling.NewStream(r.Seed).Split()
	for i := range test {
		test[i] = drawBelief(src)
		populations[i] = test[i].Population
	}
	byMean, err := classify(ctx, r, "mean aggregation", sets.Mean{}, populations)
	if err != nil {
		return err
	}
	byMax, err := classify(ctx, r, "max aggregation", sets.Max{}, populations)
	if err != nil {
		return err
	}

	table := r.Table("predictor", "accuracy")
	for _, row := range []struct {
		label, key string
		guess      func(i int) int
	}{
		{"particle mean", "mean", func(i int) int { return test[i].average() }},
		{"committee", "committee", func(i int) int { return test[i].vote() }},
		{"Deep Set, mean aggregation", "neural", func(i int) int { return byMean[i] }},
		{"Deep Set, max aggregation", "neural_max", func(i int) int { return byMax[i] }},
		{"true mixture weight", "weight", func(i int) int { return class(test[i].lowWeight < 0.5) }},
	} {
		right := 0
		for i, b := range test {
			right += class(row.guess(i) == b.answer())
		}
		table.Row(row.label, float64(right)/float64(len(test)))
		r.Report("accuracy_"+row.key, float64(right)/float64(len(test)))
	}
	limit := r.Results["accuracy_committee"] + bayesGain(test[:min(tests, 40_000)], draws, src)
	table.Row("the best possible from the particles", limit)
	r.Report("accuracy_limit", limit)
	table.Print()
	r.Report("test_populations", float64(len(test)))
	return plotBeliefs(r, test, byMean)
}
