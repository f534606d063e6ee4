package kalman_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

func (r random) sequences(model ssm.Model, count, longest int, gaps float64) (seqs []ssm.Sequence) {
	for range count {
		seqs = append(seqs, r.sequence(model, 1+r.IntN(longest), gaps))
	}
	return seqs
}

func totalLogLik(model ssm.GaussianModel, seqs []ssm.Sequence) float64 {
	return floats.Sum(must(kalman.LogLikAll(context.Background(), model, seqs, kalman.Settings{})))
}

func last(v []float64) float64 { return v[len(v)-1] }

func drawFit(t *rapid.T) (start *ssm.LinearGaussian, seqs []ssm.Sequence) {
	s := plainShape(rapid.IntRange(1, 5).Draw(t, "states"), rapid.IntRange(1, 6).Draw(t, "obs"), 1)
	s.controls = rapid.IntRange(0, 2).Draw(t, "controls")
	s.feedthrough = s.controls > 0 && rapid.Bool().Draw(t, "feedthrough")
	r := newRandom(rapid.Uint64().Draw(t, "seed"))
	return r.problem(s).model, r.sequences(r.problem(s).model, 12, 15, 0.3)
}

func TestEMNeverFallsAndKeepsWhatIsFixed(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		start, seqs := drawFit(rt)
		learn := kalman.Parameters(rapid.IntRange(1, 1<<10-1).Draw(rt, "learn"))
		fit := must(kalman.EM(t.Context(), start, seqs, kalman.EMSettings{Learn: learn, Iterations: 4, Tolerance: -1}))
		for i, v := range fit.LogLiks[1:] {
			if v < fit.LogLiks[i]-1e-9 {
				rt.Fatalf("the log likelihoods are %v", fit.LogLiks)
			}
		}
		nearScalar(rt, "the last log likelihood", last(fit.LogLiks), totalLogLik(fit.Model, seqs), 1e-12)
		if fixed := 1<<10 - 1 - learn; fixed != 0 {
			_, before, _ := kalman.Parametrise(start, fixed)
			if _, after, _ := kalman.Parametrise(fit.Model, fixed); !floats.Equal(before, after) {
				rt.Fatalf("fixed parameters went from %v to %v", before, after)
			}
		}
	})
}

// Fisher's identity: the gradient of the log likelihood in a noise covariance C,
// over count steps, is count·C⁻¹(C′-C)C⁻¹/2, where C′ is the M step's value.
func TestMStepFollowsTheGradient(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		start, seqs := drawFit(rt)
		next := must(must(kalman.Expect(t.Context(), start, seqs, 0)).Maximise(kalman.InitialCov | kalman.TransitionCov | kalman.EmissionCov))
		counts := []float64{float64(len(seqs)), 0, 0}
		for _, seq := range seqs {
			counts[1] += float64(seq.Len() - 1)
			for step := range seq.Len() {
				if floats.Count(math.IsNaN, seq.X.RawRowView(step)) < start.Dims().Obs {
					counts[2]++
				}
			}
		}
		for part, count := range counts {
			cov := func(s ssm.LinearSystem) *mat.SymDense {
				return []*mat.SymDense{s.InitialCov, s.Transition.Cov, s.Emission.Cov}[part]
			}
			direction := vec(newRandom(1).vector(cov(start.System()).SymmetricDim())...)
			want := fd.Derivative(func(h float64) float64 {
				s := start.System()
				cov(s).SymRankOne(cov(s), h, direction)
				return totalLogLik(must(ssm.NewLinearGaussian(s)), seqs)
			}, 0, &fd.Settings{Formula: fd.Central})
			var change mat.Dense
			var solved mat.VecDense
			change.Sub(cov(next.System()), cov(start.System()))
			ok(solved.SolveVec(cov(start.System()), direction))
			nearScalar(rt, "the derivative", count/2*mat.Inner(&solved, &change, &solved), want, 1e-4)
		}
	})
}

func TestStatisticsMerge(t *testing.T) {
	r := newRandom(1)
	model := r.problem(plainShape(3, 2, 1)).model
	seqs := r.sequences(model, 150, 5, 0.2)
	whole, merged := must(kalman.Expect(t.Context(), model, seqs, 1)), must(kalman.Expect(t.Context(), model, seqs[:7], 0))
	ok(merged.Merge(must(kalman.Expect(t.Context(), model, seqs[7:], 0))))
	nearScalar(t, "the log likelihood", merged.LogLik(), whole.LogLik(), 1e-12)
	_, want, _ := kalman.Parametrise(must(whole.Maximise(0)), 0)
	_, got, _ := kalman.Parametrise(must(merged.Maximise(0)), 0)
	near(t, "the merged step", vec(got...), vec(want...), 1e-12)
	_, got, _ = kalman.Parametrise(must(must(kalman.Expect(t.Context(), model, seqs, 3)).Maximise(0)), 0)
	near(t, "the step on three workers", vec(got...), vec(want...), 0)
	wantError(t, merged.Merge(must(kalman.Expect(t.Context(), must(whole.Maximise(0)), seqs, 0))), ssm.ErrSettings)
}

func TestTheSearchEndsAtAFixedPointOfEM(t *testing.T) {
	r := newRandom(2)
	truth := r.problem(shape{states: 2, obs: 3, controls: 1, feedthrough: true, steps: 1, qRank: 2, rRank: 3, startRank: 2}).model
	seqs := r.sequences(truth, 6, 60, 0.25)
	for _, learn := range []kalman.Parameters{
		kalman.TransitionState | kalman.TransitionControl | kalman.TransitionOffset | kalman.InitialMean,
		kalman.EmissionControl | kalman.EmissionOffset | kalman.EmissionCov | kalman.DiagonalTransitionCov,
		kalman.EmissionState | kalman.DiagonalEmissionCov,
	} {
		build, start, err := kalman.Parametrise(truth, learn)
		ok(err)
		ml := must(kalman.MaximumLikelihood(t.Context(), build, start, seqs, kalman.MLSettings{}))
		top := ml.Model.(*ssm.LinearGaussian)
		em := must(kalman.EM(t.Context(), top, seqs, kalman.EMSettings{Learn: learn}))
		_, want, _ := kalman.Parametrise(top, learn)
		_, got, _ := kalman.Parametrise(em.Model, learn)
		if near(t, "where EM goes from the maximum", vec(got...), vec(want...), 1e-4); !em.Converged || !ml.Converged {
			t.Errorf("learning %#x, EM has %+v and the search %+v", learn, em, ml)
		}
	}
}

func TestEMFromAGuess(t *testing.T) {
	r := newRandom(4)
	s := plainShape(2, 4, 1)
	s.controls = 1
	truth := r.problem(s).model
	seqs := r.sequences(truth, 5, 200, 0.15)
	fit := func(seqs []ssm.Sequence) float64 {
		settings := kalman.EMSettings{Iterations: 60, Tolerance: -1}
		return last(must(kalman.EM(t.Context(), must(kalman.Guess(seqs, 2)), seqs, settings)).LogLiks)
	}
	got := fit(seqs)
	if want := totalLogLik(truth, seqs); got < want {
		t.Errorf("EM reaches %v, less than the true model's %v", got, want)
	}
	u := units{[]float64{1, 1}, []float64{1e-9, 1, 1e7, 1e3}}
	for i, seq := range seqs {
		got -= u.logJacobian(seq)
		seqs[i] = u.convert(problem{truth, seq}).seq
	}
	nearScalar(t, "the fit in other units", fit(seqs), got, 1e-9)

	must(kalman.Guess([]ssm.Sequence{series(1, 1, 2)}, 5))
	wantError(t, failure(kalman.Guess([]ssm.Sequence{series(2, 1, 3, 2, 3)}, 1)), ssm.ErrData, "column 1")
	wantError(t, failure(kalman.Guess(nil, 1)), ssm.ErrData)
}

func TestEMKeepsStructuralZeros(t *testing.T) {
	truth := must(ssm.Sum(0, ssm.Autoregressive([]float64{0.5, 0.3}, 2)))
	seqs := []ssm.Sequence{newRandom(1).sequence(truth, 300, 0.1)}
	start := must(ssm.Sum(0, ssm.Autoregressive([]float64{0.5, 0.3}, 1)))
	s := must(kalman.EM(t.Context(), start, seqs, kalman.EMSettings{Learn: kalman.TransitionCov | kalman.EmissionCov})).Model.System()
	nearScalar(t, "the variance", s.Transition.Cov.At(0, 0), 2, 0.2)
	near(t, "the zeros", vec(s.Transition.Cov.At(1, 1), s.Emission.Cov.At(0, 0)), vec(0, 0), 1e-24)
}

func TestEMWithVaryingParts(t *testing.T) {
	s := must(ssm.Sum(1, ssm.Level(1, ssm.Prior{Variance: 1}))).System()
	s.VaryEmission = func(dst *ssm.Affine, step ssm.Step) error {
		dst.State.Set(0, 0, math.Cos(float64(step.Index)))
		return nil
	}
	model, learn := must(ssm.NewLinearGaussian(s)), kalman.TransitionCov|kalman.EmissionCov
	seqs := []ssm.Sequence{newRandom(1).sequence(model, 100, 0.1)}
	build, start, _ := kalman.Parametrise(model, learn)
	fit := must(kalman.EM(t.Context(), model, seqs, kalman.EMSettings{Learn: learn}))
	nearScalar(t, "the maximum", last(fit.LogLiks), must(kalman.MaximumLikelihood(t.Context(), build, start, seqs, kalman.MLSettings{})).LogLik, 1e-6)
	var twice ssm.Affine
	ok(fit.Model.TransitionAt(&twice, ssm.Step{Duration: 2}))
	nearScalar(t, "the learned variance over two steps", twice.Cov.At(0, 0), 2*fit.Model.System().Transition.Cov.At(0, 0), 1e-12)

	wantError(t, failure(kalman.EM(t.Context(), model, seqs, kalman.EMSettings{Learn: kalman.EmissionState})), ssm.ErrCapability, "emission")
	seqs[0].Durations = make([]float64, 100)
	wantError(t, failure(kalman.EM(t.Context(), model, seqs, kalman.EMSettings{Learn: learn})), ssm.ErrCapability, "transition")
}

// independent returns a model of independent draws.
func independent(mean, variance float64) (ssm.GaussianModel, error) {
	return ssm.Sum(variance, ssm.Level(0, ssm.Prior{Mean: mean}))
}

func TestStandardErrorsOfAMeanAndAVariance(t *testing.T) {
	const n = 200
	for _, unit := range []float64{1e-8, 1, 1e8} {
		seqs := []ssm.Sequence{newRandom(1).sequence(must(independent(5*unit, unit*unit)).(ssm.Model), n, 0)}
		mean, variance := stat.PopMeanVariance(seqs[0].X.RawMatrix().Data, nil)
		// The third parameter has no effect.
		fit := must(kalman.MaximumLikelihood(t.Context(), func(theta []float64) (ssm.GaussianModel, error) {
			return independent(theta[0], theta[1])
		}, []float64{0, 1, 1}, seqs, kalman.MLSettings{}))
		got, want := slices.Concat(fit.Theta[:2], fit.StdErr[:2]), []float64{mean, variance, math.Sqrt(variance / n), variance * math.Sqrt(2.0/n)}
		floats.Div(got, want)
		near(t, "the estimates and errors over their closed forms", vec(got...), vec(1, 1, 1, 1), 1e-4)
		if !fit.Converged || !math.IsInf(fit.StdErr[2], 1) {
			t.Errorf("got %+v", fit)
		}
	}
}

func TestSearchFromFarAndToAnEdge(t *testing.T) {
	level := func(r, q float64) (ssm.GaussianModel, error) {
		return ssm.Sum(r, ssm.Level(q, ssm.Prior{Variance: 1e7}))
	}
	for _, q := range []float64{300, 0} {
		seqs := []ssm.Sequence{newRandom(3).sequence(must(level(1e4, q)).(ssm.Model), 100, 0)}
		var maxima []float64
		for _, c := range []struct {
			variance func(float64) float64
			start    []float64
		}{
			{math.Exp, []float64{9, 6}}, {math.Exp, []float64{0, 0}}, {math.Exp, []float64{-20, 20}}, {math.Exp, []float64{15, -40}},
			{func(v float64) float64 { return v }, []float64{1, 1}}, {func(v float64) float64 { return v * v }, []float64{1, 0}},
		} {
			fit := must(kalman.MaximumLikelihood(t.Context(), func(theta []float64) (ssm.GaussianModel, error) {
				return level(c.variance(theta[0]), c.variance(theta[1]))
			}, c.start, seqs, kalman.MLSettings{}))
			if maxima = append(maxima, fit.LogLik); !fit.Converged || floats.HasNaN(fit.StdErr) || math.IsInf(fit.StdErr[0], 0) {
				t.Errorf("from %v: %+v", c.start, fit)
			}
		}
		if floats.Max(maxima)-floats.Min(maxima) > 1e-6 {
			t.Errorf("with q = %v the maxima are %v", q, maxima)
		}
	}
}

// A line fitted far from the origin has two parameters whose correlation is 1-1e-12.
func TestSearchAlongANarrowValley(t *testing.T) {
	x, times := newRandom(1).vector(50), make([]float64, 50)
	floats.Span(times, 1e7, 1e7+49)
	fit := must(kalman.MaximumLikelihood(t.Context(), func(theta []float64) (ssm.GaussianModel, error) {
		s := must(ssm.Sum(1, ssm.Level(0, ssm.Prior{Mean: theta[0]}))).System()
		s.Emission.Control = mat.NewDense(1, 1, theta[1:])
		return ssm.NewLinearGaussian(s)
	}, []float64{0, 0}, []ssm.Sequence{{X: mat.NewDense(50, 1, x), U: mat.NewDense(50, 1, times)}}, kalman.MLSettings{}))
	_, slope := stat.LinearRegression(times, x, nil, false)
	stdErr := 1 / math.Sqrt(49*stat.Variance(times, nil))
	near(t, "the slope and its error, in errors", vec(fit.Theta[1]/stdErr, fit.StdErr[1]/stdErr), vec(slope/stdErr, 1), 1e-3)
}

func TestRidgeHasNoStandardErrors(t *testing.T) {
	fit := must(kalman.MaximumLikelihood(t.Context(), func(theta []float64) (ssm.GaussianModel, error) {
		return independent(theta[0]+theta[1], 1)
	}, []float64{0, 1}, []ssm.Sequence{series(1, 1, 2, 6)}, kalman.MLSettings{}))
	if math.Abs(floats.Sum(fit.Theta)-3) > 1e-5 || floats.Min(fit.StdErr) < 1e6 {
		t.Errorf("got %+v", fit)
	}
}

func TestCancelledFitsKeepTheirProgress(t *testing.T) {
	r := newRandom(1)
	start := r.problem(plainShape(2, 2, 1)).model
	seqs := r.sequences(r.problem(plainShape(2, 2, 1)).model, 4, 30, 0)
	stopper := func() (context.Context, func(int, float64)) {
		ctx, cancel := context.WithCancel(t.Context())
		return ctx, func(i int, _ float64) {
			if i == 2 {
				cancel()
			}
		}
	}
	ctx, progress := stopper()
	em, err := kalman.EM(ctx, start, seqs, kalman.EMSettings{Progress: progress})
	wantError(t, err, context.Canceled)
	ctx, progress = stopper()
	build, theta, _ := kalman.Parametrise(start, 0)
	ml, err := kalman.MaximumLikelihood(ctx, build, theta, seqs, kalman.MLSettings{Progress: progress})
	wantError(t, err, context.Canceled)
	if before := totalLogLik(start, seqs); totalLogLik(em.Model, seqs) <= before || totalLogLik(ml.Model, seqs) <= before || em.Converged || ml.Converged {
		t.Errorf("from %v, EM has %+v and the search %+v", before, em, ml)
	}
}

// A regression block varies only its own columns of H, so the sum's noise can be learned.
func TestFitsOfASumWithAVaryingBlock(t *testing.T) {
	s := must(ssm.Sum(0, ssm.Level(0, ssm.Prior{Variance: 4}))).System()
	s.VaryEmission = func(dst *ssm.Affine, step ssm.Step) error {
		dst.State.Set(0, 0, math.Cos(float64(step.Index)))
		return nil
	}
	build := func(theta []float64) (ssm.GaussianModel, error) {
		return ssm.Sum(theta[0], ssm.Level(0.1, ssm.Prior{Variance: 4}), must(ssm.NewLinearGaussian(s)).Block())
	}
	seqs := []ssm.Sequence{newRandom(1).sequence(must(build([]float64{2})).(ssm.Model), 100, 0.1)}
	want := must(kalman.MaximumLikelihood(t.Context(), build, []float64{1}, seqs, kalman.MLSettings{}))
	start := must(build([]float64{1})).(*ssm.LinearGaussian)
	got := must(kalman.EM(t.Context(), start, seqs, kalman.EMSettings{Learn: kalman.EmissionCov, Tolerance: 1e-12}))
	nearScalar(t, "the noise variance", got.Model.System().Emission.Cov.At(0, 0), want.Theta[0], 1e-4)
}

func TestALearnedTransitionIgnoresNoDuration(t *testing.T) {
	s := must(ssm.Sum(1, ssm.Level(1, ssm.Prior{Variance: 1}))).System()
	s.VaryTransition = func(dst *ssm.Affine, step ssm.Step) error {
		dst.Offset[0] = float64(step.Index)
		return nil
	}
	fit := must(kalman.EM(t.Context(), must(ssm.NewLinearGaussian(s)), []ssm.Sequence{series(1, 0, 2, 1, 5)}, kalman.EMSettings{Learn: kalman.TransitionCov, Iterations: 2}))
	wantError(t, must(kalman.NewFilter(fit.Model, kalman.Settings{})).PredictFor(3, nil), ssm.ErrCapability)
}
