package inference

import (
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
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
}

// Sample implements [Posterior].
func (q *Filtering) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *Filtering) Encode(g *nn.Graph, b *Batch) op.Nodes {
	inputs := op.Nodes{b.Features, b.Missing(), b.U}
	return append(op.Nodes{q.Peek.encode(g, b, inputs)}, inputs...)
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
	// Measurement reads the encoding of a [Filtering] posterior. Its precision is
	// multiplied by the share of the entries that are observed.
	Measurement dist.Network
	// Prediction reads the prior's mean, and gives the raw scales of the
	// prediction, which has that mean. They are apart from the prior's own.
	Prediction nn.Layer
	Scales     dist.Scales
}

// Combine implements [Combiner].
func (c Fusion) Combine(g *nn.Graph, at Position) dist.Distribution {
	mean := at.Prior.Drawn.Mean()
	measured := c.Measurement.Given(g, at.Encoding...).(dist.Normal)
	scale := c.Scales.Apply(c.Prediction.Apply(g, mean))
	odds := op.Square(op.Div(scale, measured.Scale))
	if missing := at.Encoding[1]; missing != nil {
		odds = op.Mul(odds, op.Unsqueeze(op.Affine(op.Mean(missing, -1), -1, 1), -1))
	}
	total := op.Affine(odds, 1, 1)
	return dist.Normal{Loc: op.Lerp(mean, measured.Loc, op.Div(odds, total)), Scale: op.Div(scale, op.Sqrt(total))}
}
