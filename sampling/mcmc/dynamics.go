package mcmc

import (
	"cmp"
	"fmt"
	"math"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
)

// divergenceLimit is the gain in energy past which a trajectory has broken down.
const divergenceLimit = 1000

// point is a position with the log density and its gradient there.
type point struct {
	x, grad []float64
	logProb float64
}

func newPoint(dim int) point { return point{x: make([]float64, dim), grad: make([]float64, dim)} }

func (p *point) set(to *point) {
	copy(p.x, to.x)
	copy(p.grad, to.grad)
	p.logProb = to.logProb
}

// start evaluates the target at x, which must be a point that a chain can be at.
func (p *point) start(target Differentiable, x []float64) (err error) {
	if err := checkLength(x, len(p.x)); err != nil {
		return err
	}
	copy(p.x, x)
	p.logProb, err = target.LogProbGrad(p.grad, p.x)
	if err := cmp.Or(err, checkStart(p.logProb, x)); err != nil {
		return err
	}
	if !finite(vec.Sum(p.grad)) {
		return p.gradientError()
	}
	return nil
}

func (p *point) gradientError() error {
	return fmt.Errorf("%w: its gradient is %s at %s", ErrDensity, brief(p.grad), brief(p.x))
}

// particle is a point with a momentum.
type particle struct {
	point
	momentum []float64
}

func newParticle(dim int) particle { return particle{newPoint(dim), make([]float64, dim)} }

// dynamics simulates the Hamiltonian -ln p(x) + |momentum|²/2, for MALA, HMC and
// NUTS. Momenta and gradients are in the whitened coordinates of the tuner's scaling.
type dynamics struct {
	target   Differentiable
	tuner    *tuner
	current  point
	velocity []float64
}

func differentiable(target Target) (Differentiable, error) {
	smooth, ok := target.(Differentiable)
	if !ok {
		return nil, fmt.Errorf("%w: %T has no LogProbGrad method; give it one, or use RandomWalk", ErrNoGradient, target)
	}
	return smooth, nil
}

func newDynamics(target Target, t Tuning, h habits, dim, warmup int) (d dynamics, err error) {
	if d.target, err = differentiable(target); err != nil {
		return d, err
	}
	if d.tuner, err = t.newTuner(h, dim, warmup); err != nil {
		return d, err
	}
	d.current, d.velocity = newPoint(dim), make([]float64, dim)
	return d, nil
}

func (d *dynamics) Reset(x []float64) error {
	if err := d.current.start(d.target, x); err != nil {
		return err
	}
	d.tuner.scaling.whitenGradient(d.current.grad)
	return nil
}

// launch puts p at the current point with a fresh momentum, and returns its energy.
func (d *dynamics) launch(p *particle, src *sampling.Stream) float64 {
	p.set(&d.current)
	src.Normal(p.momentum)
	return vec.Dot(p.momentum, p.momentum)/2 - p.logProb
}

// leapfrog moves p by one step, and returns its energy: +Inf if there is none.
func (d *dynamics) leapfrog(p *particle, step float64) (energy float64, err error) {
	vec.AddScaled(p.momentum, step/2, p.grad)
	d.tuner.scaling.colour(d.velocity, p.momentum)
	vec.AddScaled(p.x, step, d.velocity)
	if p.logProb, err = d.target.LogProbGrad(p.grad, p.x); err != nil || math.IsInf(p.logProb, -1) {
		return math.Inf(1), err
	}
	d.tuner.scaling.whitenGradient(p.grad)
	vec.AddScaled(p.momentum, step/2, p.grad)
	if energy = vec.Dot(p.momentum, p.momentum)/2 - p.logProb; finite(energy) {
		return energy, nil
	}
	return math.Inf(1), d.blame(p)
}

// blame returns an error if the target is at fault for p's lack of an energy. It is
// not if the step was a wild one, as those of warm-up can be, and overflowed it.
func (d *dynamics) blame(p *particle) error {
	d.tuner.scaling.whiten(d.velocity)
	if d.tuner.warmingUp() || !(vec.Dot(d.velocity, d.velocity)/2 < divergenceLimit+float64(len(p.x))) {
		return nil
	}
	if err := checkDensity(p.logProb, p.x); err != nil || !math.IsNaN(vec.Dot(p.grad, p.grad)) {
		return err
	}
	return p.gradientError()
}

// finish completes a move to the current point, and adapts to the given acceptance.
func (d *dynamics) finish(dst []float64, move Move, acceptance float64) (Move, error) {
	copy(dst, d.current.x)
	move.LogProb, move.StepSize = d.current.logProb, d.tuner.stepSize
	if d.tuner.learn(d.current.x, acceptance) {
		move.Evaluations++
		return move, d.Reset(d.current.x)
	}
	return move, nil
}
