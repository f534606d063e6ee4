package particle_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("the error is %v, want %v", err, kind)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func TestFailuresNameTheStepAndThePart(t *testing.T) {
	// Each spoils a few particles at step 2.
	emission := func(v float64, above float64) func(*ssm.Funcs, *particle.Settings) {
		return func(f *ssm.Funcs, _ *particle.Settings) {
			f.EmissionLogProb = func(_, z []float64, step ssm.Step) float64 {
				if step.Index == 2 && z[0] > above {
					return v
				}
				return 0
			}
		}
	}
	transition := func(v float64) func(*ssm.Funcs, *particle.Settings) {
		return func(f *ssm.Funcs, _ *particle.Settings) {
			f.Transition = func(dst, z []float64, step ssm.Step, _ *sampling.Stream) {
				if dst[0] = z[0]; step.Index == 1 && z[0] > 2.5 {
					dst[0] = v
				}
			}
		}
	}
	twist := func(v float64) func(*ssm.Funcs, *particle.Settings) {
		return func(_ *ssm.Funcs, s *particle.Settings) {
			s.Twist = particle.TwistFunc(func(dst []float64, _ *mat.Dense, move particle.Move) error {
				for i := range dst {
					if dst[i] = 0; move.To.Index == 2 {
						dst[i] = v
					}
				}
				return nil
			})
		}
	}
	for _, c := range []struct {
		spoil func(*ssm.Funcs, *particle.Settings)
		kind  error
		part  string
	}{
		{emission(nan, 2.5), ssm.ErrNumerical, "emission"},
		{emission(math.Inf(1), 2.5), ssm.ErrNumerical, "emission"},
		{emission(math.Inf(-1), -100), sampling.ErrZeroWeights, "no particle"},
		{transition(nan), ssm.ErrNumerical, "transition"},
		{transition(math.Inf(-1)), ssm.ErrNumerical, "transition"},
		{twist(nan), ssm.ErrNumerical, "twist"},
		{twist(math.Inf(-1)), sampling.ErrZeroWeights, "twist"},
		{func(_ *ssm.Funcs, s *particle.Settings) {
			s.Proposal = must(particle.NewProposal(must(drift.model()), func(dst *mat.Dense, logProb []float64, _ *mat.Dense, move particle.Move, _ *sampling.Stream) error {
				dst.Zero()
				if clear(logProb); move.To.Index == 2 {
					logProb[3] = nan
				}
				return nil
			}))
		}, ssm.ErrNumerical, "proposal"},
	} {
		funcs, s := walk(), particle.Settings{Particles: 3000}
		c.spoil(&funcs, &s)
		wantError(t, second(particle.Run(t.Context(), must(ssm.NewFuncModel(funcs)), series(0, 0, 0, 0), s)), c.kind, "step 2", c.part)
	}
}

func TestFailedCallsLeaveTheFilterAsItWas(t *testing.T) {
	funcs := walk()
	funcs.Dims.Control = 1
	funcs.Transition = func(dst, z []float64, step ssm.Step, src *sampling.Stream) {
		dst[0] = z[0] + math.Sqrt(step.Control[0])*src.NormFloat64()
	}
	lookahead := particle.TwistFunc(func(dst []float64, z *mat.Dense, move particle.Move) error {
		for i := range dst {
			dst[i] = -math.Abs(z.At(i, 0) - move.X[0])
		}
		return nil
	})
	for _, s := range []particle.Settings{{Lag: 2}, {Lag: 2, Twist: lookahead}} {
		model := must(ssm.NewFuncModel(funcs))
		f, untroubled := must(particle.NewFilter(model, s)), must(particle.NewFilter(model, s))
		for _, x := range []float64{0.5, 3, -1, 0} {
			wantError(t, second(f.Observe([]float64{1e200})), sampling.ErrZeroWeights)
			wantError(t, second(f.Observe([]float64{math.Inf(1)})), ssm.ErrData)
			wantError(t, second(f.Observe([]float64{1, 2})), ssm.ErrShape)
			wantError(t, second(f.Observe([]float64{1}, 1)), ssm.ErrShape, "Predict")
			if must(f.Observe([]float64{x})) != must(untroubled.Observe([]float64{x})) {
				t.Error("the updates differ")
			}
			wantError(t, f.Predict([]float64{-1}), ssm.ErrNumerical)
			wantError(t, f.Predict([]float64{nan}), ssm.ErrData)
			wantError(t, f.Predict(nil), ssm.ErrShape)
			wantError(t, f.PredictFor(-1, []float64{1}), ssm.ErrData)
			wantError(t, second(f.Forecast(1, mat.NewDense(1, 1, []float64{-1}))), ssm.ErrNumerical)
			wantError(t, second(f.Forecast(1, mat.NewDense(1, 1, []float64{nan}))), ssm.ErrData)
			wantError(t, second(f.Forecast(2, mat.NewDense(1, 1, nil))), ssm.ErrShape)
			wantError(t, second(f.Forecast(0, nil)), ssm.ErrSettings)
			wantError(t, second(f.Forecast(math.MaxInt, nil)), ssm.ErrSettings)
			check(t, f.Predict([]float64{1}))
			check(t, untroubled.Predict([]float64{1}))
		}
		if !sameBelief(must(f.Lagged(2)), must(untroubled.Lagged(2))) || f.LogLik() != untroubled.LogLik() {
			t.Error("the filters differ")
		}
	}
}

func TestRefusals(t *testing.T) {
	p, ctx := drift.problem(), t.Context()
	for _, s := range []particle.Settings{{Particles: -1}, {Particles: math.MaxInt}, {Workers: -1}, {Lag: -1}, {Resampler: 9}} {
		wantError(t, second(particle.NewFilter(p.model, s)), ssm.ErrSettings)
	}
	samplesOnly := struct{ ssm.Model }{p.model}
	wantError(t, second(particle.NewFilter(samplesOnly, particle.Settings{})), ssm.ErrCapability, "EmissionScorer")
	wantError(t, second(particle.NewProposal(samplesOnly, nil)), ssm.ErrCapability, "InitialScorer")
	wantError(t, second(particle.Smooth(ctx, samplesOnly, p.seq, particle.Settings{})), ssm.ErrCapability, "TransitionScorer")
	wantError(t, second(particle.NewProposal(p.model, nil)), ssm.ErrSettings)
	wantError(t, second(particle.Smooth(ctx, p.model, ssm.Sequence{}, particle.Settings{})), ssm.ErrData)
	wantError(t, second(particle.Run(ctx, p.model, ssm.Sequence{}, particle.Settings{})), ssm.ErrData)
	wantError(t, second(must(particle.NewFilter(p.model, particle.Settings{})).History()), ssm.ErrSettings, "History")

	h := must(must(particle.Run(ctx, p.model, p.seq, particle.Settings{History: true})).Filter.History())
	wantError(t, second(h.Trace(0)), ssm.ErrSettings)
	wantError(t, second(h.SampleBackward(ctx, particle.Backward{Paths: -1})), ssm.ErrSettings)
	wantError(t, second(h.SampleBackward(ctx, particle.Backward{Moves: -1})), ssm.ErrSettings)

	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, second(particle.LogLik(ended, p.model, p.seq, particle.Settings{})), context.Canceled)
	// Too many paths are refused before the filter takes a step.
	wantError(t, second(particle.Smooth(ended, p.model, series(make([]float64, 2000)...), particle.Settings{Particles: 1e6})), ssm.ErrSettings)
	wantError(t, second(h.SampleBackward(ended, particle.Backward{})), context.Canceled)
}
