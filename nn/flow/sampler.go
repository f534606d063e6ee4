package flow

import (
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Target gives the log density (…), up to a constant, of each vector of z (…×N) on its own.
type Target func(z *op.Node) *op.Node

// Sampler is a learned Markov chain that takes the place of a posterior.
type Sampler interface {
	// Draw runs the chain from a draw of start, which must be a [dist.Gaussian].
	// logQ (…) stands in for the log density of z: the mean of exp(target(z) - logQ)
	// is the target's normaliser. Both are reparametrised.
	Draw(g *nn.Graph, start dist.Distribution, target Target) (z, logQ *op.Node)
}

// whitened is a target in the coordinates in which a chain's start is the
// standard normal, so that one step size suits posteriors of any spread.
type whitened struct {
	start  dist.Distribution
	target Target
}

func (w whitened) colour(e *op.Node) *op.Node {
	if d, ok := w.start.(dist.Normal); ok {
		return op.MulAdd(d.Scale, e, d.Loc)
	}
	mean, lower := dist.Moments(w.start)
	return op.Add(mean, op.MatVec(lower, e))
}

// first returns the chain's first point, and its log density once coloured.
func (w whitened) first(g *nn.Graph) (e, logQ *op.Node) {
	e = g.Normal(w.start.Mean().Shape()...)
	return e, w.start.LogProb(w.colour(e), nil)
}

// maxForce keeps a chain from running away where the target is far steeper than
// its start. The bound holds for any force, so this costs no exactness.
const maxForce = 20

// force returns the target's gradient at e, softly capped.
func (w whitened) force(e *op.Node) *op.Node {
	gradient := op.Grad(op.Sum(w.target(w.colour(e))), e)[0]
	return op.Scale(op.Tanh(op.Scale(gradient, 1.0/maxForce)), maxForce)
}

// newStepSizes returns the logits of step sizes. A size stays below 1, the spread of the start.
func newStepSizes(start float64, steps, n int) *nn.Param {
	return nn.NewParam(nn.Constant(math.Log(start/(1-start))), steps, n)
}

func stepSize(g *nn.Graph, logits *nn.Param, step int) *op.Node {
	return op.Sigmoid(op.Squeeze(op.Slice(g.Param(logits), 0, step, step+1), 0))
}

// Langevin is a flow of steps of the Langevin diffusion, z + h∇ln π(z) + √(2h) noise,
// where π moves from the start to the target. The chain back takes the same
// kind of step (Thin et al. 2021). K steps cost K + 1 gradients of the target.
type Langevin struct {
	StepSizes *nn.Param // K×N logits of h
}

// NewLangevin returns a flow of the given number of steps for n entries.
func NewLangevin(n, steps int) *Langevin { return &Langevin{newStepSizes(0.1, steps, n)} }

// Draw implements [Sampler].
func (l *Langevin) Draw(g *nn.Graph, start dist.Distribution, target Target) (z, logQ *op.Node) {
	w, steps := whitened{start, target}, l.StepSizes.Shape()[0]
	e, logQ := w.first(g)
	force := w.force(e)
	for k := range steps {
		h, share := stepSize(g, l.StepSizes, k), g.Full(float64(k+1)/float64(steps+1))
		stepFrom := func(e, force *op.Node) dist.Normal {
			return dist.Normal{Loc: op.MulAdd(h, op.Lerp(op.Neg(e), force, share), e), Scale: op.Sqrt(op.Scale(h, 2))}
		}
		forward := stepFrom(e, force)
		next := forward.Sample(g)
		force = w.force(next)
		logQ = op.Add(logQ, op.Sub(forward.LogProb(next, nil), stepFrom(next, force).LogProb(e, nil)))
		e = next
	}
	return w.colour(e), logQ
}

// Hamiltonian is Hamiltonian variational inference (Salimans, Kingma and Welling
// 2015). Each transition draws a momentum and takes leapfrog steps, which keep
// volume, and then scores the last momentum under a learned distribution. There
// is no accept step. It costs one gradient of the target, and one more for each leapfrog step.
type Hamiltonian struct {
	Leapfrog  int
	StepSizes *nn.Param // transitions×N logits; a size for each entry does the work of a mass matrix
	// First and Last hold the distribution of each transition's first and last
	// momentum, given the position and the force there.
	First, Last []dist.Network
}

// NewHamiltonian returns a chain for n entries whose momenta start as standard normals.
func NewHamiltonian(n, transitions, leapfrog int) *Hamiltonian {
	h := &Hamiltonian{Leapfrog: leapfrog, StepSizes: newStepSizes(0.2, transitions, n)}
	momentum := func() dist.Network {
		head := dist.NormalHead{N: n, Scales: dist.Scales{Start: 1}}
		return dist.Network{Net: nn.Scaled{Layer: nn.NewLinear(nn.In{n, n}, head.Inputs()).Zero(), Factor: 1 / math.Sqrt(float64(n))}, Head: head}
	}
	for range transitions {
		h.First, h.Last = append(h.First, momentum()), append(h.Last, momentum())
	}
	return h
}

// Draw implements [Sampler].
func (h *Hamiltonian) Draw(g *nn.Graph, start dist.Distribution, target Target) (z, logQ *op.Node) {
	if h.Leapfrog < 1 || len(h.First) != len(h.Last) {
		panic(fmt.Errorf("%w: a Hamiltonian chain needs a leapfrog step, and two momenta for each transition", ssm.ErrSettings))
	}
	w := whitened{start, target}
	e, logQ := w.first(g)
	force := w.force(e)
	for k := range h.First {
		size, first := stepSize(g, h.StepSizes, k), h.First[k].Given(g, e, force)
		half, v := op.Scale(size, 0.5), first.Sample(g)
		logQ = op.Add(logQ, first.LogProb(v, nil))
		for range h.Leapfrog {
			v = op.MulAdd(half, force, v)
			e = op.MulAdd(size, v, e)
			force = w.force(e)
			v = op.MulAdd(half, force, v)
		}
		logQ = op.Sub(logQ, h.Last[k].Given(g, e, force).LogProb(v, nil))
	}
	return w.colour(e), logQ
}
