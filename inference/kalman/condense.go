package kalman

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm"
)

// Among sequences of one length and with the same gaps, the likelihood and the
// statistics of the E step are quadratic in the observations and controls. They
// therefore depend only on the mean and the covariance of those, and if a sequence
// has D values, 2D stand-ins with the same moments serve for any number of them.

const (
	// leastSavedSteps is how many steps of smoothing repay the making of stand-ins.
	leastSavedSteps = 256
	// mostValues bounds D. A sequence adds D² terms to the covariance, on one
	// core, whereas smoothing it takes time in proportion to its length.
	mostValues = 128
)

// expectCondensed is the E step through stand-ins. It reports false if none are worth
// making, and after any error, which the sequences themselves can give with its place.
func expectCondensed(ctx context.Context, model *ssm.LinearGaussian, seqs []ssm.Sequence, workers int) (*Statistics, bool) {
	d := model.Dims()
	if transition, emission := model.Varies(); (transition || emission) && d.Control > 0 {
		return nil, false // the matrices may depend on the controls
	}
	cohorts, rest := findCohorts(seqs, d)
	if len(cohorts) == 0 {
		return nil, false
	}
	total := newStatistics(model)
	add := func(seqs []ssm.Sequence, standFor int) bool {
		s, err := expectEach(ctx, model, seqs, workers)
		if err != nil {
			return false
		}
		s.scale(standFor, len(seqs))
		return total.Merge(s) == nil
	}
	for _, cohort := range cohorts {
		if !add(standIns(cohort, d), len(cohort)) {
			return nil, false
		}
	}
	return total, len(rest) == 0 || add(rest, len(rest))
}

// scale makes the statistics of some like sequences those of another number of them.
func (s *Statistics) scale(to, from int) {
	ratio := float64(to) / float64(from)
	s.logLik, s.observed = s.logLik*ratio, s.observed*to/from
	for i := range s.parts {
		r := &s.parts[i]
		r.count = r.count * to / from
		floats.Scale(ratio, r.triangle.Weight)
	}
}

// findCohorts returns the sets of like sequences that are worth replacing, and the other sequences.
func findCohorts(seqs []ssm.Sequence, d ssm.Dims) (cohorts [][]ssm.Sequence, rest []ssm.Sequence) {
	worthwhile := func(count, steps int) bool {
		standIns := 2 * steps * (d.Obs + d.Control)
		return standIns <= 2*mostValues && 2*count >= 3*standIns && (count-standIns)*steps >= leastSavedSteps
	}
	index := map[string]int{}
	var gaps []byte
	for _, seq := range seqs {
		if seq.Durations != nil || !worthwhile(len(seqs), seq.Len()) || seq.Check(d) != nil {
			rest = append(rest, seq)
			continue
		}
		gaps = gaps[:0]
		for t := range seq.Len() {
			for _, v := range seq.X.RawRowView(t) {
				if gaps = append(gaps, 0); math.IsNaN(v) {
					gaps[len(gaps)-1] = 1
				}
			}
		}
		i, known := index[string(gaps)]
		if !known {
			i, cohorts = len(cohorts), append(cohorts, nil)
			index[string(gaps)] = i
		}
		cohorts[i] = append(cohorts[i], seq)
	}
	cohorts = slices.DeleteFunc(cohorts, func(cohort []ssm.Sequence) bool {
		if worthwhile(len(cohort), cohort[0].Len()) {
			return false
		}
		rest = append(rest, cohort...)
		return true
	})
	return cohorts, rest
}

// standIns returns two sequences for each source of a cohort's covariance, on either side of its mean.
func standIns(cohort []ssm.Sequence, d ssm.Dims) []ssm.Sequence {
	steps := cohort[0].Len()
	observations, size := steps*d.Obs, steps*(d.Obs+d.Control)
	flatten := func(dst []float64, seq ssm.Sequence) []float64 {
		for t := range steps {
			copy(dst[t*d.Obs:], seq.X.RawRowView(t))
			if t < steps-1 || d.Feedthrough { // nothing else reads the last control
				copy(dst[observations+t*d.Control:], controlAt(seq, t))
			}
		}
		return dst
	}
	// The mean is NaN at the gaps, and so are the stand-ins.
	mean, values := make([]float64, size), make([]float64, size)
	for i, seq := range cohort {
		for j, v := range flatten(values, seq) {
			mean[j] += (v - mean[j]) / float64(i+1)
		}
	}
	var spread summary
	spread.reset(size)
	for _, seq := range cohort {
		row := spread.take(1)
		row.Weight[0] = float64(size) / float64(len(cohort))
		for j, v := range flatten(values, seq) {
			if !math.IsNaN(v) {
				row.Data[j] = v - mean[j]
			}
		}
	}
	sources, result := spread.total(), make([]ssm.Sequence, 0, 2*size)
	for k, variance := range sources.Weight {
		for _, side := range []float64{1, -1} {
			values := floats.AddScaledTo(make([]float64, size), mean, side*math.Sqrt(variance), sources.Row(k))
			seq := ssm.Sequence{X: mat.NewDense(steps, d.Obs, values[:observations])}
			if d.Control > 0 {
				seq.U = mat.NewDense(steps, d.Control, values[observations:])
			}
			result = append(result, seq)
		}
	}
	return result
}
