package particle

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
)

// Paths is a sample of trajectories of equal weight.
type Paths struct {
	steps []cloud
	equal []float64
}

// checkPaths refuses a sample that is empty or too large to hold.
func checkPaths(count, steps, cols int) error {
	if count < 1 || steps < 1 || steps > maxValues/cols/count {
		return fmt.Errorf("%w: %d paths of %d steps of %d values; there must be 1 to %d values in all",
			ssm.ErrSettings, count, steps, cols, maxValues)
	}
	return nil
}

func (l layout) newPaths(steps, cols int) *Paths {
	p := &Paths{make([]cloud, steps), make([]float64, l.particles)}
	for t := range p.steps {
		p.steps[t] = l.newCloud(cols)
	}
	vec.Fill(p.equal, 1/float64(l.particles))
	return p
}

// Len returns the number of steps.
func (p *Paths) Len() int { return len(p.steps) }

// Count returns the number of trajectories.
func (p *Paths) Count() int { return len(p.equal) }

// At returns step t of all the trajectories, one a row. It shares p's memory.
func (p *Paths) At(t int) sampling.Weighted {
	return sampling.Weighted{Points: p.steps[t].all, Weights: p.equal}
}

// Path returns trajectory i, one row a step.
func (p *Paths) Path(i int) *mat.Dense {
	return p.byStep(func(w sampling.Weighted) []float64 { return w.Points.RawRowView(i) })
}

// Mean returns the means, one row a step.
func (p *Paths) Mean() *mat.Dense { return p.byStep(sampling.Weighted.Mean) }

// StdDev returns the standard deviations, one row a step.
func (p *Paths) StdDev() *mat.Dense { return p.byStep(sampling.Weighted.StdDev) }

// Covariance returns the covariance at step t.
func (p *Paths) Covariance(t int) *mat.SymDense { return p.At(t).Covariance() }

// Quantile returns the q-quantiles, one row a step. It panics unless 0 ≤ q ≤ 1.
func (p *Paths) Quantile(q float64) *mat.Dense {
	return p.byStep(func(w sampling.Weighted) []float64 { return w.Quantile(q) })
}

func (p *Paths) byStep(row func(sampling.Weighted) []float64) *mat.Dense {
	m := mat.NewDense(p.Len(), p.steps[0].all.RawMatrix().Cols, nil)
	for t := range p.steps {
		m.SetRow(t, row(p.At(t)))
	}
	return m
}

// pick fills dst with indices, in random order, that stand for weights.
func pick(dst []int, weights []float64, src *sampling.Stream) error {
	err := sampling.Systematic.Resample(dst, weights, src)
	src.Shuffle(dst)
	return err
}
