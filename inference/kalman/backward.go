package kalman

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/ssm"
)

// Likelihood is a function of the state: the density of some observations given
// it. It need not be integrable, and is zero off a plane if they have no noise.
type Likelihood struct {
	// Each row (h, y), with its weight r, is a factor N(y; h·z, r). Row j is
	// either empty or has its first entry in column j.
	rows     factor.Array
	constant evidence
}

// LogProb returns the logarithm of the likelihood at z. A noiseless constraint
// counts as one where z meets it. It panics unless z has State entries.
func (l *Likelihood) LogProb(z []float64) float64 {
	n, e := l.rows.Rows, l.constant
	for j, variance := range l.rows.Weight {
		row := l.rows.Row(j)
		miss := row[n] - floats.Dot(row[:n], z)
		switch {
		case row[j] == 0:
		case variance > 0:
			e.add(miss, variance)
		case math.Abs(miss) > agreement*(math.Abs(row[n])+absDot(row[:n], z)):
			return math.Inf(-1)
		}
	}
	return e.logLik()
}

func absDot(a, b []float64) float64 {
	sum := 0.0
	for j, v := range a {
		sum += math.Abs(v * b[j])
	}
	return sum
}

// Information returns W and w such that the log likelihood is w·z - zᵀWz/2 plus
// a constant. It returns [ssm.ErrCapability] if a noiseless constraint makes W infinite.
func (l *Likelihood) Information() (precision *mat.SymDense, shift []float64, err error) {
	n := l.rows.Rows
	precision, shift = mat.NewSymDense(n, nil), make([]float64, n)
	for j, variance := range l.rows.Weight {
		row := l.rows.Row(j)
		if row[j] == 0 {
			continue
		}
		if variance == 0 {
			return nil, nil, fmt.Errorf("%w: a finite precision, because the observations fix part of the state", ssm.ErrCapability)
		}
		precision.SymRankOne(precision, 1/variance, mat.NewVecDense(n, row[:n]))
		floats.AddScaled(shift, row[n]/variance, row[:n])
	}
	return precision, shift, nil
}

// multiply takes in one more factor by Givens rotations, which in this form also
// serve a variance of zero. It uses up row, whose last entry has terms of size slack.
func (l *Likelihood) multiply(row []float64, variance, slack float64) error {
	n := l.rows.Rows
	for j := range n {
		if row[j] == 0 {
			continue
		}
		pivot, held := l.rows.Row(j), &l.rows.Weight[j]
		if pivot[j] == 0 {
			copy(pivot, row)
			*held = variance
			return nil
		}
		// The more informative row is the pivot, which keeps the multiple small.
		if math.Abs(row[j])*math.Sqrt(*held) > math.Abs(pivot[j])*math.Sqrt(variance) {
			for k := j; k <= n; k++ {
				pivot[k], row[k] = row[k], pivot[k]
			}
			*held, variance = variance, *held
		}
		multiple := row[j] / pivot[j]
		total, gain := variance+multiple**held*multiple, 0.0
		if total > 0 {
			gain = multiple * *held / total
			*held *= variance / total
		}
		slack += math.Abs(multiple*pivot[n]) + math.Abs(row[n])
		for k := j + 1; k <= n; k++ {
			if rest := row[k] - multiple*pivot[k]; total == 0 {
				row[k] = factor.Snap(rest, math.Abs(row[k]))
			} else {
				row[k] = rest
			}
			pivot[k] += gain * row[k]
		}
		row[j], variance = 0, total
	}
	if variance > 0 {
		l.constant.add(row[n], variance)
	} else if math.Abs(row[n]) > agreement*slack {
		return ErrImpossible
	}
	return nil
}

// Backward is the result of the backward filter on T steps.
type Backward struct {
	// Likelihoods[t] is p(x[t+1..T-1] | z[t]), so the last is the constant one.
	Likelihoods []Likelihood
	// Transitions[t], for t below T-1, is the posterior forward transition
	// p(z[t+1] | z[t], x[t+1..T-1]). The step's control is part of its offset.
	Transitions []ssm.Affine
}

// RunBackward runs the backward filter over seq, in time linear in its length.
// It does not read the initial distribution or the first observation.
func RunBackward(model *ssm.LinearGaussian, seq ssm.Sequence) (*Backward, error) {
	f, err := NewFilter(model, Settings{})
	if err != nil {
		return nil, err
	}
	if err := seq.Check(f.dims); err != nil {
		return nil, err
	}
	n, steps := f.dims.State, seq.Len()
	b := &Backward{make([]Likelihood, steps), make([]ssm.Affine, steps-1)}
	b.Likelihoods[steps-1].rows.Reset(n, n+1)
	r := retracer{filter: f}
	for t := steps - 2; t >= 0; t-- {
		if err := r.step(&b.Likelihoods[t], &b.Likelihoods[t+1], seq, t); err != nil {
			return nil, atStep(t+1, err)
		}
		b.Transitions[t] = r.transition()
	}
	return b, nil
}

// retracer conditions one transition on the future. It is a Kalman update whose
// mean is an affine function of the earlier state z, so that its innovations are
// new observations of z.
type retracer struct {
	filter     *Filter
	spread     factor.Array // the triangle of z[t+1] given z[t] = z
	mean       factor.Array // its mean is mean·(z, -1)
	into       *Likelihood
	h, reduced []float64
}

func (r *retracer) step(dst, later *Likelihood, seq ssm.Sequence, t int) error {
	f := r.filter
	n, transition, emission := f.dims.State, f.linearTransition, f.linearEmission
	leaving, arriving := seq.Step(t), f.emissionStep(seq, t+1)
	if err := transition.load(&leaving); err != nil {
		return err
	}
	r.spread.Set(&transition.noise.Array)
	r.mean.Resize(n, n+1)
	for i := range n {
		copy(r.mean.Row(i), transition.affine.State.RawRowView(i))
		r.mean.Row(i)[n] = -transition.shift[i]
	}
	r.into, dst.constant = dst, later.constant
	dst.rows.Reset(n, n+1)

	x := seq.X.RawRowView(t + 1)
	if count := len(observedIn(nil, x)); count > 0 {
		if err := emission.load(&arriving); err != nil {
			return err
		}
		s := emission.sense(x, count)
		s.noise.Decorrelate(s.y)
		emission.allow(s, x, make([]float64, n))
		for i, y := range s.y {
			if err := r.observe(s.rows.Row(i), y, s.rows.Weight[i], s.sizeOf(s.slack, i)); err != nil {
				return err
			}
		}
	}
	for j, variance := range later.rows.Weight {
		if row := later.rows.Row(j); row[j] != 0 {
			if err := r.observe(row[:n], row[n], variance, math.Abs(row[n])); err != nil {
				return err
			}
		}
	}
	if !factor.Finite(dst.rows.Data) || !factor.Finite(dst.rows.Weight) || !factor.Finite(r.mean.Data) || math.IsNaN(dst.constant.logLik()) {
		return errNotFinite
	}
	return nil
}

// observe takes in y = h·z[t+1] + N(0, noise).
func (r *retracer) observe(h []float64, y, noise, slack float64) error {
	n := len(h)
	r.h, r.reduced = factor.Zeros(r.h, factor.Pad(n)), factor.Zeros(r.reduced, r.mean.Stride)
	copy(r.h, h)
	covariance, variance := r.filter.work.Condition(&r.spread, r.h, noise)
	// The innovation is -reduced·(z, -1).
	factor.Combine(r.reduced, h, &r.mean)
	reduced := r.reduced[:n+1]
	reduced[n] += y
	if variance > 0 {
		for i := range n {
			floats.AddScaled(r.mean.Row(i), -covariance[i]/variance, reduced)
		}
		return r.into.multiply(reduced, variance, slack)
	}
	for j := range reduced {
		scale := 0.0
		for i, v := range h {
			scale += math.Abs(v * r.mean.Row(i)[j])
		}
		if reduced[j] = factor.Snap(reduced[j], scale); j == n {
			slack += scale
		}
	}
	return r.into.multiply(reduced, 0, slack)
}

func (r *retracer) transition() ssm.Affine {
	n := r.mean.Rows
	a := ssm.Affine{State: mat.NewDense(n, n, nil), Offset: make([]float64, n), Cov: covarianceOf(&r.spread)}
	for i := range n {
		a.State.SetRow(i, r.mean.Row(i)[:n])
		a.Offset[i] = -r.mean.Row(i)[n]
	}
	return a
}
