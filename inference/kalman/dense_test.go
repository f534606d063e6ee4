package kalman_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// This file has the random systems of the property tests, and their oracle: the
// joint Gaussian of all states and observations, conditioned with no recursion.

var nan = math.NaN()

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// must returns v, and fails the test by a panic if there is an error.
func must[T any](v T, err error) T {
	ok(err)
	return v
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func vec(v ...float64) *mat.VecDense { return mat.NewVecDense(len(v), v) }

func diagonal(v ...float64) *mat.SymDense {
	m := mat.NewSymDense(len(v), nil)
	for i, x := range v {
		m.SetSym(i, i, x)
	}
	return m
}

func series(cols int, x ...float64) ssm.Sequence {
	return ssm.Sequence{X: mat.NewDense(len(x)/cols, cols, x)}
}

func product(factors ...mat.Matrix) *mat.Dense {
	var p mat.Dense
	p.Product(factors...)
	return &p
}

// near fails unless got and want agree to tolerance, relative to one or to want's size.
func near(t tester, what string, got, want mat.Matrix, tolerance float64) {
	t.Helper()
	var difference mat.Dense
	difference.Sub(got, want)
	if math.IsNaN(mat.Sum(&difference)) || mat.Norm(&difference, math.Inf(1)) > tolerance*max(1, mat.Norm(want, math.Inf(1))) {
		t.Fatalf("%s is\n%.12g\nwant\n%.12g", what, mat.Formatted(got), mat.Formatted(want))
	}
}

func nearScalar(t tester, what string, got, want, tolerance float64) {
	t.Helper()
	near(t, what, vec(got), vec(want), tolerance)
}

type random struct{ *rand.Rand }

func newRandom(seed uint64) random { return random{rand.New(sampling.NewStream(seed))} }

func (r random) matrix(rows, cols int, scale float64) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	m.Apply(func(int, int, float64) float64 { return scale * r.NormFloat64() }, m)
	return m
}

func (r random) vector(n int) []float64 { return r.matrix(1, n, 1).RawRowView(0) }

// covariance returns a matrix of the given rank, well conditioned if that is n.
func (r random) covariance(n, rank int) *mat.SymDense {
	cov := mat.NewSymDense(n, nil)
	if rank == n {
		cov = diagonal(slices.Repeat([]float64{0.3}, n)...)
	}
	if rank > 0 && (rank < n || r.IntN(4) > 0) {
		cov.SymRankK(cov, 1/float64(n), r.matrix(n, rank, 1))
	}
	return cov
}

func largestSingularValue(m *mat.Dense) float64 {
	var svd mat.SVD
	svd.Factorize(m, mat.SVDNone)
	return svd.Values(nil)[0]
}

// shape says what kind of system to draw.
type shape struct {
	states, obs, controls, steps int
	qRank, rRank, startRank      int
	varying, feedthrough         bool
	gaps                         float64
}

func plainShape(states, obs, steps int) shape {
	return shape{states: states, obs: obs, steps: steps, qRank: states, rRank: obs, startRank: states, gaps: 0.2}
}

// drawShape covers every unrolled size and several vectors' width. R is singular
// only where Q and the start keep the observations' covariance regular.
func drawShape(t *rapid.T) shape {
	n := rapid.OneOf(rapid.IntRange(1, 7), rapid.IntRange(1, 30)).Draw(t, "states")
	s := plainShape(n, rapid.IntRange(1, 9).Draw(t, "obs"), rapid.IntRange(1, 6).Draw(t, "steps"))
	s.controls, s.varying = rapid.IntRange(0, 2).Draw(t, "controls"), rapid.Bool().Draw(t, "varying")
	s.feedthrough = s.controls > 0 && rapid.Bool().Draw(t, "feedthrough")
	s.gaps = rapid.SampledFrom([]float64{0, 0.3}).Draw(t, "gaps")
	switch rapid.IntRange(0, 2).Draw(t, "singular") {
	case 1:
		s.qRank, s.startRank = rapid.IntRange(0, n).Draw(t, "qRank"), rapid.IntRange(0, n).Draw(t, "startRank")
	case 2:
		s.rRank = rapid.IntRange(max(0, s.obs-n/2), s.obs).Draw(t, "rRank")
	}
	return s
}

type problem struct {
	model *ssm.LinearGaussian
	seq   ssm.Sequence
}

func drawProblem(t *rapid.T) problem {
	return newRandom(rapid.Uint64().Draw(t, "seed")).problem(drawShape(t))
}

func (r random) problem(s shape) problem {
	part := func(out, controls, rank int) (ssm.Affine, func(*ssm.Affine, ssm.Step) error) {
		parts := make([]ssm.Affine, s.steps)
		for t := range parts {
			parts[t] = ssm.Affine{State: r.matrix(out, s.states, 0.8/math.Sqrt(float64(s.states))), Offset: r.vector(out), Cov: r.covariance(out, rank)}
			if a := parts[t].State; out == s.states {
				a.Scale(min(1, 1/largestSingularValue(a)), a) // long sequences must not explode
			}
			if controls > 0 {
				parts[t].Control = r.matrix(out, controls, 1)
			}
			if !s.varying {
				return parts[0], nil
			}
		}
		return parts[0], func(dst *ssm.Affine, step ssm.Step) error {
			*dst = parts[step.Index].Clone()
			return nil
		}
	}
	system := ssm.LinearSystem{InitialMean: r.vector(s.states), InitialCov: r.covariance(s.states, s.startRank)}
	fed := 0
	if s.feedthrough {
		fed = s.controls
	}
	system.Transition, system.VaryTransition = part(s.states, s.controls, s.qRank)
	system.Emission, system.VaryEmission = part(s.obs, fed, s.rRank)
	model := must(ssm.NewLinearGaussian(system))
	return problem{model, r.sequence(model, s.steps, s.gaps)}
}

func (r random) sequence(model ssm.Model, steps int, gaps float64) ssm.Sequence {
	var u *mat.Dense
	if c := model.Dims().Control; c > 0 {
		u = r.matrix(steps, c, 1)
	}
	seq, _, err := ssm.Simulate(model, steps, u, sampling.NewStream(r.Uint64()))
	ok(err)
	seq.X.Apply(func(_, _ int, v float64) float64 {
		if r.Float64() < gaps {
			return nan
		}
		return v
	}, seq.X)
	return seq
}

// joint is a Gaussian over z[0], x[0], z[1], x[1] and so on.
type joint struct {
	problem
	n, m int
	mean *mat.VecDense
	cov  *mat.Dense
}

func newJoint(p problem) joint {
	d, s := p.model.Dims(), p.model.System()
	j := joint{problem: p, n: d.State, m: d.Obs}
	size := p.seq.Len() * (j.n + j.m)
	// The variables solve (I - links)·v = shift + noise.
	system, noise, shift := mat.NewDense(size, size, nil), mat.NewDense(size, size, nil), make([]float64, size)
	put := func(rows, from []int, a ssm.Affine, u []float64) {
		a.Shift(shift[rows[0]:][:len(rows)], u)
		for i, row := range rows {
			system.Set(row, row, 1)
			for k, col := range from {
				system.Set(row, col, -a.State.At(i, k))
			}
			for k, col := range rows {
				noise.Set(row, col, a.Cov.At(i, k))
			}
		}
	}
	put(j.z(0), nil, ssm.Affine{Offset: s.InitialMean, Cov: s.InitialCov}, nil)
	for t := range p.seq.Len() {
		var transition, emission ssm.Affine
		step := p.seq.Step(t)
		ok(p.model.EmissionAt(&emission, step))
		put(j.x(t), j.z(t), emission, step.Control)
		if t+1 < p.seq.Len() {
			ok(p.model.TransitionAt(&transition, step))
			put(j.z(t+1), j.z(t), transition, step.Control)
		}
	}
	var inverse mat.Dense
	ok(inverse.Inverse(system))
	j.mean, j.cov = mat.VecDenseCopyOf(product(&inverse, vec(shift...)).ColView(0)), product(&inverse, noise, inverse.T())
	return j
}

func span(from, count int) (indices []int) {
	for i := range count {
		indices = append(indices, from+i)
	}
	return indices
}

func (j joint) z(t int) []int { return span(t*(j.n+j.m), j.n) }
func (j joint) x(t int) []int { return span(t*(j.n+j.m)+j.n, j.m) }

func (j joint) meanOf(rows []int) *mat.VecDense {
	v := mat.NewVecDense(len(rows), nil)
	for i, row := range rows {
		v.SetVec(i, j.mean.AtVec(row))
	}
	return v
}

func (j joint) covOf(rows, cols []int) *mat.Dense {
	m := mat.NewDense(len(rows), len(cols), nil)
	m.Apply(func(i, k int, _ float64) float64 { return j.cov.At(rows[i], cols[k]) }, m)
	return m
}

// given conditions on the values of some variables, and returns their log density too.
func (j joint) given(indices []int, values []float64) (joint, float64) {
	if len(indices) == 0 {
		return j, 0
	}
	all, cov := span(0, j.mean.Len()), j.covOf(indices, indices)
	var miss, weighted, mean mat.VecDense
	var solved, rest mat.Dense
	miss.SubVec(vec(values...), j.meanOf(indices))
	ok(weighted.SolveVec(cov, &miss))
	ok(solved.Solve(cov, j.covOf(indices, all)))
	mean.MulVec(solved.T(), &miss)
	mean.AddVec(&mean, j.mean)
	rest.Sub(j.cov, product(j.covOf(all, indices), &solved))
	j.mean, j.cov = &mean, &rest
	logDet, _ := mat.LogDet(cov)
	return j, -0.5 * (mat.Dot(&miss, &weighted) + logDet + float64(len(indices))*math.Log(2*math.Pi))
}

// seeing conditions on the observations from one step up to, but not including, another.
func (j joint) seeing(from, to int) (joint, float64) {
	var indices []int
	var values []float64
	for t := from; t < to; t++ {
		for i, v := range j.seq.X.RawRowView(t) {
			if !math.IsNaN(v) {
				indices, values = append(indices, j.x(t)[i]), append(values, v)
			}
		}
	}
	return j.given(indices, values)
}

const tight = 1e-8

func (j joint) check(t tester, what string, rows []int, mean []float64, cov mat.Matrix, tolerance float64) {
	t.Helper()
	near(t, what+" mean", vec(mean...), j.meanOf(rows), tolerance)
	near(t, what+" covariance", cov, j.covOf(rows, rows), tolerance)
}

func (j joint) checkStep(t tester, what string, rows []int, m *kalman.Marginals, step int, tolerance float64) {
	t.Helper()
	j.check(t, what, rows, m.Mean().RawRowView(step), m.Covariance(step), tolerance)
}

// fedAt returns the control that Observe takes at step t.
func (p problem) fedAt(t int) []float64 {
	if p.model.Dims().Feedthrough {
		return p.seq.Step(t).Control
	}
	return nil
}
