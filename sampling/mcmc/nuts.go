package mcmc

import (
	"cmp"
	"math"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
)

// NUTS is the No-U-Turn sampler (Hoffman and Gelman 2014): Hamiltonian Monte Carlo
// that doubles a trajectory until it turns back, and draws from all its points in
// proportion to their density (Betancourt 2017). It needs a [Differentiable] target,
// and aims for an acceptance of 0.8.
type NUTS struct {
	// MaxDepth limits the doublings of a trajectory. The default is 10, for 1023
	// leapfrog steps, and the most is 30.
	MaxDepth int
	Tuning   Tuning
}

// NewKernel implements [Method].
func (m NUTS) NewKernel(target Target, dim, warmup int) (Kernel, error) {
	if m.MaxDepth < 0 || m.MaxDepth > 30 {
		return nil, argumentError("MaxDepth is %d, want at most 30", m.MaxDepth)
	}
	h := habits{stepSize: math.Pow(float64(dim), -0.25), acceptance: 0.8, memory: 1, damping: 0.05}
	d, err := newDynamics(target, m.Tuning, h, dim, warmup)
	if err != nil {
		return nil, err
	}
	k := &nuts{
		dynamics: d, ends: [2]particle{newParticle(dim), newParticle(dim)},
		whole: newSpan(dim), extension: newSpan(dim), candidate: newPoint(dim), scratch: make([]float64, dim),
	}
	for range cmp.Or(m.MaxDepth, 10) {
		k.halves = append(k.halves, newSpan(dim))
	}
	return k, nil
}

// span is what the U-turn test needs of a stretch of trajectory: the momenta at its
// ends, in the order of building, and the sum of all.
type span struct{ first, last, sum []float64 }

func newSpan(dim int) span {
	return span{make([]float64, dim), make([]float64, dim), make([]float64, dim)}
}

// begin makes s a span of one point.
func (s *span) begin(momentum []float64) {
	copy(s.first, momentum)
	copy(s.last, momentum)
	copy(s.sum, momentum)
}

type nuts struct {
	dynamics
	// ends holds the trajectory's ends, backwards and forwards in time.
	ends             [2]particle
	whole, extension span
	// halves has room for the second half of a subtree at each depth.
	halves  []span
	scratch []float64

	// These describe the step in progress. The candidate is drawn from the extension
	// as it grows, and logWeight is the extension's total of exp(initial - energy).
	initial   float64
	candidate point
	logWeight float64
	move      Move
}

func (k *nuts) Step(dst []float64, src *sampling.Stream) (Move, error) {
	k.move, k.initial = Move{}, k.launch(&k.ends[0], src)
	k.ends[1].set(&k.current)
	copy(k.ends[1].momentum, k.ends[0].momentum)
	k.whole.begin(k.ends[0].momentum)
	logWeight, facing, open := 0.0, 0, true
	for depth := 0; open && depth < len(k.halves); depth++ {
		side := int(src.Uint64() & 1)
		if side != facing {
			k.whole.first, k.whole.last, facing = k.whole.last, k.whole.first, side
		}
		k.logWeight = math.Inf(-1)
		var err error
		if open, err = k.grow(&k.extension, &k.ends[side], depth, float64(2*side-1)*k.tuner.stepSize, src); err != nil {
			return Move{}, err
		}
		if !open {
			break
		}
		// Favouring the new half over the old moves the chain further, and is still reversible.
		if accepted, _ := accept(k.logWeight-logWeight, src); accepted {
			k.current, k.candidate = k.candidate, k.current
		}
		logWeight = logAdd(logWeight, k.logWeight)
		open = k.join(&k.whole, &k.extension, depth > 0)
	}
	k.move.Truncated = open
	k.move.Acceptance /= float64(k.move.Evaluations)
	return k.finish(dst, k.move, k.move.Acceptance)
}

// grow takes 2^depth leapfrog steps from the end, and describes them in s. It reports
// whether they can be used: none diverged, and no subtree turned back.
func (k *nuts) grow(s *span, end *particle, depth int, step float64, src *sampling.Stream) (ok bool, err error) {
	if depth > 0 {
		second := &k.halves[depth]
		if ok, err = k.grow(s, end, depth-1, step, src); ok {
			ok, err = k.grow(second, end, depth-1, step, src)
		}
		return ok && k.join(s, second, depth > 1), err
	}
	energy, err := k.leapfrog(end, step)
	k.move.Evaluations++
	logWeight := k.initial - energy
	if k.move.Divergent = logWeight < -divergenceLimit; err != nil || k.move.Divergent {
		return false, err
	}
	k.move.Acceptance += math.Exp(min(logWeight, 0))
	k.logWeight = logAdd(k.logWeight, logWeight)
	if accepted, _ := accept(logWeight-k.logWeight, src); accepted {
		k.candidate.set(&end.point)
	}
	s.begin(end.momentum)
	return true, nil
}

// join appends b to a, and reports whether the result has not turned back. For spans
// of several points it also tests each with the nearest point of the other, which
// catches a turn that falls on the seam.
func (k *nuts) join(a, b *span, several bool) bool {
	if several {
		if vec.Add(k.scratch, a.sum, b.first); !onward(k.scratch, a.first, b.first) {
			return false
		}
		if vec.Add(k.scratch, b.sum, a.last); !onward(k.scratch, a.last, b.last) {
			return false
		}
	}
	vec.AddScaled(a.sum, 1, b.sum)
	a.last, b.last = b.last, a.last
	return onward(a.sum, a.first, a.last)
}

// onward reports whether both ends of a span still move along it.
func onward(sum, first, last []float64) bool {
	return vec.Dot(sum, first) > 0 && vec.Dot(sum, last) > 0
}

// logAdd returns ln(exp(a) + exp(b)), of which at most one is zero.
func logAdd(a, b float64) float64 { return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b))) }
