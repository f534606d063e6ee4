package inference

import (
	"cmp"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[*Tridiagonal]("inference.Tridiagonal")
	nn.Register[*GaussianProduct]("inference.GaussianProduct")
}

// Tridiagonal is a Gaussian posterior whose mean and block-tridiagonal precision
// come straight from networks (Archer et al. 2015). Blocks from a network need
// not make a positive definite matrix, so they give its factor instead:
//
//	z[t] - μ[t] = F[t] (z[t-1] - μ[t-1]) + W[t] ε[t]
type Tridiagonal struct {
	// Encoder reads the inputs of [EncoderIn]. Without cells, each block sees its own steps only.
	Encoder nn.Recurrent
	// Diagonal gives μ and W as a Gaussian. It reads the inputs of [EncoderIn] and the encoder's output.
	Diagonal dist.Network
	// Coupling gives F, row by row. It reads what Diagonal does, and then the features of the step before.
	Coupling nn.Layer
}

// NewTridiagonal returns a posterior with hidden layers of the given width, and
// unless encoder is zero, a GRU of that width in each direction.
func NewTridiagonal(d ssm.Dims, hidden, encoder int) *Tridiagonal {
	var recurrent nn.Recurrent
	if encoder != 0 {
		recurrent = nn.Recurrent{Forward: NewEncoderCell(d, encoder), Backward: NewEncoderCell(d, encoder)}
	}
	head := dist.FullNormalHead{N: d.State, Scales: dist.Scales{Start: 0.3}}
	return &Tridiagonal{
		Encoder:  recurrent,
		Diagonal: dist.Network{Net: NewStepEncoder(d, nn.In{recurrent.Width()}, nn.Tanh, hidden, head.Inputs()), Head: head},
		Coupling: nn.Scaled{Layer: NewStepEncoder(d, nn.In{recurrent.Width(), d.Obs}, nn.Tanh, hidden, d.State*d.State), Factor: 0.3},
	}
}

// Sample implements [Posterior].
func (q *Tridiagonal) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *Tridiagonal) Encode(g *nn.Graph, b *Batch) op.Nodes {
	x := op.Nodes{b.Features, b.Missing(), b.U, nil}
	if q.Encoder.Width() > 0 {
		x[3] = q.Encoder.Apply(g, b.Lengths, x[:3]...)
	}
	mean, factor := dist.Moments(q.Diagonal.Given(g, x...))
	f := op.Unflatten(q.Coupling.Apply(g, append(x, before(g, b.Features))...), op.Dim(mean, -1))
	return Chain{Map: f, Offset: op.Sub(mean, op.MatVec(f, before(g, mean))), Factor: factor}.Encoding(b.Rows)
}

// Propose implements [Proposer].
func (q *Tridiagonal) Propose(_ *nn.Graph, at Position) dist.Distribution {
	return ChainStep(at.Encoding, at.Previous)
}

// GaussianProduct is a posterior that is the product of linear Gaussian dynamics
// and a Gaussian factor from each observation (Archer et al. 2015, Gao et al.
// 2016). Its precision is block tridiagonal. The factors see one step each, and
// the smoothing over time is exact, gaps included.
type GaussianProduct struct {
	// Dims are the generative model's.
	Dims ssm.Dims
	// Initial and Transition are the dynamics. The transition is taken to be
	// linear in the state, with constant Gaussian noise. If the generative model's
	// is, share its parts; for any other model, learn a linear one here.
	Initial    neural.Initial
	Transition neural.Transition
	// Factors reads the inputs of [EncoderIn], and gives a step's factor N(m, (R Rᵀ)⁻¹):
	// the N entries of m, the logarithms of R's diagonal, and the entries below that,
	// row by row, in units of the diagonal entry in their column.
	Factors nn.Layer
}

// NewGaussianProduct returns the posterior with the given dynamics, and a perceptron of the given hidden widths for the factors.
func NewGaussianProduct(d ssm.Dims, initial neural.Initial, transition neural.Transition, hidden ...int) *GaussianProduct {
	factors := NewStepEncoder(d, nil, nn.Tanh, slices.Concat(hidden, []int{d.State * (d.State + 3) / 2})...)
	return &GaussianProduct{Dims: d, Initial: initial, Transition: transition, Factors: factors}
}

// Sample implements [Posterior].
func (q *GaussianProduct) Sample(g *nn.Graph, gen *neural.Model, b *Batch) Trajectory {
	return Rollout(g, gen, q, b)
}

// Encode implements [Proposer].
func (q *GaussianProduct) Encode(g *nn.Graph, b *Batch) op.Nodes {
	n := q.Dims.State
	raw := op.Split(q.Factors.Apply(g, b.Features, b.Missing(), b.U), -1, n, n, n*(n-1)/2)
	root := op.Mul(op.FillLower(g.Full(1, b.Steps, b.Rows, n), raw[2]), op.Unsqueeze(op.Exp(raw[1]), -2))
	precision := op.BatchMatMul(root, op.Transpose(root))
	evidence := Evidence{Precision: precision, Shift: op.MatVec(precision, raw[0])}
	return q.dynamics(g, b).Given(g, evidence.Where(b.seen())).Encoding(b.Rows)
}

// Propose implements [Proposer].
func (q *GaussianProduct) Propose(_ *nn.Graph, at Position) dist.Distribution {
	return ChainStep(at.Encoding, at.Previous)
}

// dynamics reads the chain off the parts: its map from what the transition makes
// of the unit vectors, and its offsets from what it makes of zero.
func (q *GaussianProduct) dynamics(g *nn.Graph, b *Batch) Chain {
	d, n := q.Dims, q.Dims.State
	next := func(z, control, observed *op.Node) dist.Distribution {
		step := neural.Step{Rows: op.Dim(z, 0)}
		input := func(x *op.Node, width int) *op.Node {
			return op.Reshape(cmp.Or(x, g.Full(0, step.Rows, width)), step.Rows, width)
		}
		if d.Control > 0 {
			step.Control = input(control, d.Control)
		}
		if d.Feedback {
			step.Observed = input(observed, d.Obs)
		}
		return q.Transition.Next(g, z, step).Drawn
	}
	offset, factor := dist.Moments(next(g.Full(0, 1, n), nil, nil))
	a := op.Transpose(op.Sub(next(identity(g, n), nil, nil).Mean(), offset))
	if d.Control > 0 || d.Feedback {
		offset = op.Reshape(next(g.Full(0, b.Steps*b.Rows, n), before(g, b.U), before(g, b.X)).Mean(), b.Steps, b.Rows, n)
	}

	mean, firstFactor := dist.Moments(q.Initial.First(g, b.start(d)).Drawn)
	return Chain{
		Map:    op.Broadcast(a, b.Steps, 1, n, n),
		Offset: replaceFirst(offset, op.Broadcast(mean, b.Rows, n), b.Steps),
		Factor: replaceFirst(factor, firstFactor, b.Steps),
	}
}
