package kalman

import (
	"sync"

	"github.com/latent/latent/internal/factor"
)

// link is what a joint filter knows after a step. With e the sources of its
// belief and e′ those of the step before,
//
//	(z, e′) = belief.Mean + e·belief + (0, a draw from residual).
//
// A smoother puts in the smoothed distribution of e, and reads off those of z
// and e′. That replays the filter's rotations, and inverts nothing.
type link struct {
	belief   factor.Gaussian
	residual factor.Array
}

func (l *link) set(f *Filter) {
	l.belief.Set(f.now())
	l.residual.Set(&f.residual)
}

// earlier returns the columns of e′ in a, which is shaped like a link's belief.
func earlier(a *factor.Array) factor.Array {
	return a.Block(0, factor.Pad(a.Rows), a.Rows, a.Rows)
}

// chain is the links of a sequence, in one block of memory.
type chain struct {
	links  []link
	memory []float64
}

// chains holds the memory of the smoothers that do not keep their links.
var chains = sync.Pool{New: func() any { return new(chain) }}

// resize makes room for the given steps, states and rows of each residual.
func (c *chain) resize(steps, n, rows int) {
	width := factor.Pad(n)
	size := (n+1)*2*width + n + rows*(width+1)
	if cap(c.links) < steps {
		c.links = make([]link, steps)
	}
	if cap(c.memory) < steps*size {
		c.memory = make([]float64, steps*size)
	}
	c.links = c.links[:steps]
	free := c.memory[:steps*size]
	take := func(n int) []float64 {
		part := free[:0:n]
		free = free[n:]
		return part
	}
	for t := range c.links {
		c.links[t] = link{
			factor.Gaussian{Mean: take(2 * width), Array: factor.Array{Data: take(n * 2 * width), Weight: take(n)}},
			factor.Array{Data: take(rows * width), Weight: take(rows)},
		}
	}
}

// rewinder carries the smoothed distribution backwards along links.
type rewinder struct {
	white    factor.Gaussian // of the sources of the present link
	smoothed factor.Gaussian // of its variables
	sources  factor.Array
	work     factor.Work
}

// begin starts at the last link, where the smoother knows what the filter does.
func (r *rewinder) begin(last *link) {
	r.white.SetSources(&last.belief.Array)
	r.smoothed.Set(&last.belief)
}

// gather sets r.sources to those of e′, given the smoothed distribution at l.
func (r *rewinder) gather(l *link) {
	n := l.belief.Rows
	r.sources.Resize(n+l.residual.Rows, n)
	carried := earlier(&r.smoothed.Array)
	r.sources.Place(0, 0, &carried)
	r.sources.Place(n, 0, &l.residual)
}

// retreat uses up the gathered sources, and moves to the link before.
func (r *rewinder) retreat(before *link) error {
	n := before.belief.Rows
	r.white.Reset(n, n)
	copy(r.white.Mean, r.smoothed.Mean[factor.Pad(n):])
	if !r.work.Absorb(&r.white.Array, &r.sources) {
		return errIndefinite
	}
	factor.Unwhiten(&r.smoothed, &r.white, &before.belief)
	if !r.smoothed.Finite() {
		return errNotFinite
	}
	return nil
}

// rewind calls visit from the last link to the first, with r.smoothed at that
// link and, except at the first, with r.sources gathered.
func (r *rewinder) rewind(links []link, visit func(t int) error) error {
	t := len(links) - 1
	r.begin(&links[t])
	for ; t > 0; t-- {
		r.gather(&links[t])
		if err := visit(t); err != nil {
			return atStep(t, err)
		}
		if err := r.retreat(&links[t-1]); err != nil {
			return atStep(t-1, err)
		}
	}
	return atStep(0, visit(0))
}
