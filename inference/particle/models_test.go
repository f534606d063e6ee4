package particle_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

var nan = math.NaN()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// trimmed returns n, or a share of it in a short run.
func trimmed(n int) int {
	if testing.Short() {
		return n / 8
	}
	return n
}

// within fails unless the mean of independent values is want, within 4.5 standard
// errors. The error must be below sharp, or the test would notice nothing.
func within(t *testing.T, name string, values []float64, want, sharp float64) {
	t.Helper()
	mean, sd := stat.MeanStdDev(values, nil)
	stdErr := sd / math.Sqrt(float64(len(values)))
	if !(math.Abs(mean-want) <= 4.5*stdErr+1e-12) || stdErr > sharp && !testing.Short() {
		t.Errorf("%s is %.4f ± %.4f, want %.4f ± %v", name, mean, stdErr, want, sharp)
	}
}

// near fails unless got has the moments of want, within tolerance standard deviations.
func near(t *testing.T, name string, got sampling.Weighted, mean []float64, cov *mat.SymDense, tolerance float64) {
	t.Helper()
	gotMean, gotCov := got.Mean(), got.Covariance()
	for i := range gotMean {
		if !(math.Abs(gotMean[i]-mean[i]) <= tolerance*math.Sqrt(cov.At(i, i))) {
			t.Errorf("%s: mean %d is %.4f, want %.4f", name, i, gotMean[i], mean[i])
		}
		for j := range i + 1 {
			if !(math.Abs(gotCov.At(i, j)-cov.At(i, j)) <= math.Sqrt2*tolerance*math.Sqrt(cov.At(i, i)*cov.At(j, j))) {
				t.Errorf("%s: covariance %d,%d is %.4f, want %.4f", name, i, j, gotCov.At(i, j), cov.At(i, j))
			}
		}
	}
}

func normalLogProb(x, mean, variance float64) float64 {
	return distuv.Normal{Mu: mean, Sigma: math.Sqrt(variance)}.LogProb(x)
}

func series(x ...float64) ssm.Sequence { return ssm.Sequence{X: mat.NewDense(len(x), 1, x)} }

// problem is a model and data, with a linear system whose leading states and whose
// observations have the same distribution.
type problem struct {
	model ssm.Model
	exact *ssm.LinearGaussian
	seq   ssm.Sequence
}

func (p problem) logLik() float64 { return must(kalman.LogLik(p.exact, p.seq, kalman.Settings{})) }

// controlled has controls, feedthrough, uneven durations, and gaps of both kinds.
func controlled() problem {
	m := must(ssm.NewLinearGaussian(ssm.LinearSystem{
		InitialMean: []float64{0.5, -0.5}, InitialCov: mat.NewSymDense(2, []float64{1, 0.3, 0.3, 0.8}),
		Transition: ssm.Affine{
			State: mat.NewDense(2, 2, []float64{0.8, 0.3, -0.2, 0.7}), Control: mat.NewDense(2, 1, []float64{1, -0.5}),
			Cov: mat.NewSymDense(2, []float64{0.4, 0.1, 0.1, 0.3}),
		},
		Emission: ssm.Affine{
			State: mat.NewDense(2, 2, []float64{1, 0.2, -0.3, 1}), Control: mat.NewDense(2, 1, []float64{0.7, 0}),
			Cov: mat.NewSymDense(2, []float64{1.2, 0.4, 0.4, 1.5}),
		},
	}))
	return problem{m, m, ssm.Sequence{
		X:         mat.NewDense(7, 2, []float64{1.6, -0.4, 0.2, nan, nan, nan, 0.9, -0.3, 3.5, -2.6, nan, -1.5, 0.4, -1.7}),
		U:         mat.NewDense(7, 1, []float64{1, -1, 0.5, 1, 0, -0.5, 0.3}),
		Durations: []float64{1, 1, 1, 2, 1, 1, 1},
	}}
}

// scalar is z' = a z + N(0, q), x = z + N(0, r), from z = N(0, 1).
type scalar struct{ a, q, r float64 }

func (s scalar) model() (*ssm.LinearGaussian, error) {
	one := func(v float64) []float64 { return []float64{v} }
	return ssm.NewLinearGaussian(ssm.LinearSystem{
		InitialMean: one(0), InitialCov: mat.NewSymDense(1, one(1)),
		Transition: ssm.Affine{State: mat.NewDense(1, 1, one(s.a)), Cov: mat.NewSymDense(1, one(s.q))},
		Emission:   ssm.Affine{State: mat.NewDense(1, 1, one(1)), Cov: mat.NewSymDense(1, one(s.r))},
	})
}

var drift = scalar{a: 0.9, q: 0.5, r: 0.7}

func (s scalar) problem() problem {
	m := must(s.model())
	return problem{m, m, series(0.8, 1.9, nan, 0.3, -1.2, -0.4, nan, 1.1)}
}

// evidence is the function exp(shift·z - precision·z²/2) of a state.
type evidence struct{ precision, shift float64 }

// observe multiplies e by the emission density of x.
func (s scalar) observe(e evidence, x float64) evidence {
	if math.IsNaN(x) {
		return e
	}
	return evidence{e.precision + 1/s.r, e.shift + x/s.r}
}

// back returns the expectation of e given the state before.
func (s scalar) back(e evidence) evidence {
	damping := 1 / (1 + s.q*e.precision)
	return evidence{s.a * s.a * e.precision * damping, s.a * e.shift * damping}
}

// guide returns the best proposal and twist given what is known of each step's state.
func (s scalar) guide(known func(particle.Move) evidence) (particle.Proposal, particle.Twist) {
	draw := func(dst *mat.Dense, logProb []float64, z *mat.Dense, move particle.Move, src *sampling.Stream) error {
		e := known(move)
		for i := range logProb {
			mean, variance := 0.0, 1.0
			if z != nil {
				mean, variance = s.a*z.At(i, 0), s.q
			}
			precision := 1/variance + e.precision
			mean = (mean/variance + e.shift) / precision
			dst.Set(i, 0, mean+src.NormFloat64()/math.Sqrt(precision))
			logProb[i] = normalLogProb(dst.At(i, 0), mean, 1/precision)
		}
		return nil
	}
	twist := func(dst []float64, z *mat.Dense, move particle.Move) error {
		e := s.back(known(move))
		for i := range dst {
			// The constant shows that a twist's scale does not matter.
			dst[i] = 900 + z.At(i, 0)*(e.shift-e.precision*z.At(i, 0)/2)
		}
		return nil
	}
	return must(particle.NewProposal(must(s.model()), draw)), particle.TwistFunc(twist)
}

// oneStep looks at the next observation alone.
func (s scalar) oneStep() (particle.Proposal, particle.Twist) {
	return s.guide(func(move particle.Move) evidence { return s.observe(evidence{}, move.X[0]) })
}

// allSteps is the optimal proposal and the exact backward filter.
func (s scalar) allSteps(seq ssm.Sequence) (particle.Proposal, particle.Twist) {
	known := make([]evidence, seq.Len()+1)
	for t := seq.Len() - 1; t >= 0; t-- {
		known[t] = s.observe(s.back(known[t+1]), seq.X.At(t, 0))
	}
	return s.guide(func(move particle.Move) evidence { return known[move.To.Index] })
}

// echo feeds observations back, and its initial state reads the first control:
// z = N(u, 1), x = z + N(0, r), z' = a z + k x + u + N(0, q). The linear system holds
// x as a second state, and is right for a first control of start.
func echo() problem {
	const a, k, q, r, start = 0.3, 0.6, 0.4, 0.8, 2
	mean := func(z []float64, step ssm.Step) float64 { return a*z[0] + k*step.Observed.At(0, 0) + step.Control[0] }
	model := must(ssm.NewFuncModel(ssm.Funcs{
		Dims:    ssm.Dims{State: 1, Obs: 1, Control: 1, Feedthrough: true, Feedback: true},
		Initial: func(dst []float64, step ssm.Step, src *sampling.Stream) { dst[0] = step.Control[0] + src.NormFloat64() },
		Transition: func(dst, z []float64, step ssm.Step, src *sampling.Stream) {
			dst[0] = mean(z, step) + math.Sqrt(q)*src.NormFloat64()
		},
		Emission: func(dst, z []float64, _ ssm.Step, src *sampling.Stream) {
			dst[0] = z[0] + math.Sqrt(r)*src.NormFloat64()
		},
		InitialLogProb:    func(z []float64, step ssm.Step) float64 { return normalLogProb(z[0], step.Control[0], 1) },
		TransitionLogProb: func(next, z []float64, step ssm.Step) float64 { return normalLogProb(next[0], mean(z, step), q) },
		EmissionLogProb:   func(x, z []float64, _ ssm.Step) float64 { return normalLogProb(x[0], z[0], r) },
	}))
	exact := must(ssm.NewLinearGaussian(ssm.LinearSystem{
		InitialMean: []float64{start, start}, InitialCov: mat.NewSymDense(2, []float64{1, 1, 1, 1 + r}),
		Transition: ssm.Affine{
			State: mat.NewDense(2, 2, []float64{a, k, a, k}), Control: mat.NewDense(2, 1, []float64{1, 1}),
			Cov: mat.NewSymDense(2, []float64{q, q, q, q + r}),
		},
		Emission: ssm.Affine{State: mat.NewDense(1, 2, []float64{0, 1}), Control: mat.NewDense(1, 1, nil), Cov: mat.NewSymDense(1, nil)},
	}))
	seq := series(2.7, 3.5, nan, 3.9, 2.1, nan, nan, 2.6)
	seq.U = mat.NewDense(8, 1, []float64{start, -1, 0.5, 0, 1, -0.5, 0, 1})
	return problem{model, exact, seq}
}

// variant is a filter for a problem.
type variant struct {
	problem
	settings particle.Settings
}

// variants returns every kind of filter.
func variants() map[string]variant {
	p := drift.problem()
	proposal, lookahead := drift.oneStep()
	// A guide for the wrong system is no longer optimal, but must stay correct.
	_, twist := scalar{0.7, 0.9, 1.1}.allSteps(p.seq)
	smoothing, _ := drift.allSteps(p.seq)
	return map[string]variant{
		"bootstrap":     {p, particle.Settings{}},
		"controlled":    {controlled(), particle.Settings{}},
		"feedback":      {echo(), particle.Settings{}},
		"guided":        {p, particle.Settings{Proposal: proposal, Criterion: sampling.ESSBelow(0.8)}},
		"auxiliary":     {p, particle.Settings{Twist: lookahead, Criterion: sampling.ESSBelow(0.8)}},
		"fully adapted": {p, particle.Settings{Proposal: proposal, Twist: lookahead, Criterion: sampling.Always}},
		"twisted":       {p, particle.Settings{Proposal: smoothing, Twist: twist, Criterion: sampling.ESSBelow(0.97)}},
	}
}

// observe gives step t of the problem's sequence to a filter.
func (p problem) observe(f *particle.Filter, t int) (particle.Update, error) {
	return f.Observe(p.seq.X.RawRowView(t), p.model.Dims().EmissionStep(p.seq.Step(t)).Control...)
}

func (p problem) predict(f *particle.Filter, t int) error {
	step := p.seq.Step(t)
	return f.PredictFor(step.Duration, step.Control)
}

// walk returns a random walk that is observed with noise, to be spoilt by a test.
func walk() ssm.Funcs {
	return ssm.Funcs{
		Dims:              ssm.Dims{State: 1, Obs: 1},
		Initial:           func(dst []float64, _ ssm.Step, src *sampling.Stream) { dst[0] = src.NormFloat64() },
		Transition:        func(dst, z []float64, _ ssm.Step, src *sampling.Stream) { dst[0] = z[0] + src.NormFloat64() },
		Emission:          func(dst, z []float64, _ ssm.Step, src *sampling.Stream) { dst[0] = z[0] + src.NormFloat64() },
		TransitionLogProb: func(next, z []float64, _ ssm.Step) float64 { return normalLogProb(next[0], z[0], 1) },
		EmissionLogProb:   func(x, z []float64, _ ssm.Step) float64 { return normalLogProb(x[0], z[0], 1) },
	}
}
