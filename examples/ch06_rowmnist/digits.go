package main

import (
	"context"
	"math"

	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/examples/internal/rowmnist"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

var nan = math.NaN()

// sample draws n digits from a model.
func sample(model ssm.Model, n int, src *sampling.Stream) (rowmnist.Digits, error) {
	seqs, _, err := ssm.SimulateMany(model, n, mnist.Side, ssm.Sequence{}, src)
	drawn := make(rowmnist.Digits, len(seqs))
	for i, seq := range seqs {
		rowmnist.Paint(&drawn[i], seq.X.RawMatrix().Data)
	}
	return drawn, err
}

// The figures show a grid of this many digits each way. Completions are of the rows below the given ones.
const (
	gridSide  = 8
	givenRows = 12
)

// complete returns each of the first few digits, followed by ways to finish its
// top rows. They come from the model alone, through a bootstrap filter.
func complete(ctx context.Context, model ssm.Model, originals rowmnist.Digits, particles int, src *sampling.Stream) (grid rowmnist.Digits, err error) {
	for i, original := range originals[:gridSide] {
		seq, _ := originals.Sequence(i)
		filtered, err := particle.Run(ctx, model, seq.Slice(0, givenRows), particle.Settings{Particles: particles, Seed: src.Uint64()})
		if err != nil {
			return nil, err
		}
		ahead, err := filtered.Filter.Forecast(mnist.Side-givenRows, nil)
		if err != nil {
			return nil, err
		}
		grid = append(grid, original)
		for j := range gridSide - 1 {
			rowmnist.Paint(&original, ahead.Observations.Path(j).RawMatrix().Data)
			grid = append(grid, original)
		}
	}
	return grid, nil
}
