package particle

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
)

// PrefixSettings configures [Evaluate]. The zero value is a good default.
type PrefixSettings struct {
	// Prefix is how many steps are observed before the first forecast. Zero means
	// half of each sequence.
	Prefix int
	// Horizon is how many steps are forecast. Zero means all that remain.
	Horizon int
	// Stride, if set, repeats the forecast after so many more steps, for as long
	// as a whole horizon remains.
	Stride int
	// Level is the probability of the central interval whose coverage is scored. Zero means 0.9.
	Level float64

	// Particles, Seed and Workers are as in [Settings].
	Particles int
	Seed      uint64
	Workers   int
	// Progress, if set, is told now and then how many sequences are done.
	Progress func(done int)
}

// Evaluate scores a model's forecasts by prefix sampling (thesis equation 6.35): a
// bootstrap filter observes the start of each sequence, and futures drawn from its
// belief, under the sequence's controls and durations, are compared with the rest.
// No learned posterior takes part, so any two models compare fairly.
//
// The model must be an [ssm.EmissionScorer]. Missing entries are not scored.
func Evaluate(ctx context.Context, model ssm.Model, data ssm.Dataset, s PrefixSettings) (*Scores, error) {
	if s.Level = cmp.Or(s.Level, 0.9); min(s.Prefix, s.Horizon, s.Stride, s.Workers) < 0 || !(s.Level > 0 && s.Level < 1) {
		return nil, fmt.Errorf("%w: Prefix (%d), Horizon (%d), Stride (%d) and Workers (%d) cannot be negative, and Level (%v) must be between 0 and 1",
			ssm.ErrSettings, s.Prefix, s.Horizon, s.Stride, s.Workers, s.Level)
	}
	if data == nil || data.Len() == 0 {
		return nil, fmt.Errorf("%w: there are no sequences", ssm.ErrData)
	}
	// The cores share the sequences, or the particles if there is only one.
	workers, filter := parallel.Workers(s.Workers, data.Len()), Settings{Particles: s.Particles, Workers: s.Workers}
	if workers > 1 {
		filter.Workers = 1
	}
	// Tallies are added in order, a few at a time, so that neither the result nor
	// the memory depends on the workers.
	const round = 64
	var total scoreTally
	seeds := sampling.NewStream(s.Seed)
	for done := 0; done < data.Len(); {
		tallies := make([]scoreTally, min(round, data.Len()-done))
		err := parallel.For(workers, len(tallies), func(_, i int) error {
			seq, err := data.Sequence(done + i)
			if err == nil {
				own, src := filter, seeds.Fork(uint64(done+i))
				own.Seed = src.Uint64()
				err = s.evaluate(ctx, &tallies[i], model, seq, own)
			}
			if err != nil {
				return fmt.Errorf("sequence %d: %w", done+i, err)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for i := range tallies {
			total.merge(&tallies[i])
		}
		if done += len(tallies); s.Progress != nil {
			s.Progress(done)
		}
	}
	return total.scores()
}

// evaluate scores the forecasts of one sequence in one pass of a filter.
func (s PrefixSettings) evaluate(ctx context.Context, tally *scoreTally, model ssm.Model, seq ssm.Sequence, settings Settings) error {
	f, err := newFilterFor(model, seq, settings)
	if err != nil {
		return err
	}
	steps := seq.Len()
	first := cmp.Or(s.Prefix, (steps+1)/2)
	horizon := cmp.Or(s.Horizon, steps-first)
	if horizon < 1 || horizon > steps-first {
		return fmt.Errorf("%w: %d steps are too few for a prefix of %d and a horizon of %d", ssm.ErrData, steps, first, max(horizon, 1))
	}
	if err := checkPaths(f.engine.particles, horizon, f.dims.State+f.dims.Obs); err != nil {
		return err
	}
	stride := cmp.Or(s.Stride, steps)
	last := first + (steps-first-horizon)/stride*stride

	logLiks := make([]float64, last+horizon)
	for t := range logLiks {
		if t >= first && t <= last && (t-first)%stride == 0 {
			if err := f.scoreForecast(tally, seq, horizon, s.Level); err != nil {
				return err
			}
		}
		update, err := f.absorb(ctx, t, f.flowTo(seq, t))
		if err != nil {
			return err
		}
		logLiks[t] = update.LogLik
	}
	for t := first; t <= last; t += stride {
		tally.forecasts++
		tally.logLik += floats.Sum(logLiks[t : t+horizon])
	}
	return nil
}

// scoreForecast compares futures drawn from the belief with the coming steps of seq.
func (f *Filter) scoreForecast(tally *scoreTally, seq ssm.Sequence, horizon int, level float64) error {
	plan := make([]ssm.Step, horizon+1)
	for k := range plan {
		plan[k] = seq.Step(f.step + k)
	}
	ahead, err := f.follow(plan)
	if err != nil {
		return err
	}
	n := f.engine.particles
	// The draws cut the line into n+1 equally likely parts, of which tail+1 lie beyond each end.
	values, tail := make([]float64, n), max(int(math.Round(float64(n+1)*(1-level)/2))-1, 0)
	tally.extend(horizon, f.dims.Obs)
	for k, step := range plan[1:] {
		x, lead := seq.X.RawRowView(step.Index), &tally.leads[k]
		if !isObserved(x) {
			continue
		}
		for b := range ahead.States.steps[k].blocks {
			from, to := f.engine.span(b)
			err := f.flow.emission.EmissionLogProb(values[from:to], x, &ahead.States.steps[k].blocks[b], f.dims.EmissionStep(step))
			if err := scored("emission", values[from:to], err); err != nil {
				return atStep(step.Index, err)
			}
		}
		lead.steps++
		lead.logLik += floats.LogSumExp(values) - math.Log(float64(n))
		for j, v := range x {
			if math.IsNaN(v) {
				continue
			}
			vec.Column(values, ahead.Observations.steps[k].all, j)
			slices.Sort(values)
			lead.entries[j]++
			lead.crps[j] += sortedCRPS(values, v)
			if values[tail] <= v && v <= values[n-1-tail] {
				lead.covered[j]++
			}
		}
	}
	return nil
}
