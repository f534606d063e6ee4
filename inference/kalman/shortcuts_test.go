package kalman_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Many like sequences go through stand-ins. One at a time they cannot.
func TestManyShortSequencesEqualTheirParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRandom(rapid.Uint64().Draw(t, "seed"))
		s := plainShape(1+r.IntN(4), 1+r.IntN(3), 2+r.IntN(2))
		s.controls, s.varying, s.qRank = r.IntN(2), r.IntN(4) == 0, 1+r.IntN(s.states)
		s.feedthrough = s.controls > 0 && r.IntN(2) == 0
		model, truth := r.problem(s).model, r.problem(s).model
		var seqs []ssm.Sequence
		for i := range 340 {
			seq := r.sequence(truth, s.steps, 0.01)
			if i%2 == 0 {
				seq.X.Set(1, 0, nan)
			}
			seqs = append(seqs, seq)
		}
		parts := must(kalman.Expect(t.Context(), model, seqs[:1], 1))
		for piece := range slices.Chunk(seqs[1:], 40) {
			ok(parts.Merge(must(kalman.Expect(t.Context(), model, piece, 1))))
		}
		whole := must(kalman.Expect(t.Context(), model, seqs, 0))
		nearScalar(t, "the log likelihood", whole.LogLik(), totalLogLik(model, seqs), 1e-11)
		learn := kalman.InitialMean | kalman.InitialCov
		if !s.varying {
			learn |= kalman.TransitionState | kalman.TransitionOffset | kalman.TransitionCov | kalman.EmissionState | kalman.EmissionCov
		}
		if !s.varying && s.controls > 0 {
			learn |= kalman.TransitionControl
		}
		got, want := must(whole.Maximise(learn)).System(), must(parts.Maximise(learn)).System()
		near(t, "the initial mean", vec(got.InitialMean...), vec(want.InitialMean...), 1e-9)
		near(t, "the initial covariance", got.InitialCov, want.InitialCov, 1e-9)
		for _, pair := range [][2]ssm.Affine{{got.Transition, want.Transition}, {got.Emission, want.Emission}} {
			near(t, "a matrix", pair[0].State, pair[1].State, 1e-9)
			near(t, "a covariance", pair[0].Cov, pair[1].Cov, 1e-9)
			if pair[0].Control != nil {
				near(t, "a control's matrix", pair[0].Control, pair[1].Control, 1e-9)
			}
		}
	})
}

// The stand-ins' rounding must not seem to determine what the sequences leave open.
func TestManyShortSequencesThatAreDegenerate(t *testing.T) {
	for seed := range uint64(24) {
		r := newRandom(seed)
		s := plainShape(2+r.IntN(2), 2, 3)
		s.controls, s.feedthrough, s.rRank = 3, true, r.IntN(3)
		model, level := r.problem(s).model, []float64{0, 1e4}[seed%2]
		var seqs []ssm.Sequence
		for range 300 {
			u := mat.NewDense(s.steps, s.controls, nil)
			for step := range s.steps {
				v := level + r.NormFloat64()
				u.SetRow(step, [][]float64{{v, 3 * v, 1}, {v, 0, 0.1}, {0, 0, 0}}[seed%3])
				if seed%3 == 2 {
					u.Set(step, r.IntN(s.controls), 1)
				}
			}
			seq, _, err := ssm.Simulate(model, s.steps, u, sampling.NewStream(r.Uint64()))
			ok(err)
			seqs = append(seqs, seq)
		}
		parts := must(kalman.Expect(t.Context(), model, seqs[:1], 1))
		for piece := range slices.Chunk(seqs[1:], 20) {
			ok(parts.Merge(must(kalman.Expect(t.Context(), model, piece, 1))))
		}
		whole := must(kalman.Expect(t.Context(), model, seqs, 0))
		nearScalar(t, "the log likelihood", whole.LogLik(), parts.LogLik(), 1e-9)
		got, want := must(whole.Maximise(0)).System(), must(parts.Maximise(0)).System()
		for _, pair := range [][2]ssm.Affine{{got.Transition, want.Transition}, {got.Emission, want.Emission}} {
			near(t, "a matrix", pair[0].State, pair[1].State, 1e-7)
			near(t, "a control's matrix", pair[0].Control, pair[1].Control, 1e-7)
			near(t, "a covariance", pair[0].Cov, pair[1].Cov, 1e-7)
		}
	}
}

func TestOneOfManyShortSequencesIsBlamed(t *testing.T) {
	r := newRandom(1)
	model := r.problem(plainShape(2, 1, 1)).model
	seqs := r.sequences(model, 1000, 2, 0)
	seqs[617].X.Set(0, 0, math.Inf(1))
	if _, err := kalman.Expect(t.Context(), model, seqs, 0); err == nil || !strings.Contains(err.Error(), "sequence 617") {
		t.Errorf("the error is %v", err)
	}
}

// Observations with many columns keep their covariances in parts.
func TestWideObservationsAgainstTheDenseGaussian(t *testing.T) {
	r, s := newRandom(2), plainShape(3, 17, 3)
	correlated := r.problem(s)
	system := correlated.model.System()
	system.Emission.Cov = diagonal(slices.Repeat([]float64{0.5}, s.obs)...)
	independent := problem{must(ssm.NewLinearGaussian(system)), correlated.seq}
	s.varying = true
	for _, p := range []problem{correlated, independent, r.problem(s)} {
		for _, settings := range []kalman.Settings{{}, {Method: kalman.Extended}, {Method: kalman.Unscented, Sigma: &kalman.SigmaPoints{Alpha: 0.5}}} {
			j, predicted := newJoint(p), must(kalman.Diagnose(p.model, p.seq, settings)).Predicted
			for step := range s.steps {
				given, _ := j.seeing(0, step)
				given.checkStep(t, "the prediction", j.x(step), &predicted, step, 1e-8)
				cov, deviations := predicted.Covariance(step), mat.Row(nil, step, predicted.StdDev())
				nearScalar(t, "a deviation", deviations[5], math.Sqrt(cov.At(5, 5)), 1e-14)
			}
		}
	}
}
