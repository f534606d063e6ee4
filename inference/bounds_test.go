package inference_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// solvedSequence is a sequence of the rotating system, with what the Kalman filter knows of it.
type solvedSequence struct {
	gen      *neural.Model
	seq      ssm.Sequence
	logLik   float64
	exact    tabulatedPosterior
	backward *kalman.Backward
}

func succeed[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newSolvedSequence returns a sequence with a missing entry and a missing step, if it is long enough.
func newSolvedSequence(steps int) solvedSequence {
	system := systems.Rotating()
	seqs, _, err := ssm.SimulateMany(system, 1, steps, ssm.Sequence{}, sampling.NewStream(1))
	seq := succeed(seqs, err)[0]
	if steps > 6 {
		seq.X.Set(2, 1, math.NaN())
		seq.X.SetRow(5, []float64{math.NaN(), math.NaN()})
	}
	smoothed := succeed(kalman.Smooth(system, seq, kalman.Settings{}))
	s := solvedSequence{gen: succeed(neural.FromLinear(system)), seq: seq, backward: succeed(kalman.RunBackward(system, seq))}
	s.logLik = succeed(kalman.LogLik(system, seq, kalman.Settings{}))
	first := ssm.Affine{State: mat.NewDense(2, 2, nil), Offset: smoothed.Mean().RawRowView(0), Cov: smoothed.Covariance(0)}
	for _, a := range append([]ssm.Affine{first}, s.backward.Transitions...) {
		var chol mat.Cholesky
		chol.Factorize(a.Cov)
		s.exact.rows = append(s.exact.rows, slices.Concat(a.Offset, mat.DenseCopyOf(a.State).RawMatrix().Data, mat.DenseCopyOf(chol.RawU().T()).RawMatrix().Data))
	}
	s.exact.spread = 1
	return s
}

// gap returns the mean and standard error of a bound, less the log likelihood.
func (s solvedSequence) gap(t *testing.T, q inference.Posterior, bound inference.Bound, n int) (mean, stdErr float64) {
	t.Helper()
	smoother := succeed(inference.NewSmoother(&inference.Model{Generative: s.gen, Posterior: q, Bound: bound}, nn.Runtime{Float64: true}))
	values, err := smoother.Bound(t.Context(), slices.Repeat(ssm.Sequences{s.seq}, n), 1, sampling.NewStream(2))
	if err != nil {
		t.Fatal(err)
	}
	mean, deviation := stat.MeanStdDev(values, nil)
	return mean - s.logLik, deviation / math.Sqrt(float64(n))
}

// tabulatedPosterior has, for each step, the offset, gain and covariance factor of a Gaussian.
type tabulatedPosterior struct {
	rows   [][]float64
	spread float64
}

// stepTable returns rows as a sequence of the batch's size, with the last one as padding.
func stepTable(g *nn.Graph, b *inference.Batch, rows [][]float64) *op.Node {
	padded := slices.Concat(rows, slices.Repeat(rows[len(rows)-1:], b.Steps-len(rows)))
	return op.Broadcast(g.Const(slices.Concat(padded...), b.Steps, 1, len(rows[0])), b.Steps, b.Rows, len(rows[0]))
}

func (q tabulatedPosterior) Sample(g *nn.Graph, gen *neural.Model, b *inference.Batch) inference.Trajectory {
	return inference.Rollout(g, gen, q, b)
}

func (q tabulatedPosterior) Encode(g *nn.Graph, b *inference.Batch) op.Nodes {
	return op.Split(stepTable(g, b, q.rows), -1, 2, 4, 4)
}

func (q tabulatedPosterior) Propose(_ *nn.Graph, at inference.Position) dist.Distribution {
	mean := at.Encoding[0]
	if at.Previous != nil {
		mean = op.Add(mean, op.Sum(op.Mul(op.Reshape(at.Encoding[1], -1, 2, 2), op.Unsqueeze(at.Previous, 1)), -1))
	}
	return dist.FullNormal{Loc: mean, Lower: op.Scale(op.Reshape(at.Encoding[2], -1, 2, 2), q.spread)}
}

// wholePosterior hides that a posterior goes step by step.
type wholePosterior struct{ inference.Posterior }

func TestExactPosteriorMakesBoundsTight(t *testing.T) {
	for _, steps := range []int{1, 2, 13} {
		s := newSolvedSequence(steps)
		for name, c := range map[string]struct {
			q     inference.Posterior
			bound inference.Bound
		}{
			"IWAE of one":             {s.exact, inference.IWAE{Particles: 1}},
			"IWAE":                    {s.exact, inference.IWAE{Particles: 5}},
			"IWAE of whole draws":     {wholePosterior{s.exact}, inference.IWAE{Particles: 5}},
			"FIVO without resampling": {s.exact, inference.FIVO{Particles: 5, Threshold: 1e-9}},
		} {
			if gap, stdErr := s.gap(t, c.q, c.bound, 4); math.Abs(gap) > 1e-9 || stdErr > 1e-9 {
				t.Errorf("%s on %d steps misses the log likelihood by %g ± %g", name, steps, gap, stdErr)
			}
		}
		// The ELBO's divergences are in closed form, so only its mean is exact.
		if gap, stdErr := s.gap(t, s.exact, inference.ELBO{}, 2048); math.Abs(gap) > 3*stdErr || stdErr > 0.1 {
			t.Errorf("the ELBO on %d steps misses the log likelihood by %g ± %g", steps, gap, stdErr)
		}
	}
}

func TestFIVOTightensWithParticles(t *testing.T) {
	s, last := newSolvedSequence(13), math.Inf(-1)
	for _, particles := range []int{2, 16, 256} {
		gap, stdErr := s.gap(t, s.exact, inference.FIVO{Particles: particles, Threshold: 1}, 256)
		if gap > 3*stdErr || gap < last {
			t.Errorf("with %d particles the gap is %g ± %g, and with fewer %g", particles, gap, stdErr, last)
		}
		last = gap
	}
	if last < -0.05 {
		t.Errorf("the last gap is %g", last)
	}
}

func TestWrongPosteriorStaysBelow(t *testing.T) {
	s := newSolvedSequence(13)
	wide := tabulatedPosterior{s.exact.rows, 2}
	elbo, stdErr := s.gap(t, wide, inference.ELBO{}, 1024)
	// Doubling a Gaussian's scale costs (4 - 1)/2 - ln 2 for each entry.
	if want := -13 * 2 * (1.5 - math.Ln2); math.Abs(elbo-want) > 3*stdErr {
		t.Errorf("the ELBO's gap is %g ± %g, want %g", elbo, stdErr, want)
	}
	iwae, iwaeErr := s.gap(t, wide, inference.IWAE{}, 256)
	fivo, fivoErr := s.gap(t, wide, inference.FIVO{}, 256)
	if !(elbo < iwae-3*iwaeErr && iwae < fivo-3*fivoErr && fivo < -3*fivoErr) {
		t.Errorf("the gaps of ELBO, IWAE and FIVO are %g, %g and %g", elbo, iwae, fivo)
	}
}

// checkUnbiased checks that the exponential of a bound's estimate has the likelihood as its mean.
func (s solvedSequence) checkUnbiased(t *testing.T, q inference.Posterior, bound inference.Bound) {
	t.Helper()
	const n = 4096
	smoother := succeed(inference.NewSmoother(&inference.Model{Generative: s.gen, Posterior: q, Bound: bound}, nn.Runtime{}))
	ratios := succeed(smoother.Bound(t.Context(), slices.Repeat(ssm.Sequences{s.seq}, n), 1, sampling.NewStream(3)))
	for i, v := range ratios {
		ratios[i] = math.Exp(v - s.logLik)
	}
	if mean, deviation := stat.MeanStdDev(ratios, nil); math.Abs(mean-1) > 3.5*stat.StdErr(deviation, n) {
		t.Errorf("%+v: the mean ratio to the likelihood is %g ± %g", bound, mean, stat.StdErr(deviation, n))
	}
}

func TestFIVOIsUnbiased(t *testing.T) {
	s := newSolvedSequence(7)
	for r := sampling.Systematic; r <= sampling.Categorical; r++ {
		s.checkUnbiased(t, tabulatedPosterior{s.exact.rows, 1.3}, inference.FIVO{Particles: 4, Resampler: r, Threshold: 0.8})
	}
}

func TestBoundsRefuseBadSettings(t *testing.T) {
	s := newSolvedSequence(3)
	for _, c := range []struct {
		q     inference.Posterior
		bound inference.Bound
		want  error
	}{
		{s.exact, inference.IWAE{Particles: -1}, ssm.ErrSettings},
		{s.exact, inference.FIVO{Particles: 1 << 30}, ssm.ErrSettings},
		{s.exact, inference.FIVO{Threshold: 4}, ssm.ErrSettings},
		{s.exact, inference.FIVO{Resampler: 9}, ssm.ErrSettings},
		{wholePosterior{s.exact}, inference.FIVO{}, ssm.ErrCapability},
	} {
		smoother := succeed(inference.NewSmoother(&inference.Model{Generative: s.gen, Posterior: c.q, Bound: c.bound}, nn.Runtime{}))
		if _, err := smoother.Bound(t.Context(), ssm.Sequences{s.seq}, 1, sampling.NewStream(0)); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v, want %v", c.bound, err, c.want)
		}
	}
}
