package inference

import (
	"fmt"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// The posteriors here first draw something for the whole sequence, and then the
// rest given that. They are therefore no proposers: a bound that resamples
// cannot use them. Each hands its second stage to Rollout.

func init() {
	nn.Register[PseudoObserved]("inference.PseudoObserved")
	nn.Register[*Disentangled]("inference.Disentangled")
}

// drawn stands for a distribution from which a value has been drawn already. It has a density at that value only.
type drawn struct{ value, logProb *op.Node }

func drawFrom(g *nn.Graph, d dist.Distribution) drawn {
	value := d.Sample(g)
	return drawn{value, d.LogProb(value, nil)}
}

func (d drawn) LogProb(_, _ *op.Node) *op.Node { return d.logProb }
func (d drawn) Sample(*nn.Graph) *op.Node      { return d.value }
func (d drawn) Mean() *op.Node                 { return d.value }

// secondStage is a proposer whose encoding is made already.
type secondStage struct {
	encoding op.Nodes
	propose  func(at Position) dist.Distribution
}

func (s secondStage) Encode(*nn.Graph, *Batch) op.Nodes                  { return s.encoding }
func (s secondStage) Propose(_ *nn.Graph, at Position) dist.Distribution { return s.propose(at) }

// PseudoObserved is the posterior of the Kalman variational auto-encoder (thesis
// equation 4.30), for a model whose transition is a [neural.Switching]. It draws
// each step's pseudo-observation from that step's observation, and then the
// states from their exact posterior given those.
//
// At a step that is missing altogether, the pseudo-observation is drawn from
// the model, given the state. The states are then smoothed with the matrices
// that would follow if the last pseudo-observation that was seen were repeated.
type PseudoObserved struct {
	// Encoder reads the inputs of [EncoderIn].
	Encoder dist.Network
}

// Sample implements [Posterior].
func (q PseudoObserved) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	system, ok := gen.Transition.(*neural.Switching)
	if !ok {
		panic(fmt.Errorf("%w: the posterior needs a neural.Switching transition, not a %T", ssm.ErrCapability, gen.Transition))
	}
	a := drawFrom(g, q.Encoder.Given(g, b.Features, b.Missing(), b.U))
	var seen *op.Node
	if b.Mask != nil {
		seen = op.Unsqueeze(b.seen(), -1)
		a.value = holdLast(g, a.value, seen)
	}
	chain := smoothSwitching(g, gen, system, a.value, b)
	encoding := append(op.Nodes{a.value, op.Unsqueeze(a.logProb, -1), seen}, chain.Encoding(b.Rows)...)
	return Rollout(g, gen, secondStage{encoding, func(at Position) dist.Distribution {
		a, seen, previous := drawn{at.Encoding[0], op.Squeeze(at.Encoding[1], -1)}, at.Encoding[2], at.Previous
		if previous != nil {
			previous = op.Slice(previous, -1, 0, system.N)
		}
		z := drawFrom(g, ChainStep(at.Encoding[3:], previous))
		if seen != nil {
			imputed := drawFrom(g, at.Prior.Drawn.(neural.Measured).Given(z.value))
			a = drawn{op.Select(seen, a.value, imputed.value), op.Select(op.Squeeze(seen, -1), a.logProb, imputed.logProb)}
		}
		return dist.Product{z, a}
	}}, b)
}

// holdLast returns x (T×B×N) where seen (T×B×1) is not zero, and elsewhere its last such value, or zeros.
func holdLast(g *nn.Graph, x, seen *op.Node) *op.Node {
	_, held := op.Scan(op.Loop{Carry: op.Nodes{g.Full(0, x.Shape()[1:]...)}, Inputs: op.Nodes{x, seen}}, func(last, in op.Nodes) (next, outputs op.Nodes) {
		next = op.Nodes{op.Select(in[1], in[0], last[0])}
		return next, next
	})
	return held[0]
}

// smoothSwitching returns the distribution of the states given the pseudo-observations a (T×B×Pseudo).
func smoothSwitching(g *nn.Graph, gen *neural.Model, system *neural.Switching, a *op.Node, b *Batch) Chain {
	memory := before(g, nn.Recurrent{Forward: system.Cell}.Apply(g, nil, a))
	s := system.System(g, memory, before(g, b.U), before(g, b.X))
	mean, factor := dist.Moments(system.Start.First(g, b.start(gen.Dims)).Drawn)
	prior := Chain{
		Map:    s.Map,
		Offset: replaceFirst(s.Offset, op.Broadcast(mean, b.Rows, system.N), b.Steps),
		Factor: replaceFirst(op.Diag(s.Scale), factor, b.Steps),
	}
	white := op.Div(s.Readout, op.Unsqueeze(s.ReadScale, -1))
	transposed := op.Transpose(white)
	evidence := Evidence{Precision: op.BatchMatMul(transposed, white), Shift: op.MatVec(transposed, op.Div(a, s.ReadScale))}
	return prior.Given(g, evidence.Where(b.seen()))
}

// Disentangled is the posterior of the disentangled sequential auto-encoder
// (thesis section 4.3.5), for a model whose parts are a [neural.Static]. It draws
// the static part y from a summary of the sequence, and then each step's
// dynamic part, independently given y and the observations.
type Disentangled struct {
	// Summary reads the inputs of [EncoderIn], and Static the mean of its outputs over time.
	Summary nn.Recurrent
	Static  dist.Network
	// Encoder reads the inputs of [EncoderIn] and y, Forward its outputs, and Dynamic those of Forward.
	Encoder nn.Recurrent
	Forward nn.Cell
	Dynamic dist.Network
}

// NewDisentangled returns the posterior for the given heads, with recurrent cells of the given width.
func NewDisentangled(d ssm.Dims, static, dynamic dist.Head, width int) *Disentangled {
	n := len(static.Support())
	return &Disentangled{
		Summary: nn.Recurrent{Forward: NewEncoderCell(d, width), Backward: NewEncoderCell(d, width)},
		Static:  dist.NewNetwork(nn.In{2 * width}, static, nn.Identity),
		Encoder: nn.Recurrent{Forward: newCellWith(d, n, width), Backward: newCellWith(d, n, width)},
		Forward: nn.NewRNN(nn.In{2 * width}, width),
		Dynamic: dist.NewNetwork(nn.In{width}, dynamic, nn.Identity),
	}
}

// Sample implements [Posterior].
func (q *Disentangled) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	lengths := g.Full(float64(b.Steps))
	if b.Lengths != nil {
		lengths = op.Unsqueeze(b.Lengths, -1)
	}
	summary := op.Div(op.Sum(q.Summary.Apply(g, b.Lengths, b.Features, b.Missing(), b.U), 0), lengths)
	y := drawFrom(g, q.Static.Given(g, summary))
	h := q.Encoder.Apply(g, b.Lengths, b.Features, b.Missing(), b.U, op.Broadcast(y.value, b.Steps, b.Rows, op.Dim(y.value, -1)))
	return Rollout(g, gen, secondStage{op.Nodes{nn.Recurrent{Forward: q.Forward}.Apply(g, b.Lengths, h)}, func(at Position) dist.Distribution {
		z := q.Dynamic.Given(g, at.Encoding[0])
		if at.Previous == nil {
			return dist.Product{y, z}
		}
		return z
	}}, b)
}
