package ssm_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sameMatrix(t *testing.T, what string, got, want mat.Matrix, tolerance float64) {
	t.Helper()
	if !mat.EqualApprox(got, want, tolerance) {
		t.Errorf("%s is\n%v\nwant\n%v", what, mat.Formatted(got), mat.Formatted(want))
	}
}

// normalView returns standard normal entries, as a view of a wider matrix if wide.
func normalView(rows, cols int, wide bool, src *sampling.Stream) *mat.Dense {
	stride := cols
	if wide {
		stride += 2
	}
	m := mat.NewDense(rows, stride, nil)
	src.Normal(m.RawMatrix().Data)
	return m.Slice(0, rows, 0, cols).(*mat.Dense)
}

func randomLinearSystem(n, m int, src *sampling.Stream) ssm.LinearSystem {
	part := func(out int) ssm.Affine {
		a := ssm.Affine{State: normalView(out, n, true, src), Control: normalView(out, 2, true, src), Offset: make([]float64, out), Cov: new(mat.SymDense)}
		src.Normal(a.Offset)
		a.Cov.SymOuterK(0.2, normalView(out, out+3, false, src))
		return a
	}
	start := part(n)
	return ssm.LinearSystem{InitialMean: start.Offset, InitialCov: start.Cov, Transition: part(n), Emission: part(m)}
}

func affineMean(a ssm.Affine, z, u []float64) []float64 {
	mean := make([]float64, len(a.Offset))
	for i := range mean {
		mean[i] = floats.Dot(a.State.RawRowView(i), z) + floats.Dot(a.Control.RawRowView(i), u) + a.Offset[i]
	}
	return mean
}

type scoredGaussian interface {
	ssm.Model
	ssm.InitialScorer
	ssm.TransitionScorer
	ssm.EmissionScorer
	ssm.Fingerprinter
	ssm.GaussianModel
}

// everyForm returns s as a constant linear system, as a varying one, and as
// functions with constant and with varying noise.
func everyForm(t *testing.T, s ssm.LinearSystem) []scoredGaussian {
	t.Helper()
	varying := randomLinearSystem(len(s.InitialMean), len(s.Emission.Offset), sampling.NewStream(9))
	varying.InitialMean, varying.InitialCov = s.InitialMean, s.InitialCov
	varying.VaryTransition = func(dst *ssm.Affine, _ ssm.Step) error { *dst = s.Transition.Clone(); return nil }
	varying.VaryEmission = func(dst *ssm.Affine, _ ssm.Step) error { *dst = s.Emission.Clone(); return nil }
	var models []scoredGaussian
	for i, system := range []ssm.LinearSystem{s, varying} {
		linear, err := ssm.NewLinearGaussian(system)
		noError(t, err)
		part := func(a, base ssm.Affine) ssm.Nonlinear {
			p := ssm.Nonlinear{Cov: base.Cov, Mean: func(dst, z []float64, step ssm.Step) { copy(dst, affineMean(a, z, step.Control)) }}
			if i > 0 {
				p.VaryCov = func(dst *mat.SymDense, _ []float64, _ ssm.Step) { dst.CopySym(a.Cov) }
			}
			return p
		}
		functions, err := ssm.NewNonlinearGaussian(ssm.NonlinearSystem{
			InitialMean: s.InitialMean, InitialCov: s.InitialCov, Controls: 2, Feedthrough: true,
			Transition: part(s.Transition, system.Transition), Emission: part(s.Emission, system.Emission),
		})
		noError(t, err)
		models = append(models, linear, functions)
	}
	return models
}

var controlledStep = ssm.Step{Control: []float64{0.5, -2}, Duration: 1}

func TestGaussianDensities(t *testing.T) {
	const rows = 7
	src := sampling.NewStream(1)
	for _, size := range [][2]int{{1, 1}, {1, 3}, {4, 1}, {5, 6}} {
		n, m := size[0], size[1]
		s := randomLinearSystem(n, m, src)
		for i, model := range everyForm(t, s) {
			z, next, x := normalView(rows, n, i%2 == 1, src), normalView(rows, n, true, src), normalView(1, m, false, src).RawRowView(0)
			var seen []int
			var values []float64
			for j := range x {
				if j%3 == 1 && i > 0 {
					x[j] = math.NaN()
				} else {
					seen, values = append(seen, j), append(values, x[j])
				}
			}
			got, want := mat.NewDense(3, rows, nil), mat.NewDense(3, rows, nil)
			noError(t, errors.Join(
				model.InitialLogProb(got.RawRowView(0), z, controlledStep),
				model.TransitionLogProb(got.RawRowView(1), next, z, controlledStep),
				model.EmissionLogProb(got.RawRowView(2), x, z, controlledStep)))
			for k := range rows {
				initial, _ := distmv.NewNormal(s.InitialMean, s.InitialCov, nil)
				transition, _ := distmv.NewNormal(affineMean(s.Transition, z.RawRowView(k), controlledStep.Control), s.Transition.Cov, nil)
				emission, _ := distmv.NewNormal(affineMean(s.Emission, z.RawRowView(k), controlledStep.Control), s.Emission.Cov, nil)
				emission, _ = emission.MarginalNormal(seen, nil)
				want.SetCol(k, []float64{initial.LogProb(z.RawRowView(k)), transition.LogProb(next.RawRowView(k)), emission.LogProb(values)})
			}
			sameMatrix(t, "the log densities", got, want, 1e-10)

			floats.AddConst(math.NaN(), x)
			noError(t, model.EmissionLogProb(got.RawRowView(2), x, z, controlledStep))
			sameMatrix(t, "the log density of nothing", got.RowView(2), mat.NewVecDense(rows, nil), 0)
		}
	}
}

func TestGaussianSamples(t *testing.T) {
	const rows = 20_000
	src := sampling.NewStream(1)
	for _, n := range []int{1, 3} {
		s := randomLinearSystem(n, 2, src)
		s.Emission.Cov = mat.NewSymDense(2, []float64{0.25, 0.5, 0.5, 1})
		for i, model := range everyForm(t, s) {
			z, next, x := normalView(rows, n, i == 2, src), normalView(rows, n, i == 2, src), normalView(rows, 2, true, src)
			noError(t, errors.Join(
				model.SampleInitial(z, controlledStep, src),
				model.SampleTransition(next, z, controlledStep, src),
				model.SampleEmission(x, z, controlledStep, src)))
			for k := range rows {
				floats.Sub(next.RawRowView(k), affineMean(s.Transition, z.RawRowView(k), controlledStep.Control))
				floats.Sub(x.RawRowView(k), affineMean(s.Emission, z.RawRowView(k), controlledStep.Control))
				floats.Sub(z.RawRowView(k), s.InitialMean)
			}
			for noise, want := range map[*mat.Dense]*mat.SymDense{z: s.InitialCov, next: s.Transition.Cov, x: s.Emission.Cov} {
				var moments mat.SymDense
				moments.SymOuterK(1.0/rows, noise.T())
				sameMatrix(t, "the noise's second moments", &moments, want, 0.05)
			}
			if r := stat.Correlation(mat.Col(nil, 0, x), mat.Col(nil, 1, x), nil); r < 1-1e-12 {
				t.Errorf("noise of rank one has a correlation of %v", r)
			}
			if err := model.EmissionLogProb(make([]float64, rows), []float64{0, 0}, z, controlledStep); !errors.Is(err, ssm.ErrCapability) {
				t.Errorf("the density of singular noise gives %v", err)
			}
			noError(t, model.EmissionLogProb(make([]float64, rows), []float64{0, math.NaN()}, z, controlledStep))
			if err := model.SampleEmission(next, z, controlledStep, src); !errors.Is(err, ssm.ErrShape) {
				t.Errorf("a wrong shape gives %v", err)
			}
		}
	}
}

func TestBadLinearSystems(t *testing.T) {
	for name, c := range map[string]struct {
		alter func(*ssm.LinearSystem)
		want  error
	}{
		"no start":        {func(s *ssm.LinearSystem) { s.InitialMean = nil }, ssm.ErrShape},
		"no Q":            {func(s *ssm.LinearSystem) { s.Transition.Cov = nil }, ssm.ErrShape},
		"no H":            {func(s *ssm.LinearSystem) { s.Emission.State = nil }, ssm.ErrShape},
		"short offset":    {func(s *ssm.LinearSystem) { s.Emission.Offset = []float64{1} }, ssm.ErrShape},
		"unlike controls": {func(s *ssm.LinearSystem) { s.Emission.Control = mat.NewDense(3, 1, nil) }, ssm.ErrShape},
		"NaN in A":        {func(s *ssm.LinearSystem) { s.Transition.State.Set(1, 0, math.NaN()) }, ssm.ErrSettings},
		"indefinite R":    {func(s *ssm.LinearSystem) { s.Emission.Cov.SetSym(0, 2, 100) }, ssm.ErrCovariance},
		"negative start":  {func(s *ssm.LinearSystem) { s.InitialCov.SetSym(1, 1, -1e-20) }, ssm.ErrCovariance},
	} {
		s := randomLinearSystem(2, 3, sampling.NewStream(1))
		c.alter(&s)
		if _, err := ssm.NewLinearGaussian(s); !errors.Is(err, c.want) {
			t.Errorf("%s gives %v, want %v", name, err, c.want)
		}
	}
}

func TestGaussianFingerprints(t *testing.T) {
	s := randomLinearSystem(2, 3, sampling.NewStream(1))
	first := everyForm(t, s)[:2]
	seen := map[string]bool{first[0].Fingerprint(): true, first[1].Fingerprint(): true}
	for _, model := range everyForm(t, first[0].(*ssm.LinearGaussian).System())[:2] {
		if !seen[model.Fingerprint()] {
			t.Errorf("a copy has another fingerprint")
		}
	}
	for _, a := range []ssm.Affine{s.Transition, s.Emission} {
		for _, v := range []*float64{&s.InitialMean[1], &a.State.RawRowView(1)[1], &a.Control.RawRowView(1)[0], &a.Offset[0], &a.Cov.RawSymmetric().Data[0]} {
			*v++
			for _, model := range everyForm(t, s)[:2] {
				if seen[model.Fingerprint()] {
					t.Errorf("a changed %T has an old fingerprint", model)
				}
				seen[model.Fingerprint()] = true
			}
		}
	}
}

func TestAnglesWrapDensities(t *testing.T) {
	part := ssm.Nonlinear{Cov: mat.NewSymDense(1, []float64{1}), Wrap: ssm.Angles(0), Mean: func(dst, z []float64, _ ssm.Step) { dst[0] = z[0] }}
	model, err := ssm.NewNonlinearGaussian(ssm.NonlinearSystem{InitialMean: []float64{0}, InitialCov: part.Cov, Transition: part, Emission: part})
	noError(t, err)
	got := make([]float64, 2)
	noError(t, model.EmissionLogProb(got, []float64{3}, mat.NewDense(2, 1, []float64{3.5, 3.5 - 4*math.Pi}), ssm.Step{}))
	if math.Abs(got[0]-got[1]) > 1e-12 {
		t.Errorf("equal angles have the log densities %v", got)
	}
	s := model.System()
	s.Emission.Wrap = ssm.Angles(1)
	if _, err := ssm.NewNonlinearGaussian(s); !errors.Is(err, ssm.ErrShape) {
		t.Errorf("an angle in a column too many gives %v", err)
	}
}
