package inference

import (
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[*Stepwise]("inference.Stepwise")
	nn.Register[*Stacked]("inference.Stacked")
}

// NewStepEncoder returns a perceptron of the inputs of [EncoderIn] and any more,
// whose layers have the given output widths. Like [NewEncoderCell], it takes a missing entry
// for an average one until it is trained on gaps. It reads a step's control only with
// feedthrough, since nothing else lets that say anything about the step's state.
func NewStepEncoder(d ssm.Dims, more nn.In, activation nn.Activation, widths ...int) *nn.MLP {
	mlp := nn.NewMLP(slices.Concat(nn.In{d.Obs, 0}, neural.EmissionIn(d)[1:], more), activation, widths...)
	mlp.Layers[0].Weights[1] = nn.NewParam(nn.Constant(0), d.Obs, widths[0])
	return mlp
}

// Stepwise is the posterior Π q(z[t] | z[t-1], x[t]), which sees nothing of the
// future. It suits models whose state has a memory of the past, which reaches the combiner as the prior's context.
type Stepwise struct {
	// Encoder reads the inputs of [EncoderIn], a step at a time. Its output is the combiner's encoding.
	Encoder  nn.Layer
	Combiner Combiner
}

// Sample implements [Posterior].
func (q *Stepwise) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *Stepwise) Encode(g *nn.Graph, b *Batch) op.Nodes {
	return op.Nodes{q.Encoder.Apply(g, b.Features, b.Missing(), b.U)}
}

// Propose implements [Proposer].
func (q *Stepwise) Propose(g *nn.Graph, at Position) dist.Distribution {
	return q.Combiner.Combine(g, at)
}

// Stacked is the smoothing posterior of the SRNN (thesis equation 4.28). The
// generative model's own cell runs forward over the data, and a second one runs
// backward over its outputs and the observations.
type Stacked struct {
	// Memory reads the inputs of [neural.TransitionIn] from the step before, but gets no state.
	Memory nn.Cell
	// Backward reads the inputs of [EncoderIn] and Memory's output. Its output is the combiner's encoding.
	Backward nn.Cell
	Combiner Combiner
}

// NewStacked returns the posterior over a model's cell, with a backward GRU of the given width.
func NewStacked(d ssm.Dims, memory nn.Cell, width int, combiner Combiner) *Stacked {
	return &Stacked{memory, newCellWith(d, memory.Widths()[0], width), combiner}
}

// newCellWith is [NewEncoderCell] with one more input.
func newCellWith(d ssm.Dims, more, width int) *nn.GRU {
	cell := NewEncoderCell(d, width)
	cell.Input.Weights = append(cell.Input.Weights, nn.NewLinear(nn.In{more}, 3*width).Weights...)
	return cell
}

// Sample implements [Posterior].
func (q *Stacked) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *Stacked) Encode(g *nn.Graph, b *Batch) op.Nodes {
	memory := before(g, nn.Recurrent{Forward: q.Memory}.Apply(g, b.Lengths, nil, b.U, b.X))
	return op.Nodes{nn.Recurrent{Backward: q.Backward}.Apply(g, b.Lengths, b.Features, b.Missing(), b.U, memory)}
}

// Propose implements [Proposer].
func (q *Stacked) Propose(g *nn.Graph, at Position) dist.Distribution {
	return q.Combiner.Combine(g, at)
}
