package inference

import (
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
)

func init() {
	nn.Register[MeanField]("inference.MeanField")
}

// MeanField is a combiner that ignores the state before: a density network of
// the encoder's output alone. It makes the steps of a posterior independent.
type MeanField struct{ dist.Network }

// Combine implements [Combiner].
func (c MeanField) Combine(g *nn.Graph, at Position) dist.Distribution {
	return c.Given(g, at.Encoding[0])
}
