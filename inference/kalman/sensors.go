package kalman

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"

	"github.com/latent/latent/internal/factor"
)

// agreement is how closely, relative to the size of their terms, an observation
// must meet a prediction that has no variance.
const agreement = 0x1p-32

// evidence adds up the log likelihood of scalar observations. It multiplies
// their variances, and takes a logarithm only before that could overflow.
type evidence struct {
	squares, logDet float64
	det             float64 // zero stands for one
	count           int
}

func (e *evidence) add(miss, variance float64) {
	e.squares += miss * (miss / variance)
	e.count++
	e.scale(variance)
}

func (e *evidence) scale(by float64) {
	if det := e.det * by; det > 0x1p-500 && det < 0x1p500 {
		e.det = det
		return
	}
	e.fold(by)
}

func (e *evidence) fold(by float64) {
	if e.det != 0 {
		e.logDet += math.Log(e.det)
	}
	e.det = by
}

func (e *evidence) check() error {
	if e.squares <= math.MaxFloat64 && e.det <= math.MaxFloat64 && e.logDet <= math.MaxFloat64 {
		return nil
	}
	return errNotFinite
}

func (e *evidence) logLik() float64 {
	logDet := e.logDet
	if e.det != 0 {
		logDet += math.Log(e.det)
	}
	const log2Pi = 1.8378770664093454835606594728112
	return 0 - 0.5*(e.squares+logDet+log2Pi*float64(e.count))
}

// sensors are the observed entries of an emission, as independent scalars.
type sensors struct {
	observed []int        // the columns, in the order of the rows
	noise    factor.Noise // of those columns
	rows     factor.Array // decorrelated; the weights are the noise variances
	singular bool

	// The caller fills y with the observed values and, if singular, slack with
	// the size of the terms of each.
	y, slack, variances []float64
}

func observedIn(dst []int, x []float64) []int {
	dst = dst[:0]
	for j, v := range x {
		if !math.IsNaN(v) {
			dst = append(dst, j)
		}
	}
	return dst
}

// set prepares the observed rows of h, with the sum of noise and extra, which
// may be nil. It returns false if that sum is indefinite.
func (s *sensors) set(h blas64.General, noise *factor.Noise, extra *factor.Array) bool {
	k := len(s.observed)
	if !noise.Diagonal && k > 1 && !noise.Singular() {
		s.putNoisiestFirst(h, noise)
	}
	if !s.noise.Select(noise, extra, s.observed) {
		return false
	}
	s.rows.Resize(k, h.Cols)
	for i, j := range s.observed {
		copy(s.rows.Row(i), h.Data[j*h.Stride:])
	}
	copy(s.rows.Weight, s.noise.Weight)
	s.noise.DecorrelateRows(&s.rows)
	s.singular = s.noise.Singular()
	s.y, s.slack, s.variances = factor.Zeros(s.y, k), factor.Zeros(s.slack, k), factor.Zeros(s.variances, k)
	return true
}

// putNoisiestFirst orders correlated sensors by their ratio of signal to noise,
// if that differs widely. Decorrelation subtracts earlier rows from later ones, and the large multiple
// of a precise row would round a noisy one away.
func (s *sensors) putNoisiestFirst(h blas64.General, noise *factor.Noise) {
	s.slack, s.variances = factor.Zeros(s.slack, h.Rows), factor.Zeros(s.variances, h.Rows)
	signal, deviations := s.slack, s.variances
	noise.Deviations(deviations)
	for k := range h.Cols {
		top := 0.0 // makes the order independent of the states' units
		for _, j := range s.observed {
			top = max(top, math.Abs(h.Data[j*h.Stride+k])/deviations[j])
		}
		for _, j := range s.observed {
			if top > 0 {
				signal[j] += math.Abs(h.Data[j*h.Stride+k]) / deviations[j] / top
			}
		}
	}
	bySignal := func(a, b int) int { return cmp.Compare(signal[a], signal[b]) }
	if signal[slices.MaxFunc(s.observed, bySignal)] > 1000*signal[slices.MinFunc(s.observed, bySignal)] {
		slices.SortStableFunc(s.observed, bySignal)
	}
}

// assimilate makes dst, which is src or has its shape, the result of conditioning
// src on s.y, and adds to e.
func (s *sensors) assimilate(work *factor.Work, dst, src *factor.Gaussian, e *evidence) error {
	s.noise.Decorrelate(s.y)
	if u := src.Unrolled(); u != nil && !s.singular {
		for i, noise := range s.rows.Weight {
			miss, variance, check := u.Condition(dst, src, s.rows.Data[i*s.rows.Stride:], s.y[i], noise)
			if !factor.Good(check) {
				return errNotFinite
			}
			e.add(miss, variance)
			src = dst
		}
		return e.check()
	}
	if !work.Assimilate(dst, src, &s.rows, s.y, s.variances) {
		return errNotFinite
	}
	for i, miss := range s.y {
		if variance := s.variances[i]; variance != 0 {
			e.add(miss, variance)
		} else if !(math.Abs(miss) <= agreement*s.slackOf(i)) {
			return ErrImpossible
		}
	}
	return e.check()
}

// slackOf returns the size of the terms of decorrelated observation i.
func (s *sensors) slackOf(i int) float64 {
	slack := s.slack[i]
	if !s.noise.Diagonal {
		for k := range i {
			slack += math.Abs(s.noise.Row(k)[i]) * s.slack[k]
		}
	}
	return slack
}
