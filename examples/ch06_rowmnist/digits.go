package main

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

var nan = math.NaN()

// digits is black and white images as an [ssm.Dataset] with a row for each step.
// Making the sequences on demand takes an eighth of the memory.
type digits []mnist.Digit

func (d digits) Len() int { return len(d) }

func (d digits) Sequence(i int) (ssm.Sequence, error) {
	pixels := make([]float64, mnist.Pixels)
	d[i].Grey(pixels)
	return ssm.Sequence{X: mat.NewDense(mnist.Side, mnist.Side, pixels)}, nil
}

// paint sets the last pixels of d to ones and zeros.
func paint(d *mnist.Digit, pixels []float64) {
	for i, on := range pixels {
		d.Ink[mnist.Pixels-len(pixels)+i] = uint8(on) * math.MaxUint8
	}
}

// binarise draws each pixel once, with its grey level as the chance of ink.
func binarise(grey []mnist.Digit, src *sampling.Stream) digits {
	binary, pixels := make(digits, len(grey)), make([]float64, mnist.Pixels)
	for i := range grey {
		grey[i].Binary(pixels, src)
		paint(&binary[i], pixels)
		binary[i].Label = grey[i].Label
	}
	return binary
}

// sample draws n digits from a model.
func sample(model ssm.Model, n int, src *sampling.Stream) (digits, error) {
	seqs, _, err := ssm.SimulateMany(model, n, mnist.Side, ssm.Sequence{}, src)
	drawn := make(digits, len(seqs))
	for i, seq := range seqs {
		paint(&drawn[i], seq.X.RawMatrix().Data)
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
func complete(ctx context.Context, model ssm.Model, originals digits, particles int, src *sampling.Stream) (grid digits, err error) {
	for i, original := range originals[:gridSide] {
		seq, _ := originals.Sequence(i) // it cannot fail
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
			paint(&original, ahead.Observations.Path(j).RawMatrix().Data)
			grid = append(grid, original)
		}
	}
	return grid, nil
}
