package kalman_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/ssm"
)

// denseGap is the expected divergence between Gaussians of one covariance: the
// true posterior of z[t], and the one that puts the future's mean in its place.
func denseGap(j joint, t int) float64 {
	var future []int
	for k := t + 1; k < j.seq.Len(); k++ {
		for i, v := range j.seq.X.RawRowView(k) {
			if !math.IsNaN(v) {
				future = append(future, j.x(k)[i])
			}
		}
	}
	if future == nil {
		return 0
	}
	past, _ := j.seeing(0, t+1)
	known := past
	if t > 0 {
		known, _ = past.given(j.z(t-1), make([]float64, j.n))
	}
	all, _ := known.given(future, make([]float64, len(future)))
	var gain, loss mat.Dense
	ok(gain.Solve(known.covOf(future, future), known.covOf(future, j.z(t))))
	ok(loss.Solve(all.covOf(j.z(t), j.z(t)), product(gain.T(), past.covOf(future, future), &gain)))
	return loss.Trace() / 2
}

func TestConditioningGapAgreesWithTheJointGaussian(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := plainShape(rapid.IntRange(1, 4).Draw(t, "states"), rapid.IntRange(1, 3).Draw(t, "obs"), rapid.IntRange(1, 6).Draw(t, "steps"))
		s.controls, s.varying = rapid.IntRange(0, 1).Draw(t, "controls"), rapid.Bool().Draw(t, "varying")
		p := newRandom(rapid.Uint64().Draw(t, "seed")).problem(s)
		j := newJoint(p)
		for step, gap := range must(kalman.ConditioningGap(p.model, p.seq)) {
			nearScalar(t, "the gap", gap, denseGap(j, step), tight)
		}
	})
}

func TestConditioningGapOfTheRotatingSystem(t *testing.T) {
	gap := floats.Sum(must(kalman.ConditioningGap(systems.Rotating(), ssm.Sequence{X: mat.NewDense(30, 2, nil)})))
	if math.Abs(gap-12.18) > 0.005 {
		t.Errorf("the gap is %.4f, want 12.18", gap)
	}
}

// A state that is known once the one before is has nothing to learn from the future.
func TestOnlyTheFirstStateOfADeterministicSystemHasAGap(t *testing.T) {
	model := must(ssm.Sum(0.5, ssm.Level(0, ssm.Prior{Variance: 1})))
	gaps := must(kalman.ConditioningGap(model, series(1, 1, 2, 3)))
	// W = 2/0.5, P = 1/3 and S = 1/7.
	near(t, "the gaps", vec(gaps...), vec((16.0/3+4)/14, 0, 0), tight)
}

func TestConditioningGapRefuses(t *testing.T) {
	noiseless := must(ssm.Sum(0, ssm.Trend(0, 0, ssm.Prior{Variance: 1})))
	wantError(t, failure(kalman.ConditioningGap(noiseless, series(1, nan, 0.4, 0.7))), ssm.ErrCapability, "step 0")
	wantError(t, failure(kalman.ConditioningGap(noiseless, ssm.Sequence{})), ssm.ErrData)
	wantError(t, failure(kalman.ConditioningGap(noiseless, series(2, 1, 2))), ssm.ErrShape)
}
