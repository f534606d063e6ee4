package inference

import (
	"cmp"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[*Smoothing]("inference.Smoothing")
	nn.Register[Correction]("inference.Correction")
	nn.Register[Average]("inference.Average")
}

// Smoothing is the posterior Π q(z[t] | z[t-1], x, u), which factorises as the
// true one does. A recurrent network sums up the observations for each step, and
// a combiner joins that with the state before.
type Smoothing struct {
	// Encoder reads the inputs of [EncoderIn].
	Encoder nn.Recurrent
	// First gives the first state's posterior, and Next every other's. Their
	// encoding is the encoder's output and the step's own features.
	First, Next Combiner
}

// Combiner is the part of a posterior that gives one step's distribution.
type Combiner interface {
	Combine(g *nn.Graph, at Position) dist.Distribution
}

// SmoothingConfig sizes a [Smoothing] posterior. The zero value is a good default.
type SmoothingConfig struct {
	// Encoder is the width of the GRU that runs backward in time. Zero means 32.
	Encoder int
	// Bidirectional adds a GRU that runs forward. It is not needed for a model that is Markov in its state.
	Bidirectional bool
	// Hidden is the width of the combiner's hidden layer. Zero means 32.
	Hidden int
	// Covariance is the form of each step's Gaussian.
	Covariance dist.Covariance
	// Drawn and Context are the widths of those parts of a [neural.Prior]. Zero
	// means the width of the state, and no context.
	Drawn, Context int
}

// NewSmoothing returns a smoothing posterior that corrects the prior's mean (thesis section 6.3.1).
func NewSmoothing(d ssm.Dims, c SmoothingConfig) *Smoothing {
	width := cmp.Or(c.Encoder, 32)
	q := &Smoothing{Encoder: nn.Recurrent{Backward: NewEncoderCell(d, width)}}
	if c.Bidirectional {
		q.Encoder.Forward = NewEncoderCell(d, width)
	}
	drawn := cmp.Or(c.Drawn, d.State)
	in, head := nn.In{drawn, c.Context, q.Encoder.Width(), d.Obs}, c.Covariance.Head(drawn, dist.Scales{Start: 0.3})
	correction := func() Correction {
		net := nn.Sum{nn.NewLinear(in, head.Inputs()), nn.NewMLP(in, nn.Tanh, cmp.Or(c.Hidden, 32), head.Inputs())}
		return Correction{dist.Network{Net: nn.Scaled{Layer: net, Factor: 0.5}, Head: head}}
	}
	q.First, q.Next = correction(), correction()
	return q
}

// EncoderIn returns the widths of an encoder's inputs: the features, the marks of missing entries, and the controls.
func EncoderIn(d ssm.Dims) nn.In { return nn.In{d.Obs, d.Obs, d.Control} }

// NewEncoderCell returns a GRU of the inputs of [EncoderIn]. Until it is trained on
// data with gaps, it takes a missing entry for an average one.
func NewEncoderCell(d ssm.Dims, width int) *nn.GRU {
	cell := nn.NewGRU(nn.In{d.Obs, 0, d.Control}, width)
	cell.Input.Weights[1] = nn.NewParam(nn.Constant(0), d.Obs, 3*width)
	return cell
}

// Sample implements [Posterior].
func (q *Smoothing) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *Smoothing) Encode(g *nn.Graph, b *Batch) op.Nodes {
	return op.Nodes{q.Encoder.Apply(g, b.Lengths, b.Features, b.Missing(), b.U), b.Features}
}

// Propose implements [Proposer].
func (q *Smoothing) Propose(g *nn.Graph, at Position) dist.Distribution {
	if at.Previous == nil {
		return q.First.Combine(g, at)
	}
	return q.Next.Combine(g, at)
}

// Correction is a combiner that adds to the prior's mean, so that the dynamics
// are learned once, by the transition. Its network reads the prior's mean and
// context, and then the encoding. Its head must give a [dist.Shifter].
type Correction struct{ dist.Network }

// Combine implements [Combiner].
func (c Correction) Combine(g *nn.Graph, at Position) dist.Distribution {
	mean := at.Prior.Drawn.Mean()
	return dist.Shift(c.Given(g, append(op.Nodes{mean, at.Prior.Context}, at.Encoding...)...), mean)
}

// Average is the combiner of the deep Kalman smoother (Krishnan, Shalit and
// Sontag 2017): a density network of (tanh(State(z, u)) + h) / 2, for the state
// before, its control, and the encoder's output h.
type Average struct {
	State nn.Layer
	Out   dist.Network
}

// NewAverage returns the combiner for an encoder of the given width.
func NewAverage(d ssm.Dims, encoder int, head dist.Head) Average {
	return Average{nn.NewLinear(nn.In{d.State, d.Control}, encoder), dist.NewNetwork(nn.In{encoder}, head, nn.Identity)}
}

// Combine implements [Combiner].
func (c Average) Combine(g *nn.Graph, at Position) dist.Distribution {
	return c.Out.Given(g, op.Lerp(op.Tanh(c.State.Apply(g, at.Previous, at.Control)), at.Encoding[0], g.Full(0.5)))
}
