package flow

import (
	"fmt"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Head gives the distribution of its base after a flow. It takes the base's inputs and then the flow's context.
type Head struct {
	Base    dist.Head
	Flow    Flow
	Context int
}

// NewHead returns a head with a [New] flow, which starts out equal to its base.
func NewHead(base dist.Head, c Config) Head {
	return Head{base, New(len(base.Support()), c), c.Context}
}

// Inputs implements [dist.Head].
func (h Head) Inputs() int { return h.Base.Inputs() + h.Context }

// Support implements [dist.Head].
func (h Head) Support() []dist.Support { return h.Base.Support() }

// Apply implements [dist.Head].
func (h Head) Apply(g *nn.Graph, raw *op.Node) dist.Distribution {
	if slices.ContainsFunc(h.Support(), func(s dist.Support) bool { return s != dist.Real }) {
		panic(fmt.Errorf("%w: a flow's base must be over all real numbers, which a %T is not", ssm.ErrCapability, h.Base))
	}
	parts := op.Split(raw, -1, h.Base.Inputs(), h.Context)
	return Transform(g, h.Base.Apply(g, parts[0]), h.Flow, parts[1])
}

// Transformed is the distribution of a flow's result.
type Transformed struct {
	g       *nn.Graph
	base    dist.Distribution
	flow    Flow
	context *op.Node
	// drawn holds the log density of each draw, which spares the inverse.
	drawn map[*op.Node]*op.Node
}

// Transform returns the distribution of f(x) for x from base. context may be nil.
func Transform(g *nn.Graph, base dist.Distribution, f Flow, context *op.Node) Transformed {
	return Transformed{g, base, f, context, map[*op.Node]*op.Node{}}
}

// Sample implements [dist.Distribution].
func (d Transformed) Sample(g *nn.Graph) *op.Node {
	x := d.base.Sample(g)
	y, logDet := d.flow.Forward(g, x, d.context)
	d.drawn[y] = op.Sub(d.base.LogProb(x, nil), logDet)
	return y
}

// LogProb implements [dist.Distribution]. A flow has no marginals in closed form, so it panics on a mask.
func (d Transformed) LogProb(y, mask *op.Node) *op.Node {
	if mask != nil {
		panic(fmt.Errorf("%w: a flow cannot score data with missing entries", ssm.ErrCapability))
	}
	if logProb := d.drawn[y]; logProb != nil {
		return logProb
	}
	x, logDet := d.flow.Inverse(d.g, y, d.context)
	return op.Add(d.base.LogProb(x, nil), logDet)
}

// Mean implements [dist.Distribution] as nearly as a closed form can: it is the
// image of the base's mean. That is the central point that a posterior needs of
// a prior. For the true mean, average draws.
func (d Transformed) Mean() *op.Node {
	y, _ := d.flow.Forward(d.g, d.base.Mean(), d.context)
	return y
}

// Shift implements [dist.Shifter].
func (d Transformed) Shift(by *op.Node) dist.Distribution {
	return Transform(d.g, d.base, Chain{d.flow, translation{by}}, d.context)
}

type translation struct{ by *op.Node }

func (t translation) Forward(g *nn.Graph, x, _ *op.Node) (y, logDet *op.Node) {
	return op.Add(x, t.by), g.Full(0)
}

func (t translation) Inverse(g *nn.Graph, y, _ *op.Node) (x, logDet *op.Node) {
	return op.Sub(y, t.by), g.Full(0)
}
