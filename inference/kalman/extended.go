package kalman

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/ssm"
)

// extendedPart linearises a part at the belief's mean.
type extendedPart struct {
	*nonlinearPart
	centre, stencil population
	derivatives     *mat.Dense
	slopes          factor.Array // derivatives, transposed
	deviations      []float64
	trials          []trial // one for each of the slopes
}

func newExtendedPart(p *nonlinearPart) *extendedPart {
	return &extendedPart{
		nonlinearPart: p,
		centre:        p.newPopulation(1, !p.constant),
		stencil:       p.newPopulation(2*p.in, false),
		derivatives:   mat.NewDense(p.out, p.in, nil),
		deviations:    make([]float64, p.in),
		trials:        make([]trial, p.in*p.out),
	}
}

func (p *extendedPart) image(work *factor.Work, g *factor.Gaussian, step *ssm.Step) (*factor.Image, error) {
	copy(p.centre.points, g.Mean)
	if err := p.evaluate(&p.centre, *step); err != nil {
		return nil, err
	}
	if !p.constant {
		if err := p.setNoise(p.centre.cov.RawRowView(0)); err != nil {
			return nil, err
		}
	}
	if err := p.linearise(g, step); err != nil {
		return nil, err
	}
	work.Project(&p.result, g, &p.slopes, nil)
	copy(p.result.Mean, p.centre.values)
	return p.checked()
}

func (p *extendedPart) linearise(g *factor.Gaussian, step *ssm.Step) error {
	if p.jacobian != nil {
		if err := p.jacobian(p.derivatives, p.centre.points, *step); !errors.Is(err, ssm.ErrCapability) {
			p.slopes.SetTranspose(p.derivatives.RawMatrix())
			return err
		}
	}
	return p.difference(g, step)
}

// A belief may be far wider than the scale on which a function bends. So the
// steps of a difference shrink by a ratio, a limited number of times, until two
// in a row give the same slope to a relative accuracy.
const (
	stepRatio     = 8
	mostShrinks   = 12
	slopeAccuracy = 1e-8
)

// trial is the search for one derivative.
type trial struct {
	last    float64 // the slope over the latest step
	doubt   float64 // how far the best one is from that of the step after it
	settled bool
}

// difference sets the slopes by central differences. The first steps are a
// fraction of the belief's deviations, so they have the states' units. The
// fraction balances truncation against the round-off of the largest mean.
func (p *extendedPart) difference(g *factor.Gaussian, step *ssm.Step) error {
	g.Deviations(p.deviations)
	level := 1.0
	for j, d := range p.deviations {
		if d > factor.Cancelled*math.Abs(g.Mean[j]) {
			level = max(level, math.Abs(g.Mean[j])/d)
		}
	}
	p.slopes.Reset(p.in, p.out)
	fraction := math.Cbrt(factor.Epsilon * level)
	for shrinks, settled := 0, false; !settled && shrinks <= mostShrinks; shrinks++ {
		for j, d := range p.deviations {
			h, plus, minus := max(fraction*d, 0x1p-36*math.Abs(g.Mean[j])), p.stencil.members[2*j].z, p.stencil.members[2*j+1].z
			copy(plus, p.centre.points)
			copy(minus, p.centre.points)
			plus[j] += h
			minus[j] -= h
		}
		if err := p.evaluate(&p.stencil, *step); err != nil {
			return err
		}
		settled, fraction = true, fraction/stepRatio
		for j := range p.in {
			settled = p.refine(j, shrinks == 0) && settled
		}
	}
	return nil
}

// refine takes the stencil's differences along state j, and reports whether all
// the slopes along it are settled.
func (p *extendedPart) refine(j int, first bool) bool {
	plus, minus := p.stencil.members[2*j], p.stencil.members[2*j+1]
	// A state that is exactly zero cannot vary, so its slope does not matter.
	width := plus.z[j] - minus.z[j]
	if width == 0 {
		return true
	}
	subtract(plus.mean, plus.mean, p.centre.values, p.wrap)
	subtract(minus.mean, minus.mean, p.centre.values, p.wrap)
	best, settled := p.slopes.Row(j), true
	for i, centre := range p.centre.values {
		t, up, down := &p.trials[j*p.out+i], plus.mean[i], minus.mean[i]
		slope, roundOff := (up-down)/width, 8*factor.Epsilon*math.Abs(centre)/width
		switch change := math.Abs(slope - t.last); {
		case first:
			best[i], *t = slope, trial{doubt: math.Inf(1)}
		case t.settled:
		case up == 0 && down == 0:
			t.settled = true // the function cannot see so small a step
		case math.Abs(up+down) > math.Abs(up-down)+roundOff*width:
			// The step spans a peak, and says nothing of its slope.
		case change+roundOff < t.doubt:
			best[i], t.doubt, t.settled = t.last, change+roundOff, change <= roundOff+slopeAccuracy*math.Abs(slope)
		default:
			t.settled = roundOff >= t.doubt
		}
		t.last, settled = slope, settled && t.settled
	}
	return settled
}
