package mcmc

import (
	"cmp"
	"math"

	"github.com/latent/latent/sampling"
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
		dynamics: d, ends: [2]particle{{point: newPoint(dim)}, {point: newPoint(dim)}},
		whole: newSpan(dim), extension: newSpan(dim), candidate: newPoint(dim),
	}
	for range cmp.Or(m.MaxDepth, 10) {
		k.halves = append(k.halves, newSpan(dim))
	}
	return k, nil
}

type nuts struct {
	dynamics
	// ends holds the trajectory's ends, backwards and forwards in time. Their momenta
	// lie in the edges of the spans, so that none is ever copied.
	ends             [2]particle
	whole, extension span
	// halves has room for the second half of a subtree at each depth.
	halves []span

	// These describe the step in progress. The candidate is drawn from the extension
	// as it grows.
	initial   float64
	candidate point
	weights   weights
	move      Move
}

func (k *nuts) Step(dst []float64, src *sampling.Stream) (Move, error) {
	k.ends[0].momentum, k.ends[1].momentum = k.whole.first.momentum, k.whole.first.momentum
	k.move, k.initial = Move{}, k.launch(&k.ends[0], src)
	k.ends[1].set(&k.current)
	k.whole.begin(k.ends[0].norm)
	k.weights = weights{whole: 1}
	facing, open := -1, true
	for depth := 0; open && depth < len(k.halves); depth++ {
		side := int(src.Uint64() & 1)
		if side != facing && depth > 0 {
			k.whole.first, k.whole.last = k.whole.last, k.whole.first
		}
		if side != facing {
			k.stride.set(float64(2*side-1) * k.tuner.stepSize)
		}
		facing, k.weights.extension = side, 0
		var err error
		if open, err = k.grow(&k.extension, &k.ends[side], depth, src); err != nil {
			return Move{}, err
		}
		if !open {
			break
		}
		// Favouring the new half over the old moves the chain further, and is still reversible.
		if src.Float64()*k.weights.whole < k.weights.extension {
			k.current, k.candidate = k.candidate, k.current
		}
		k.weights.whole += k.weights.extension
		open = k.whole.join(&k.extension)
	}
	k.move.Truncated = open
	k.move.Acceptance /= float64(k.move.Evaluations)
	return k.finish(dst, k.move, k.move.Acceptance), nil
}

// grow takes 2^depth leapfrog steps from the end, and describes them in s. It reports
// whether they can be used: none diverged, and no subtree turned back.
func (k *nuts) grow(s *span, end *particle, depth int, src *sampling.Stream) (ok bool, err error) {
	if depth > 0 {
		second := &k.halves[depth]
		if ok, err = k.grow(s, end, depth-1, src); ok {
			ok, err = k.grow(second, end, depth-1, src)
		}
		return ok && s.join(second), err
	}
	energy, err := k.leapfrog(end, s.first.momentum)
	k.move.Evaluations++
	logWeight := k.initial - energy
	if k.move.Divergent = logWeight < -divergenceLimit; err != nil || k.move.Divergent {
		return false, err
	}
	k.move.Acceptance += math.Exp(min(logWeight, 0))
	if weight := k.weights.add(logWeight); src.Float64()*k.weights.extension < weight {
		k.candidate.set(&end.point)
	}
	s.begin(end.norm)
	return true, nil
}

// weights holds the totals of exp(initial - energy) over a trajectory and over its
// extension, in units of exp(peak), the greatest so far, so that they cannot overflow.
type weights struct{ whole, extension, peak float64 }

// add adds a point to the extension, and returns its weight.
func (w *weights) add(logWeight float64) float64 {
	if logWeight > w.peak {
		shrink := math.Exp(w.peak - logWeight)
		*w = weights{shrink * w.whole, shrink*w.extension + 1, logWeight}
		return 1
	}
	weight := math.Exp(logWeight - w.peak)
	w.extension += weight
	return weight
}
