package neural

import (
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
)

func init() { nn.Register[GatedUpdate]("neural.GatedUpdate") }

// GatedUpdate is a lighter form of [Gated], with the identity as its linear map
// and one network for the rest. Its mean is (1 - g) z + g a, so it cannot make the state grow by itself.
type GatedUpdate struct {
	// Net reads the inputs of [TransitionIn]. It gives a, the logits of g, and raw scales, each as wide as the state.
	Net    nn.Layer
	Scales dist.Scales
}

// Next implements [Transition].
func (p GatedUpdate) Next(g *nn.Graph, z *op.Node, step Step) Prior {
	n := op.Dim(z, -1)
	raw := op.Split(p.Net.Apply(g, z, step.Control, step.Observed), -1, n, n, n)
	return Prior{Drawn: dist.Normal{Loc: op.Lerp(z, raw[0], op.Sigmoid(raw[1])), Scale: p.Scales.Apply(raw[2])}}
}
