package inference

import (
	"cmp"
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[IWAE]("inference.IWAE")
	nn.Register[FIVO]("inference.FIVO")
}

const (
	defaultParticles = 8
	// maxParticles refuses a mistaken number before it exhausts memory.
	maxParticles = 1 << 16
)

func particleCount(n int) int {
	if n < 0 || n > maxParticles {
		panic(fmt.Errorf("%w: a bound takes 1 to %d particles, not %d", ssm.ErrSettings, maxParticles, n))
	}
	return cmp.Or(n, defaultParticles)
}

// IWAE is the importance-weighted bound (Burda, Grosse and Salakhutdinov 2016):
// the log of the mean weight p(x, z) / q(z | x) of several whole trajectories.
// It takes any posterior.
type IWAE struct {
	// Particles is the number of trajectories for each sequence. Zero means 8.
	Particles int
}

// Estimate implements [Bound].
func (w IWAE) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	n := particleCount(w.Particles)
	var z Trajectory
	if stepwise, ok := q.(Proposer); ok {
		z = rollCopies(g, gen, stepwise, b, n) // encodes each sequence once
	} else {
		z = q.Sample(g, gen, b.Repeat(n))
	}
	return Estimate{Value: logMeanExp(op.Reshape(op.Sum(op.Sub(z.LogLik, z.LogRatio), 0), b.Rows, n))}
}

// logMeanExp returns the log of the mean of eˣ along the last axis.
func logMeanExp(x *op.Node) *op.Node {
	return op.Affine(op.LogSumExp(x, -1), 1, -math.Log(float64(op.Dim(x, -1))))
}

// FIVO is the filtering variational objective (Maddison et al. 2017; thesis
// section 4.3.6): a particle filter's estimate of the log likelihood, with the
// posterior, which must be a [Proposer], as its proposal. As in the paper, no
// gradient passes through the choice of ancestors.
type FIVO struct {
	// Particles is the size of each sequence's population. Zero means 8.
	Particles int
	// Resampler is how a population is resampled.
	Resampler sampling.Resampler
	// Threshold is the share of the particles below which the effective sample
	// size sets off resampling. Zero means a half, and 1 whenever weights differ.
	Threshold float64
}

// Estimate implements [Bound].
func (f FIVO) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	return Estimate{Value: f.sweep(g, gen, q, b, sweepOptions{}).value}
}

// resample draws ancestors by log weights (B×P), as [op.Resample] does.
func (f FIVO) resample(g *nn.Graph, logWeights *op.Node) (ancestors, resampled *op.Node) {
	if !(f.Threshold >= 0 && f.Threshold <= 1) || f.Resampler < sampling.Systematic || f.Resampler > sampling.Categorical {
		panic(fmt.Errorf("%w: resampling by %v at a threshold of %v", ssm.ErrSettings, f.Resampler, f.Threshold))
	}
	return op.Resample(logWeights, g.Uniform(op.Dim(logWeights, 0)), f.Resampler, sampling.ESSBelow(cmp.Or(f.Threshold, 0.5)))
}

func proposerOf(q Posterior) Proposer {
	stepwise, ok := q.(Proposer)
	if !ok {
		panic(errNotStepwise(q))
	}
	return stepwise
}

func errNotStepwise(q Posterior) error {
	return fmt.Errorf("%w: particles need a posterior that goes step by step, which a %T does not", ssm.ErrCapability, q)
}

// sweepOptions extend a filter's sweep.
type sweepOptions struct {
	// twist, if not nil, returns ln b of a step's states from its part of inputs. It must be zero at a sequence's last step.
	twist  func(z *op.Node, in op.Nodes) *op.Node
	inputs op.Nodes
	// keep, if not nil, returns something to keep of each move.
	keep func(move) *op.Node
}

// sweep is the result of sequential Monte Carlo with P particles.
type sweep struct {
	value      *op.Node // B: the estimate of ln p(x)
	logWeights *op.Node // T×B×P, before resampling and not normalised
	kept       *op.Node // T×BP×…
}

// sweep runs the particles. Their weights grow from one resampling to the next,
// and the estimate is the sum of the log mean weights at those steps and at the end.
// The weights that are carried leave the present twist out.
func (f FIVO) sweep(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch, o sweepOptions) sweep {
	n := particleCount(f.Particles)
	populations := func(x *op.Node) *op.Node { return op.Reshape(x, b.Rows, n) }
	final, y := roller{g: g, gen: gen, q: proposerOf(q), copies: n, record: func(m move, carry, in op.Nodes) record {
		plain := op.Add(carry[0], op.Sub(m.logLik, m.logRatio))
		twisted, logTwist := plain, (*op.Node)(nil)
		if o.twist != nil {
			logTwist = o.twist(m.state, in)
			twisted = op.Add(plain, logTwist)
		}
		ancestors, resampled := f.resample(g, populations(twisted))
		resampled = op.Reshape(op.Broadcast(resampled, b.Rows, n), -1)
		restart := g.Full(0, b.Rows*n)
		if o.twist != nil {
			restart = op.Neg(inherit(logTwist, ancestors))
		}
		outputs := op.Nodes{twisted, resampled, nil}
		if o.keep != nil {
			outputs[2] = o.keep(m)
		}
		return record{ancestors, op.Nodes{op.Select(resampled, restart, plain)}, outputs}
	}}.run(b, op.Nodes{g.Full(0, b.Rows*n)}, o.inputs)

	logWeights := op.Reshape(y[0], b.Steps, b.Rows, n)
	closed := op.Reshape(op.Mask(y[1], y[0]), b.Steps, b.Rows, n)
	return sweep{op.Add(op.Sum(logMeanExp(closed), 0), logMeanExp(populations(final[0]))), logWeights, y[2]}
}
