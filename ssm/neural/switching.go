package neural

import (
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func init() { nn.Register[*Switching]("neural.Switching") }

// Switching is the initial distribution and the transition of the Kalman
// variational auto-encoder, for a state [z, a, h]. A linear Gaussian system has
// states z and pseudo-observations a. Its matrices are a mixture of base
// matrices, weighted by the memory h of a cell that reads the a's before:
//
//	h' = Cell(h, a);  z' ~ N(A(h') z + b(h', u, x), Q);  a' ~ N(C(h') z', R)
//
// Its priors draw [z, a] from a [Measured].
type Switching struct {
	// N and Pseudo are the widths of z and a.
	N, Pseudo int
	// Start is the distribution of the first z, which must be Gaussian.
	Start Initial
	Cell  nn.Cell
	// Mixer gives the logits of the K bases from the cell's output.
	Mixer nn.Layer
	// Maps (K×N·N) holds the bases of A, and Readouts (K×Pseudo·N) those of C.
	Maps, Readouts *nn.Param
	// Offsets gives the K·N entries of the bases of b from the control and, with feedback, the observation.
	Offsets nn.Layer
	// Noise (N) and ReadNoise (Pseudo) are the raw scales of the diagonal Q and R.
	Noise, ReadNoise *nn.Param
	Scales           dist.Scales
}

// NewSwitching returns a system with d.State states, an LSTM of the given width, and bases of A that start near the identity.
func NewSwitching(d ssm.Dims, pseudo, bases, memory int) *Switching {
	n := d.State
	nearIdentity := func(dst []float64, src *sampling.Stream) {
		nn.Uniform(0.1/math.Sqrt(float64(n)))(dst, src)
		for i := range dst {
			if i%(n*n)%(n+1) == 0 {
				dst[i] += 0.9
			}
		}
	}
	return &Switching{
		N: n, Pseudo: pseudo, Start: NewInitial(d),
		Cell: nn.NewLSTM(nn.In{pseudo}, memory), Mixer: nn.NewLinear(nn.In{memory}, bases),
		Maps: nn.NewParam(nearIdentity, bases, n*n), Readouts: nn.NewParam(nn.Uniform(math.Sqrt(3/float64(n))), bases, pseudo*n),
		Offsets: nn.Scaled{Layer: nn.NewLinear(TransitionIn(d)[1:], bases*n), Factor: 0.3},
		Noise:   nn.NewParam(nn.Constant(0), n), ReadNoise: nn.NewParam(nn.Constant(0), pseudo),
		Scales: dist.Scales{Min: 0.01, Start: 0.3},
	}
}

// Width returns the width of the whole state.
func (p *Switching) Width() int { return p.N + p.Pseudo + MemoryWidth(p.Cell) }

// System is a step of a linear Gaussian system, for a batch of any shape.
type System struct {
	// Map (…×N×N), Offset (…×N) and Scale (N) give the state from the one before.
	Map, Offset, Scale *op.Node
	// Readout (…×Pseudo×N) and ReadScale (Pseudo) give the pseudo-observation of the state.
	Readout, ReadScale *op.Node
}

// System returns the step for the cell's output (…×any width), and the control and observation before it, which may be nil.
func (p *Switching) System(g *nn.Graph, output, control, observed *op.Node) System {
	weights := op.Softmax(p.Mixer.Apply(g, output), -1)
	offsets := p.Offsets.Apply(g, control, observed)
	return System{
		Map:     op.Unflatten(op.MatMul(weights, g.Param(p.Maps)), p.N),
		Offset:  op.Squeeze(op.BatchMatMul(op.Unsqueeze(weights, -2), op.Unflatten(offsets, p.N)), -2),
		Readout: op.Unflatten(op.MatMul(weights, g.Param(p.Readouts)), p.N),
		Scale:   p.Scales.Apply(g.Param(p.Noise)), ReadScale: p.Scales.Apply(g.Param(p.ReadNoise)),
	}
}

// First implements [Initial].
func (p *Switching) First(g *nn.Graph, step Step) Prior {
	memory := nn.ZeroState(g, p.Cell, step.Rows)
	s := p.System(g, memory[0], nil, nil)
	return remembering(Measured{p.Start.First(g, step).Drawn, s.Readout, s.ReadScale}, memory)
}

// Next implements [Transition].
func (p *Switching) Next(g *nn.Graph, state *op.Node, step Step) Prior {
	drawn, memory := splitMemory(state, p.Cell)
	before := op.Split(drawn, -1, p.N, p.Pseudo)
	memory = p.Cell.Step(g, memory, before[1])
	s := p.System(g, memory[0], step.Control, step.Observed)
	z := dist.Normal{Loc: op.Add(op.MatVec(s.Map, before[0]), s.Offset), Scale: s.Scale}
	return remembering(Measured{z, s.Readout, s.ReadScale}, memory)
}

// Measured is the joint distribution of [z, a], where a is a linear map of z with Gaussian noise.
type Measured struct {
	Z       dist.Distribution
	Readout *op.Node // …×Pseudo×N
	Scale   *op.Node // Pseudo
}

// Given returns the distribution of a given z.
func (d Measured) Given(z *op.Node) dist.Normal {
	return dist.Normal{Loc: op.MatVec(d.Readout, z), Scale: d.Scale}
}

// LogProb implements [dist.Distribution]. The mask must be nil.
func (d Measured) LogProb(x, mask *op.Node) *op.Node {
	if mask != nil {
		panic(fmt.Errorf("%w: entries of a neural.Measured cannot be marginalised out", ssm.ErrCapability))
	}
	parts := op.Split(x, -1, op.Dim(d.Readout, -1), op.Dim(d.Readout, -2))
	return op.Add(d.Z.LogProb(parts[0], nil), d.Given(parts[0]).LogProb(parts[1], nil))
}

// Sample implements [dist.Distribution].
func (d Measured) Sample(g *nn.Graph) *op.Node {
	z := d.Z.Sample(g)
	return op.Concat(-1, z, d.Given(z).Sample(g))
}

// Mean implements [dist.Distribution].
func (d Measured) Mean() *op.Node { return op.Concat(-1, d.Z.Mean(), d.Given(d.Z.Mean()).Loc) }
