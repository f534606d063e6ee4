package main

import (
	"context"
	"iter"
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// forecasts yields each sequence with each length of prefix that particle.Evaluate scores.
func (t *task) forecasts(data ssm.Sequences) iter.Seq2[ssm.Sequence, int] {
	return func(yield func(ssm.Sequence, int) bool) {
		for _, seq := range data {
			for prefix := t.scoring.Prefix; prefix+t.scoring.Horizon <= seq.Len(); prefix += t.scoring.Stride {
				if !yield(seq, prefix) {
					return
				}
			}
		}
	}
}

// fitLinear returns the linear system whose size has the best validation CRPS.
func (t *task) fitLinear(ctx context.Context, r *example.Run) (best *ssm.LinearGaussian, err error) {
	sizes, iterations := t.linearStates, 100
	if r.Quick {
		sizes, iterations = sizes[:1], 5
	}
	bar := r.Progress(t.name+", linear", len(sizes))
	defer bar.Done()
	least := math.Inf(1)
	for _, states := range sizes {
		start, err := kalman.Guess(t.train, states)
		if err != nil {
			return nil, err
		}
		fit, err := kalman.EM(ctx, start, t.train, kalman.EMSettings{Iterations: iterations, Learn: kalman.InitialMean | kalman.InitialCov |
			kalman.TransitionState | kalman.TransitionControl | kalman.TransitionCov | kalman.EmissionState | kalman.EmissionOffset | kalman.EmissionCov})
		if err != nil {
			return nil, err
		}
		scores, err := t.scoreLinear(fit.Model, t.validation)
		if err != nil {
			return nil, err
		}
		if scores.CRPS < least {
			best, least = fit.Model, scores.CRPS
		}
		bar.Add(1)
	}
	return best, nil
}

// after returns the linear system that starts, at the last step of a prefix, from
// the Kalman filter's belief, and the prefix's log likelihood.
func after(model *ssm.LinearGaussian, prefix ssm.Sequence) (*ssm.LinearGaussian, float64, error) {
	filtered, err := kalman.Run(model, prefix, kalman.Settings{})
	if err != nil {
		return nil, 0, err
	}
	s, last := model.System(), prefix.Len()-1
	s.InitialMean, s.InitialCov = filtered.Mean().RawRowView(last), filtered.Covariance(last)
	model, err = ssm.NewLinearGaussian(s)
	return model, filtered.LogLik, err
}

// scoreLinear gives the scores of particle.Evaluate exactly. A bootstrap filter would
// do the linear system an injustice, because EM can make its emission very sharp.
func (t *task) scoreLinear(model *ssm.LinearGaussian, data ssm.Sequences) (*particle.Scores, error) {
	var s particle.Scores
	horizon, entries, reach := t.scoring.Horizon, 0.0, distuv.UnitNormal.Quantile(0.95)
	for seq, prefix := range t.forecasts(data) {
		rest, past, err := after(model, seq.Slice(0, prefix))
		if err != nil {
			return nil, err
		}
		whole, err := kalman.LogLik(model, seq.Slice(0, prefix+horizon), kalman.Settings{})
		if err != nil {
			return nil, err
		}
		f, err := kalman.NewFilter(rest, kalman.Settings{})
		if err != nil {
			return nil, err
		}
		ahead, err := f.Forecast(horizon, t.controlsAfter(seq, prefix))
		if err != nil {
			return nil, err
		}
		s.Forecasts++
		s.LogLik += whole - past
		mean, deviation := ahead.Observations.Mean(), ahead.Observations.StdDev()
		for k := range horizon {
			for j, x := range seq.X.RawRowView(prefix + k) {
				z := (x - mean.At(k, j)) / deviation.At(k, j)
				s.CRPS += deviation.At(k, j) * (z*math.Erf(z/math.Sqrt2) + 2*distuv.UnitNormal.Prob(z) - 1/math.SqrtPi)
				if entries++; math.Abs(z) <= reach {
					s.Coverage++
				}
			}
		}
	}
	s.LogLik, s.CRPS, s.Coverage = s.LogLik/float64(s.Forecasts), s.CRPS/entries, s.Coverage/entries
	return &s, nil
}

func (t *task) linearFutures(model *ssm.LinearGaussian, seq ssm.Sequence, prefix int) ([]*mat.Dense, error) {
	rest, _, err := after(model, seq.Slice(0, prefix))
	if err != nil {
		return nil, err
	}
	inputs := seq.Slice(prefix-1, prefix+t.scoring.Horizon)
	seqs, _, err := ssm.SimulateMany(rest, t.scoring.Particles, inputs.Len(), inputs, sampling.NewStream(t.scoring.Seed))
	paths := make([]*mat.Dense, len(seqs))
	for i, drawn := range seqs {
		paths[i] = drawn.Slice(1, inputs.Len()).X
	}
	return paths, err
}

// scoreNaive scores the forecast that nothing changes. Its CRPS is its absolute error.
func (t *task) scoreNaive() *particle.Scores {
	s, entries := &particle.Scores{LogLik: math.NaN(), Coverage: math.NaN()}, 0.0
	for seq, prefix := range t.forecasts(t.test) {
		for k := range t.scoring.Horizon {
			for j, x := range seq.X.RawRowView(prefix + k) {
				s.CRPS += math.Abs(x - seq.X.At(prefix-1, j))
				entries++
			}
		}
	}
	s.CRPS /= entries
	return s
}
