package kalman_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

// opaque hides every optional capability of a model.
type opaque struct{ ssm.GaussianModel }

// asFunctions returns a time-invariant linear model as a user's functions.
func asFunctions(model *ssm.LinearGaussian) *ssm.NonlinearGaussian {
	part := func(a ssm.Affine) ssm.Nonlinear {
		return ssm.Nonlinear{Cov: a.Cov, Mean: func(dst, z []float64, step ssm.Step) {
			a.Shift(dst, step.Control)
			for i := range dst {
				dst[i] += floats.Dot(a.State.RawRowView(i), z)
			}
		}}
	}
	s, d := model.System(), model.Dims()
	return must(ssm.NewNonlinearGaussian(ssm.NonlinearSystem{
		InitialMean: s.InitialMean, InitialCov: s.InitialCov, Transition: part(s.Transition), Emission: part(s.Emission),
		Controls: d.Control, Feedthrough: d.Feedthrough,
	}))
}

// drawMethod returns one of the ways to filter a linear model, and its accuracy.
func drawMethod(t *rapid.T, model *ssm.LinearGaussian) (ssm.GaussianModel, kalman.Settings, float64) {
	var general ssm.GaussianModel = opaque{model}
	if varies, _ := model.Varies(); !varies {
		general = asFunctions(model)
	}
	switch rapid.IntRange(0, 5).Draw(t, "method") {
	case 1:
		return model, kalman.Settings{Method: kalman.Extended}, tight
	case 2:
		return general, kalman.Settings{Method: kalman.Extended}, 1e-6
	case 3:
		return general, kalman.Settings{}, tight
	case 4:
		return opaque{model}, kalman.Settings{Sigma: &kalman.SigmaPoints{Alpha: 0.1, Beta: 2}}, tight
	}
	return model, kalman.Settings{}, tight
}

func TestEveryMethodAgreesWithTheJointGaussian(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t)
		model, settings, tolerance := drawMethod(t, p.model)
		prior, steps := newJoint(p), p.seq.Len()
		all, logLik := prior.seeing(0, steps)

		filtered, smoothed := must(kalman.Run(model, p.seq, settings)), must(kalman.Smooth(model, p.seq, settings))
		posterior := must(kalman.NewPosterior(model, p.seq, settings))
		lagOne, diagnostics := must(posterior.LagOne()), must(kalman.Diagnose(model, p.seq, settings))
		for _, got := range []float64{filtered.LogLik, smoothed.LogLik, posterior.LogLik(), must(kalman.LogLik(model, p.seq, settings))} {
			nearScalar(t, "the log likelihood", got, logLik, tolerance)
		}
		for step := range steps {
			before, _ := prior.seeing(0, step)
			after, stepLogLik := before.seeing(step, step+1)
			after.checkStep(t, "the filtered", prior.z(step), &filtered.Marginals, step, tolerance)
			after.checkStep(t, "the posterior's filtered", prior.z(step), &posterior.Filtered().Marginals, step, tolerance)
			all.checkStep(t, "the smoothed", prior.z(step), &smoothed.Marginals, step, tolerance)
			before.checkStep(t, "the predicted observation's", prior.x(step), &diagnostics.Predicted, step, tolerance)
			nearScalar(t, "the step's log likelihood", diagnostics.Updates[step].LogLik, stepLogLik, tolerance)
			if step > 0 {
				near(t, "the lag-one covariance", lagOne[step-1], all.covOf(prior.z(step), prior.z(step-1)), tolerance)
			}
		}
	})
}

func TestInnovationsAndGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t)
		gap := rapid.IntRange(0, p.seq.Len()-1).Draw(t, "gap")
		floats.AddConst(nan, p.seq.X.RawRowView(gap))
		prior, d := newJoint(p), must(kalman.Diagnose(p.model, p.seq, kalman.Settings{}))
		for step, update := range d.Updates {
			before, _ := prior.seeing(0, step)
			var seen []int
			var misses []float64
			for i, row := range prior.x(step) {
				miss := p.seq.X.At(step, i) - before.mean.AtVec(row)
				if math.IsNaN(miss) {
					if !math.IsNaN(d.Innovations.At(step, i)) || !math.IsNaN(d.Standardised.At(step, i)) {
						t.Fatalf("a missing entry has an innovation")
					}
					continue
				}
				near(t, "the innovation", vec(d.Innovations.At(step, i), d.Standardised.At(step, i)), vec(miss, miss/math.Sqrt(before.cov.At(row, row))), tight)
				seen, misses = append(seen, row), append(misses, miss)
			}
			squares := 0.0
			if len(seen) > 0 {
				var weighted mat.VecDense
				ok(weighted.SolveVec(before.covOf(seen, seen), vec(misses...)))
				squares = mat.Dot(&weighted, vec(misses...))
			}
			near(t, "the distance and the count", vec(update.Mahalanobis, float64(update.Observed)), vec(math.Sqrt(squares), float64(len(seen))), tight)
		}
		all, _ := prior.seeing(0, p.seq.Len())
		filled := must(must(kalman.NewPosterior(p.model, p.seq, kalman.Settings{})).Observations())
		all.checkStep(t, "the gap's", prior.x(gap), &filled.Marginals, gap, tight)
	})
}

func TestForecast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		s.steps += 2
		p := newRandom(rapid.Uint64().Draw(t, "seed")).problem(s)
		model, settings, tolerance := drawMethod(t, p.model)
		f := must(kalman.NewFilter(model, settings))
		must(f.Observe(p.seq.X.RawRowView(0), p.fedAt(0)...))
		ok(f.Predict(p.seq.Step(0).Control))
		must(f.Observe(p.seq.X.RawRowView(1), p.fedAt(1)...))

		u := p.seq.Slice(1, s.steps-1).U
		if s.feedthrough {
			u = p.seq.Slice(1, s.steps).U
		}
		ahead := must(f.Forecast(s.steps-2, u))
		j, logLik := newJoint(p).seeing(0, 2)
		for k := range s.steps - 2 {
			j.checkStep(t, "the forecast state's", j.z(k+2), &ahead.States, k, tolerance)
			j.checkStep(t, "the forecast observation's", j.x(k+2), &ahead.Observations, k, tolerance)
			at := j.x(k + 2)[0]
			nearScalar(t, "the quantile", ahead.Observations.Quantile(0.975).At(k, 0), j.mean.AtVec(at)+1.959963984540054*math.Sqrt(j.cov.At(at, at)), tolerance)
		}
		j.check(t, "afterwards the", j.z(1), f.Belief().Mean(), f.Belief().Covariance(), tolerance)
		near(t, "the step and the log likelihood", vec(float64(f.Step()), f.LogLik()), vec(1, logLik), tolerance)
	})
}

func TestFixedLag(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, lag := drawProblem(t), rapid.IntRange(1, 3).Draw(t, "lag")
		model, settings, tolerance := drawMethod(t, p.model)
		s, j := must(kalman.NewFixedLag(model, lag, settings)), newJoint(p)
		for step := range p.seq.Len() {
			if step > 0 {
				ok(s.Predict(p.seq.Step(step - 1).Control))
			}
			if step != 1 {
				must(s.Observe(p.seq.X.RawRowView(step), p.fedAt(step)...))
				j, _ = j.seeing(step, step+1)
			}
			for back := range min(lag, step) + 1 {
				b := must(s.Belief(back))
				j.check(t, "the lagged", j.z(step-back), b.Mean(), b.Covariance(), tolerance)
			}
			if _, err := s.Belief(min(lag, s.Step()) + 1); err == nil {
				t.Fatalf("step %d looks further back than it can", step)
			}
		}
	})
}

// checkTransition checks that a takes the posterior of from to that of to, with
// their cross covariance. That holds however singular they are.
func (j joint) checkTransition(t tester, what string, a ssm.Affine, from, to []int) {
	t.Helper()
	mean, cov := product(a.State, j.meanOf(from)), product(a.State, j.covOf(from, from), a.State.T())
	mean.Add(mean, vec(a.Offset...))
	cov.Add(cov, a.Cov)
	// A singular posterior has large coefficients off its support, which magnify the oracle's error.
	tolerance := tight * max(1, 1e-5*math.Pow(mat.Norm(a.State, 1), 2))
	j.check(t, what, to, mat.Col(nil, 0, mean), cov, tolerance)
	near(t, what+" cross covariance", product(a.State, j.covOf(from, from)), j.covOf(to, from), tolerance)
}

func TestPosteriorTransitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t)
		j, _ := newJoint(p).seeing(0, p.seq.Len())
		posterior, backward := must(kalman.NewPosterior(p.model, p.seq, kalman.Settings{})), must(kalman.RunBackward(p.model, p.seq))
		for step, forward := range backward.Transitions {
			j.checkTransition(t, "the forward transition's", forward, j.z(step), j.z(step+1))
			j.checkTransition(t, "the backward transition's", must(posterior.BackwardTransition(step)), j.z(step+1), j.z(step))
		}
	})
}

// The backward filter is the density of all later observations, stacked, given
// the state: appendix C.4 of Soelch's thesis.
func TestBackwardFilter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, r := drawProblem(t), newRandom(1)
		n, backward := p.model.Dims().State, must(kalman.RunBackward(p.model, p.seq))
		for step, likelihood := range backward.Likelihoods {
			logDensity := func(z []float64) float64 {
				s := p.model.System()
				s.InitialMean, s.InitialCov = z, mat.NewSymDense(n, nil)
				s.VaryTransition, s.VaryEmission = shifted(s.VaryTransition, step), shifted(s.VaryEmission, step)
				rest := p.seq.Slice(step, p.seq.Len())
				_, logLik := newJoint(problem{must(ssm.NewLinearGaussian(s)), rest}).seeing(1, rest.Len())
				return logLik
			}
			z := r.vector(n)
			want := logDensity(z)
			nearScalar(t, "the log likelihood", likelihood.LogProb(z), want, tight)
			precision, shift, err := likelihood.Information()
			ok(err)
			quadratic := floats.Dot(shift, z) - 0.5*mat.Inner(vec(z...), precision, vec(z...))
			nearScalar(t, "the information form", quadratic+logDensity(make([]float64, n)), want, tight)
		}
	})
}

func shifted(vary func(*ssm.Affine, ssm.Step) error, by int) func(*ssm.Affine, ssm.Step) error {
	if vary == nil {
		return nil
	}
	return func(dst *ssm.Affine, step ssm.Step) error {
		step.Index += by
		return vary(dst, step)
	}
}

// units are what states and observations are multiplied by.
type units struct{ state, obs []float64 }

func drawUnits(t *rapid.T, d ssm.Dims) units {
	r := newRandom(rapid.Uint64().Draw(t, "units"))
	draw := func(n int) (scales []float64) {
		for range n {
			scales = append(scales, math.Pow(10, 60*r.Float64()-30))
		}
		return scales
	}
	return units{draw(d.State), draw(d.Obs)}
}

func scaleSym(cov *mat.SymDense, by []float64) {
	for i := range by {
		for j := range i + 1 {
			cov.SetSym(i, j, cov.At(i, j)*by[i]*by[j])
		}
	}
}

func (u units) convert(p problem) problem {
	scale := func(a *ssm.Affine, out []float64) {
		a.State.Apply(func(i, j int, v float64) float64 { return v * out[i] / u.state[j] }, a.State)
		if a.Control != nil {
			a.Control.Apply(func(i, _ int, v float64) float64 { return v * out[i] }, a.Control)
		}
		floats.Mul(a.Offset, out)
		scaleSym(a.Cov, out)
	}
	s := p.model.System()
	floats.Mul(s.InitialMean, u.state)
	scaleSym(s.InitialCov, u.state)
	scale(&s.Transition, u.state)
	scale(&s.Emission, u.obs)
	if transition, emission := s.VaryTransition, s.VaryEmission; transition != nil {
		s.VaryTransition = func(dst *ssm.Affine, step ssm.Step) error { defer scale(dst, u.state); return transition(dst, step) }
		s.VaryEmission = func(dst *ssm.Affine, step ssm.Step) error { defer scale(dst, u.obs); return emission(dst, step) }
	}
	var x mat.Dense
	x.Apply(func(_, j int, v float64) float64 { return v * u.obs[j] }, p.seq.X)
	return problem{must(ssm.NewLinearGaussian(s)), ssm.Sequence{X: &x, U: p.seq.U}}
}

// logJacobian returns what a change of units takes from the log likelihood of seq.
func (u units) logJacobian(seq ssm.Sequence) (sum float64) {
	for t := range seq.Len() {
		for j, v := range seq.X.RawRowView(t) {
			if !math.IsNaN(v) {
				sum += math.Log(u.obs[j])
			}
		}
	}
	return sum
}

func TestUnitsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t)
		u := drawUnits(t, p.model.Dims())
		q := u.convert(p)
		model, settings, tolerance := drawMethod(t, q.model)
		back := make([]float64, len(u.state))
		for i, v := range u.state {
			back[i] = 1 / v
		}
		for _, run := range []func(ssm.GaussianModel, ssm.Sequence, kalman.Settings) (*kalman.Estimate, error){kalman.Run, kalman.Smooth} {
			want, got := must(run(p.model, p.seq, kalman.Settings{})), must(run(model, q.seq, settings))
			nearScalar(t, "the log likelihood", got.LogLik+u.logJacobian(p.seq), want.LogLik, tolerance)
			for step := range p.seq.Len() {
				floats.Mul(got.Mean().RawRowView(step), back)
				scaleSym(got.Covariance(step), back)
				near(t, "the covariance", got.Covariance(step), want.Covariance(step), tolerance)
			}
			near(t, "the mean", got.Mean(), want.Mean(), tolerance)
		}
	})
}

func TestManySequences(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s, r := drawShape(rt), newRandom(rapid.Uint64().Draw(rt, "seed"))
		p := r.problem(s)
		seqs := make([]ssm.Sequence, rapid.IntRange(0, 11).Draw(rt, "sequences"))
		for i := range seqs {
			if seqs[i] = r.sequence(p.model, 1+r.IntN(s.steps), s.gaps); r.IntN(8) == 0 {
				seqs[i].Durations = make([]float64, seqs[i].Len())
				floats.AddConst(2, seqs[i].Durations)
			}
		}
		settings := kalman.Settings{Workers: 3}
		logLiks := must(kalman.LogLikAll(t.Context(), p.model, seqs, settings))
		if !floats.Equal(logLiks, must(kalman.LogLikAll(t.Context(), p.model, seqs, kalman.Settings{Workers: 1}))) {
			rt.Fatalf("the log likelihoods depend on the workers")
		}
		filtered, smoothed := must(kalman.RunAll(t.Context(), p.model, seqs, settings)), must(kalman.SmoothAll(t.Context(), p.model, seqs, settings))
		for i, seq := range seqs {
			j, logLik := newJoint(problem{p.model, seq}).seeing(0, seq.Len())
			nearScalar(rt, "the log likelihood", logLiks[i], logLik, tight)
			j.checkStep(rt, "the last filtered", j.z(seq.Len()-1), &filtered[i].Marginals, seq.Len()-1, tight)
			j.checkStep(rt, "the first smoothed", j.z(0), &smoothed[i].Marginals, 0, tight)
		}
	})
}
