package inference

import (
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func init() {
	nn.Register[MeanField]("inference.MeanField")
	nn.Register[GatedCorrection]("inference.GatedCorrection")
}

// MeanField is a combiner that ignores the state before: a density network of
// the encoder's output alone. It makes the steps of a posterior independent.
type MeanField struct{ dist.Network }

// Combine implements [Combiner].
func (c MeanField) Combine(g *nn.Graph, at Position) dist.Distribution {
	return c.Given(g, at.Encoding[0])
}

// GatedCorrection is a combiner that adds a gated correction to the prior's mean, so that
// it can leave alone, entry by entry, what the prior gets right.
type GatedCorrection struct {
	// Net reads the state before, the prior's mean and the encoding. It gives the
	// logit of each entry's gate, and then the inputs of Head.
	Net nn.Layer
	// Head must give a [dist.Shifter].
	Head dist.Head
}

// NewGatedCorrection returns the combiner for an encoder of the given width, with the given hidden widths.
func NewGatedCorrection(d ssm.Dims, encoder int, head dist.Head, hidden ...int) GatedCorrection {
	widths := slices.Concat(hidden, []int{d.State + head.Inputs()})
	return GatedCorrection{nn.NewMLP(nn.In{d.State, d.State, encoder, d.Obs}, nn.ReLU, widths...), head}
}

// Combine implements [Combiner].
func (c GatedCorrection) Combine(g *nn.Graph, at Position) dist.Distribution {
	mean := at.Prior.Drawn.Mean()
	raw := op.Split(c.Net.Apply(g, append(op.Nodes{at.Previous, mean}, at.Encoding...)...), -1, op.Dim(mean, -1), c.Head.Inputs())
	own := c.Head.Apply(g, raw[1])
	return dist.Shift(own, op.Sub(mean, op.Mul(op.Sigmoid(op.Neg(raw[0])), own.Mean())))
}
