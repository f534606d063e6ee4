package kalman

import (
	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/ssm"
)

// A sequence with at least these states and steps is smoothed on two cores.
const (
	sharedStates = 8
	sharedSteps  = 128
)

// Smooth returns p(z[t] | all of seq) for every step. For the extended and the
// unscented method it is the Rauch-Tung-Striebel smoother over the filter's own
// approximations. The result does not depend on the number of workers.
func Smooth(model ssm.GaussianModel, seq ssm.Sequence, s Settings) (*Estimate, error) {
	p, err := newPosterior(model, s)
	if err != nil {
		return nil, err
	}
	if p.filter.linearTransition == nil || p.filter.dims.State < sharedStates || seq.Len() < sharedSteps || parallel.Workers(s.Workers, 2) < 2 {
		return p.smooth(seq)
	}
	c := chains.Get().(*chain)
	defer chains.Put(c)
	if err := p.linkShared(seq, c); err != nil {
		return nil, err
	}
	return p.smoothShared()
}

// smooth returns the smoothed marginals of seq, and keeps nothing.
func (p *Posterior) smooth(seq ssm.Sequence) (*Estimate, error) {
	c := chains.Get().(*chain)
	defer chains.Put(c)
	if err := p.link(seq, c); err != nil {
		return nil, err
	}
	return p.Smoothed()
}

// linkShared is link on two cores. A plain filter does under half the work of a
// joint one and has the same beliefs, bit for bit, so the second core runs ahead
// with it and links the end of the sequence.
func (p *Posterior) linkShared(seq ssm.Sequence, c *chain) error {
	first := p.filter
	if err := first.checkShape(seq); err != nil {
		return err
	}
	p.links = c.resize(seq.Len(), first)
	split := seq.Len() * 16 / 25
	return parallel.For(2, 2, func(_, half int) error {
		if half == 0 {
			return first.advance(seq, 0, split, func(t int) { p.links[t].set(first) })
		}
		plain, err := NewFilter(first.model, first.settings)
		if err != nil {
			return err
		}
		if err := plain.advance(seq, 0, split, nil); err != nil {
			return err
		}
		second, err := newFilter(first.model, first.settings, true)
		if err != nil {
			return err
		}
		second.progress, second.reach = plain.progress, plain.reach
		second.now().Place(0, 0, &plain.now().Array)
		copy(second.now().Mean, plain.now().Mean)
		err = second.advance(seq, split, seq.Len(), func(t int) { p.links[t].set(second) })
		p.logLik = second.LogLik()
		return err
	})
}

// smoothShared is Smoothed on two cores, and uses up the links. One core
// overwrites what a link says of e′ with the smoothed distribution of e, and the
// other finds the moments of z from that.
func (p *Posterior) smoothShared() (e *Estimate, err error) {
	const batch = 32
	reached := make(chan int, len(p.links)/batch+1)
	err = parallel.For(2, 2, func(_, job int) error {
		var r rewinder
		if job == 0 {
			defer close(reached)
			return r.rewind(p.links, func(t int) error {
				l := &p.links[t]
				l.residual.Set(&r.white.Array)
				if copy(l.gain().Mean, r.white.Mean); t%batch == 0 {
					reached <- t
				}
				return nil
			})
		}
		e = p.newEstimate(p.filter.dims.State)
		for from := range reached {
			for t := from; t < min(from+batch, len(p.links)); t++ {
				l := &p.links[t]
				r.white = factor.Gaussian{Mean: l.gain().Mean, Array: l.residual}
				e.set(t, r.state(l), &r.work)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}
