package flow

import (
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
)

// AffineStep scales and shifts each entry by a function of the context and of
// the entries of lower rank. Those of rank 0 stay as they are. Its Jacobian is
// triangular. The ranks 0 and 1 make a coupling layer, and 0 to N-1 an autoregressive one.
type AffineStep struct {
	Ranks []int
	// The weights of the entries are masked to respect the ranks (Germain et al. 2015).
	In      *nn.Param  // N×hidden
	Context *nn.Linear // to the hidden layer
	Out     *nn.Param  // hidden×2N: shifts, then log scales
	Direct  *nn.Param  // N×2N
	Bias    *nn.Param  // 2N
}

// NewAffineStep returns a step with one hidden layer that starts as the identity.
func NewAffineStep(ranks []int, context, hidden int) *AffineStep {
	n, zero := len(ranks), nn.Constant(0)
	return &AffineStep{
		Ranks: slices.Clone(ranks), In: nn.NewLinear(nn.In{n}, hidden).Weights[0], Context: nn.NewLinear(nn.In{context}, hidden),
		Out: nn.NewParam(zero, hidden, 2*n), Direct: nn.NewParam(zero, n, 2*n), Bias: nn.NewParam(zero, 2*n),
	}
}

// maxLogScale keeps one step from overflowing what follows it.
const maxLogScale = 3

// conditioner returns the function from x to the shifts and the log scales.
func (f *AffineStep) conditioner(g *nn.Graph, context *op.Node) func(x *op.Node) (shift, logScale *op.Node) {
	// A hidden unit reads the entries up to its own rank, and feeds those above it.
	hidden, outputs, top := make([]int, f.In.Shape()[1]), slices.Repeat(f.Ranks, 2), max(slices.Max(f.Ranks), 1)
	for i := range hidden {
		hidden[i] = i % top
		if len(hidden) < top {
			hidden[i] = i * top / len(hidden)
		}
	}
	masked := func(p *nn.Param, from, to []int, leastRise int) *op.Node {
		mask := make([]float64, len(from)*len(to))
		for i := range mask {
			if to[i%len(to)]-from[i/len(to)] >= leastRise {
				mask[i] = 1
			}
		}
		return op.Mask(g.Const(mask, p.Shape()...), g.Param(p))
	}
	in, out := masked(f.In, f.Ranks, hidden, 0), masked(f.Out, hidden, outputs, 1)
	direct, bias := masked(f.Direct, f.Ranks, outputs, 1), masked(f.Bias, []int{0}, outputs, 1)
	given := f.Context.Apply(g, context)
	return func(x *op.Node) (shift, logScale *op.Node) {
		h := op.ELU(op.Add(given, op.MatMul(x, in)))
		parts := op.Split(op.Add(op.Add(bias, op.MatMul(x, direct)), op.MatMul(h, out)), -1, len(f.Ranks), len(f.Ranks))
		return parts[0], op.Scale(op.Tanh(op.Scale(parts[1], 1.0/maxLogScale)), maxLogScale)
	}
}

// Forward implements [Flow].
func (f *AffineStep) Forward(g *nn.Graph, x, context *op.Node) (y, logDet *op.Node) {
	shift, logScale := f.conditioner(g, context)(x)
	return op.MulAdd(x, op.Exp(logScale), shift), op.Sum(logScale, -1)
}

// Inverse implements [Flow]. Each pass settles the entries of one more rank.
func (f *AffineStep) Inverse(g *nn.Graph, y, context *op.Node) (x, logDet *op.Node) {
	conditioner := f.conditioner(g, context)
	pass := func(guess, _ op.Nodes) (next, outputs op.Nodes) {
		shift, logScale := conditioner(guess[0])
		logScale = op.Neg(logScale)
		return op.Nodes{op.Mul(op.Sub(y, shift), op.Exp(logScale)), logScale}, nil
	}
	result, _ := pass(op.Nodes{y}, nil)
	if more := slices.Max(f.Ranks) - 1; more > 0 {
		result, _ = op.Scan(op.Loop{Carry: result, Steps: more}, pass)
	}
	return result[0], op.Sum(result[1], -1)
}
