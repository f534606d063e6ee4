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
}

func newExtendedPart(p *nonlinearPart) *extendedPart {
	return &extendedPart{
		nonlinearPart: p,
		centre:        p.newPopulation(1, !p.constant),
		stencil:       p.newPopulation(2*p.in, false),
		derivatives:   mat.NewDense(p.out, p.in, nil),
		deviations:    make([]float64, p.in),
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

// difference sets the slopes by central differences. The steps are a fraction
// of the belief's deviations, so they have the states' units. The fraction
// balances truncation against the round-off of the largest mean.
func (p *extendedPart) difference(g *factor.Gaussian, step *ssm.Step) error {
	n, z := p.in, p.stencil.points
	g.Deviations(p.deviations)
	level := 1.0
	for j, d := range p.deviations {
		if d > factor.Cancelled*math.Abs(g.Mean[j]) {
			level = max(level, math.Abs(g.Mean[j])/d)
		}
	}
	fraction := math.Cbrt(factor.Epsilon * level)
	for j, d := range p.deviations {
		h := max(fraction*d, 0x1p-36*math.Abs(g.Mean[j]))
		copy(z[2*j*n:], p.centre.points)
		copy(z[(2*j+1)*n:], p.centre.points)
		z[2*j*n+j] += h
		z[(2*j+1)*n+j] -= h
	}
	if err := p.evaluate(&p.stencil, *step); err != nil {
		return err
	}
	p.slopes.Reset(n, p.out)
	for j := range n {
		// A state that is exactly zero cannot vary, so its slope does not matter.
		if width := z[2*j*n+j] - z[(2*j+1)*n+j]; width > 0 {
			row := p.slopes.Row(j)
			subtract(row, p.stencil.mean.RawRowView(2*j), p.stencil.mean.RawRowView(2*j+1), p.wrap)
			for i := range row {
				row[i] /= width
			}
		}
	}
	return nil
}
