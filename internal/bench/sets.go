package main

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/supervised"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

func init() { workloads["deepset"] = deepSetStepTime }

func deepSetStepTime() (float64, error) {
	const batchSize, points, width, targets = 64, 100, 2, 3
	src := sampling.NewStream(0)
	data := supervised.Examples[sets.Population]{Y: mat.NewDense(learningBatches*batchSize, targets, nil)}
	src.Normal(data.Y.RawMatrix().Data)
	for _, seq := range sequences(batchSize, points, width, src.Normal) {
		data.X = append(data.X, sets.Population{Points: seq.X})
	}
	model := sets.NewModel(sets.Config{
		In: width, Combine: []sets.Aggregation{sets.Max{}, sets.Max{}}, Aggregation: sets.LogSumExp{},
	}, supervised.Regression{N: targets})
	return stepTime(batchSize, func(ctx context.Context, s nn.Settings) (nn.Report, error) {
		return supervised.Fit(ctx, model, data, nil, s)
	})
}
