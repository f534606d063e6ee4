package inference

import (
	"fmt"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// Proposer is a posterior that goes step by step. [Rollout] gives it its Sample method.
type Proposer interface {
	// Encode returns sequences (each T×B×any width, or nil) that sum up the observations for each step.
	Encode(g *nn.Graph, b *Batch) op.Nodes
	// Propose returns the distribution of the variable that at.Prior draws.
	Propose(g *nn.Graph, at Position) dist.Distribution
}

// Position is what a [Proposer] knows at a step.
type Position struct {
	// Prior is what the generative model expects of the step.
	Prior neural.Prior
	// Previous (B×State) is the state before, and Control the control applied
	// to it. Both are nil at the first step.
	Previous, Control *op.Node
	// Encoding holds the step's part of each encoded sequence.
	Encoding op.Nodes
}

// Rollout draws a trajectory from q, in one loop over time. It is the loop of every sequential bound.
func Rollout(g *nn.Graph, gen *neural.Model, q Proposer, b *Batch) Trajectory {
	r := roller{g, gen, q, b.Rows}
	inputs := slices.Concat(op.Nodes{b.X, b.Mask, b.U}, q.Encode(g, b))
	first, rest := make(op.Nodes, len(inputs)), make(op.Nodes, len(inputs))
	for i, seq := range inputs {
		if seq != nil {
			parts := op.Split(seq, 0, 1, b.Steps-1)
			first[i], rest[i] = op.Squeeze(parts[0], 0), parts[1]
		}
	}
	carry, outputs := r.step(Position{Prior: gen.Initial.First(g, gen.Emitting(b.Rows, first[controlInput]))}, first)

	later := make(op.Nodes, len(outputs))
	if b.Steps > 1 {
		loop := op.Loop{Carry: carry, Inputs: append(op.Nodes{nil}, rest...)}
		if b.U != nil {
			loop.Inputs[0] = op.Slice(b.U, 0, 0, b.Steps-1)
		}
		if b.Lengths != nil {
			loop.Lengths = op.Affine(b.Lengths, 1, -1)
		}
		_, later = op.Scan(loop, func(carry, in op.Nodes) (next, outputs op.Nodes) {
			left := neural.Step{Rows: b.Rows, Control: in[0]}
			if gen.Dims.Feedback {
				left.Observed = carry[1]
			}
			return r.step(Position{Prior: gen.Transition.Next(g, carry[0], left), Previous: carry[0], Control: in[0]}, in[1:])
		})
	}
	for i, y := range outputs {
		outputs[i] = op.Concat(0, op.Unsqueeze(y, 0), later[i])
	}
	return Trajectory{States: outputs[0], LogLik: outputs[1], LogRatio: outputs[2], KL: outputs[3]}
}

// The inputs of a step. The encodings follow.
const (
	observationInput = iota
	maskInput
	controlInput
	encodingInputs
)

type roller struct {
	g    *nn.Graph
	gen  *neural.Model
	q    Proposer
	rows int
}

// step draws a state and scores it. It returns what the next transition
// reads, and the step's part of each field of a Trajectory.
func (r roller) step(at Position, in op.Nodes) (carry, outputs op.Nodes) {
	at.Encoding = in[encodingInputs:]
	q, p := r.q.Propose(r.g, at), at.Prior.Drawn
	drawn := q.Sample(r.g)
	z := at.Prior.StateOf(drawn)
	r.expect("state", z, r.gen.Dims.State)
	r.expect("prior", p.Mean(), op.Dim(drawn, -1))
	logRatio := op.Sub(q.LogProb(drawn, nil), p.LogProb(drawn, nil))
	kl := dist.KL(q, p)
	if kl == nil {
		kl = logRatio
	}

	x, mask := in[observationInput], in[maskInput]
	emission := r.gen.Emission.Emit(r.g, z, r.gen.Emitting(r.rows, in[controlInput]))
	r.expect("emission", emission.Mean(), r.gen.Dims.Obs)
	carry, outputs = op.Nodes{z}, op.Nodes{z, emission.LogProb(x, mask), logRatio, kl}
	if r.gen.Dims.Feedback {
		if mask != nil {
			x = op.Select(mask, x, emission.Sample(r.g))
		}
		carry = append(carry, x)
	}
	return carry, outputs
}

// expect catches the wrong shapes that broadcasting would hide.
func (r roller) expect(part string, x *op.Node, width int) {
	if !slices.Equal(x.Shape(), []int{r.rows, width}) {
		panic(fmt.Errorf("%w: the %s has shape %v, want (%d, %d)", ssm.ErrShape, part, x.Shape(), r.rows, width))
	}
}
