package inference

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[Twisted]("inference.Twisted")
	nn.Register[Algorithm5]("inference.Algorithm5")
}

// Twisted is the bound of approximate neural smoothing (thesis chapter 7): [FIVO]
// with each particle's weight multiplied by the backward filter, and divided by it
// again at the next step (Lawson et al. 2022). Resampling then keeps the
// particles that suit the future. It is a lower bound for any backward filter,
// and exact with the true one and the true posterior, even for one particle.
//
// The bound trains the model and the proposal. It gives the backward filter no
// usable gradient, so that learns from the model's own simulations, in the same steps.
type Twisted struct {
	FIVO
	Backward *BackwardFilter
	// NASMC trains the proposal on the weighted particles, by maximum likelihood
	// (Gu, Ghahramani and Turner 2015; thesis equation 7.35), and not by the bound.
	// The proposal must then share no trainable parameter with the model.
	NASMC bool
}

// Estimate implements [Bound].
func (t Twisted) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	s := t.twistedSweep(g, gen, q, b)
	e := Estimate{Value: s.value}
	if g.Training() {
		e.Others = append(t.proposalLoss(q, s), nn.Term{Sum: t.Backward.contrast(g, gen, b), Params: t.Backward})
	}
	return e
}

func (t Twisted) backwardFilter() *BackwardFilter {
	if t.Backward == nil {
		panic(fmt.Errorf("%w: there is no backward filter", ssm.ErrSettings))
	}
	return t.Backward
}

func (t Twisted) twistedSweep(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) sweep {
	return t.sweep(g, gen, q, b, sweepOptions{
		inputs: t.backwardFilter().encode(g, b), keep: t.proposalLogProb,
		twist: func(z *op.Node, in op.Nodes) *op.Node { return t.Backward.logTwist(g, z, in) },
	})
}

// proposalLogProb returns, for NASMC, the proposal's log density of draws that count as given.
func (t Twisted) proposalLogProb(m move) *op.Node {
	if !t.NASMC {
		return nil
	}
	return m.detached().LogProb(op.StopGradient(m.drawn), nil)
}

// proposalLoss returns NASMC's loss, if it is wanted, for a sweep that kept proposalLogProb.
func (t Twisted) proposalLoss(q Posterior, s sweep) []nn.Term {
	if !t.NASMC {
		return nil
	}
	weights := op.Reshape(op.StopGradient(op.Softmax(s.logWeights, -1)), s.kept.Shape()...)
	return []nn.Term{{Sum: op.Neg(op.Mul(weights, s.kept)), Params: q}}
}

// Algorithm5 trains as the thesis prints it: by its algorithm 5, whose weights keep
// every step's backward filter, and its estimator (7.30), which trains the backward filter too.
//
// That estimator is not a bound, and training drives it above the true log
// likelihood. It is here for comparison. Only [Algorithm5.Evaluate] returns it:
// the value that Fit and a [Smoother] report is the twisted bound of the same parts.
type Algorithm5 struct {
	Twisted
	// Draws is N, the number of proposals for each particle. Zero means 2.
	Draws int
}

// Estimate implements [Bound].
func (a Algorithm5) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	e := Estimate{Value: a.twistedSweep(g, gen, q, b).value}
	if g.Training() {
		s := a.printedSweep(g, gen, q, b)
		e.Loss, e.Others = op.Neg(s.value), a.proposalLoss(q, s)
	}
	return e
}

// Evaluate returns estimator (7.30) for each sequence under the model's generative
// parts and posterior, in nats, as the mean of n runs. It may exceed the log likelihood.
func (a Algorithm5) Evaluate(ctx context.Context, m *Model, data ssm.Dataset, n int, src *sampling.Stream) ([]float64, error) {
	if err := m.Check(); err != nil {
		return nil, err
	}
	s, err := NewSmoother(&Model{m.Generative, m.Posterior, printed{a}}, nn.Runtime{})
	if err != nil {
		return nil, err
	}
	return s.Bound(ctx, data, n, src)
}

// printed passes estimator (7.30) off as a bound, so that a smoother evaluates it.
type printed struct{ a Algorithm5 }

func (p printed) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	return Estimate{Value: p.a.printedSweep(g, gen, q, b).value}
}

// printedSweep gives each particle a row for each draw. The first draw goes on.
func (a Algorithm5) printedSweep(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) sweep {
	n, draws := particleCount(a.Particles), particleCount(cmp.Or(a.Draws, 2))
	copies := particleCount(n * draws)
	first := func(x *op.Node) *op.Node { return op.Squeeze(op.Slice(op.Reshape(x, -1, n, draws), -1, 0, 1), -1) }
	spread := func(x *op.Node) *op.Node { return op.Reshape(repeatRows(op.Broadcast(x, b.Rows, n), 1, draws), -1) }
	even := -math.Log(float64(n))
	_, y := roller{g: g, gen: gen, q: proposerOf(q), copies: copies, record: func(m move, carry, in op.Nodes) record {
		logTwist := a.Backward.logTwist(g, m.state, in)
		updates, before := op.Add(op.Sub(m.logLik, m.logRatio), logTwist), first(carry[0])
		after := op.LogSoftmax(op.Add(before, first(updates)), -1)
		terms := op.Sub(op.Mul(op.Exp(before), logMeanExp(op.Reshape(updates, b.Rows, n, draws))), op.Mul(op.Exp(after), first(logTwist)))
		ancestors, resampled := a.resample(g, after)
		return record{
			ancestors: repeatRows(op.Scale(ancestors, float64(draws)), 1, draws),
			carry:     op.Nodes{spread(op.Select(resampled, g.Full(even), after))},
			outputs:   op.Nodes{spread(terms), spread(after), a.proposalLogProb(m)},
		}
	}}.run(b, op.Nodes{g.Full(even, b.Rows*copies)}, a.backwardFilter().encode(g, b))

	particles := func(x *op.Node) *op.Node { return op.Reshape(first(x), b.Steps, b.Rows, n) }
	s := sweep{value: op.Sum(particles(y[0]), 0, 2), logWeights: particles(y[1])}
	if a.NASMC {
		s.kept = particles(y[2])
	}
	return s
}
