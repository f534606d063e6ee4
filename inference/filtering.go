package inference

import (
	"fmt"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[*Filtering]("inference.Filtering")
	nn.Register[Fusion]("inference.Fusion")
}

// Filtering is the posterior of a deep variational Bayes filter (thesis equation
// 4.24). The first state reads a few steps, and each later one its own
// observation alone, so that only the transition carries information through
// time. After those few steps it runs online: see [NewFilter].
type Filtering struct {
	// Peek sums up the first steps for First, which reads its output.
	Peek  Peek
	First dist.Network
	// Next gets the inputs of [EncoderIn] at its own step as the encoding.
	Next Combiner
	// Feedthrough is that of the model. Without it no control is read before it is applied.
	Feedthrough bool
}

// Sample implements [Posterior].
func (q *Filtering) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *Filtering) Encode(g *nn.Graph, b *Batch) op.Nodes {
	missing, own, applied := b.Missing(), b.U, b.U
	if b.U != nil && !q.Feedthrough {
		own, applied = nil, op.Mask(op.Unsqueeze(op.StepMask(g.Full(float64(q.Peek.Steps-1), 1), b.Steps), -1), b.U)
	}
	return op.Nodes{q.Peek.encode(g, b, op.Nodes{b.Features, missing, applied}), b.Features, missing, own}
}

// Propose implements [Proposer].
func (q *Filtering) Propose(g *nn.Graph, at Position) dist.Distribution {
	if at.Previous == nil {
		return q.First.Given(g, at.Encoding[0])
	}
	at.Encoding = at.Encoding[1:]
	return q.Next.Combine(g, at)
}

// Fusion is the combiner of a fusion DVBF (thesis equation 4.21): the product of
// two diagonal Gaussians over the state, a prediction and a measurement.
type Fusion struct {
	// Prediction reads the prior's mean, which is its mean too, and gives raw
	// scales. They are apart from the prior's own.
	Prediction nn.Layer
	Scales     dist.Scales
	// Measurement reads the encoding of a [Filtering] posterior, and gives the inputs
	// of Head. Its precision is multiplied by the share of the entries that are observed.
	Measurement nn.Layer
	Head        dist.NormalHead
}

// Combine implements [Combiner].
func (c Fusion) Combine(g *nn.Graph, at Position) dist.Distribution {
	if at.Prior.State != nil {
		panic(fmt.Errorf("%w: fusion needs a transition that draws the state itself", ssm.ErrCapability))
	}
	mean, measured := at.Prior.Drawn.Mean(), c.Head.Apply(g, c.Measurement.Apply(g, at.Encoding...)).(dist.Normal)
	scale := c.Scales.Apply(c.Prediction.Apply(g, mean))
	odds := op.Square(op.Div(scale, measured.Scale))
	if missing := at.Encoding[1]; missing != nil {
		odds = op.Mul(odds, op.Unsqueeze(op.Affine(op.Mean(missing, -1), -1, 1), -1))
	}
	total := op.Affine(odds, 1, 1)
	return dist.Normal{Loc: op.Lerp(mean, measured.Loc, op.Div(odds, total)), Scale: op.Div(scale, op.Sqrt(total))}
}
