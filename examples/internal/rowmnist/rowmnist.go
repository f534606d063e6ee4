// Package rowmnist holds the data and the model of the examples that read a
// handwritten digit as a sequence of rows.
package rowmnist

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// Digits is black and white images as an [ssm.Dataset] with a row for each step.
// Making the sequences on demand takes an eighth of the memory.
type Digits []mnist.Digit

// Len implements [ssm.Dataset].
func (d Digits) Len() int { return len(d) }

// Sequence implements [ssm.Dataset]. It never fails.
func (d Digits) Sequence(i int) (ssm.Sequence, error) {
	pixels := make([]float64, mnist.Pixels)
	d[i].Grey(pixels)
	return ssm.Sequence{X: mat.NewDense(mnist.Side, mnist.Side, pixels)}, nil
}

// Paint sets the last pixels of d to ones and zeros.
func Paint(d *mnist.Digit, pixels []float64) {
	for i, on := range pixels {
		d.Ink[mnist.Pixels-len(pixels)+i] = uint8(on) * math.MaxUint8
	}
}

// Binarise draws each pixel once, with its grey level as the chance of ink.
func Binarise(grey []mnist.Digit, src *sampling.Stream) Digits {
	binary, pixels := make(Digits, len(grey)), make([]float64, mnist.Pixels)
	for i := range grey {
		grey[i].Binary(pixels, src)
		Paint(&binary[i], pixels)
		binary[i].Label = grey[i].Label
	}
	return binary
}

// NewModel returns the residual model of thesis section 6.3.1. Only the posterior depends on c.
func NewModel(c inference.Conditioning) *inference.Model {
	d := ssm.Dims{State: 32, Obs: mnist.Side}
	transition := neural.Residual{Leak: 0.1, Network: dist.Network{
		Net:  nn.Scaled{Layer: nn.NewMLP(neural.TransitionIn(d), nn.ReLU, 128, 2*d.State), Factor: 0.5},
		Head: dist.NormalHead{N: d.State, Scales: dist.Scales{Start: 0.2}},
	}}
	emission := neural.NewEmission(d, dist.BernoulliHead{N: d.Obs}, nn.ReLU, 96, 96)
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), transition, emission),
		Posterior: inference.NewSmoothing(d, inference.SmoothingConfig{
			Conditioning: c, Encoder: 64, Hidden: 128, Activation: nn.ReLU, Whiten: true,
		}),
	}
}
