package kalman_test

import (
	"bytes"
	"errors"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

func savedSmoother(s *kalman.FixedLag) []byte {
	var b bytes.Buffer
	ok(s.Save(&b))
	return b.Bytes()
}

func TestRestoredFixedLagContinuesBitForBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, lag := drawProblem(t), rapid.IntRange(1, 3).Draw(t, "lag")
		model, settings, _ := drawMethod(t, p.model)
		whole, resumed := must(kalman.NewFixedLag(model, lag, settings)), must(kalman.NewFixedLag(model, lag, settings))
		reload := func() {
			state := savedSmoother(resumed)
			resumed = must(kalman.NewFixedLag(model, lag, settings))
			ok(resumed.Restore(bytes.NewReader(state)))
			for back := range min(lag, whole.Step()) + 1 {
				a, b := must(whole.Belief(back)), must(resumed.Belief(back))
				if !mat.Equal(vec(a.Mean()...), vec(b.Mean()...)) || !mat.Equal(a.Covariance(), b.Covariance()) {
					t.Fatalf("at step %d, the beliefs about %d steps before differ", whole.Step(), back)
				}
			}
		}
		for step := range p.seq.Len() {
			reload()
			x, u := p.seq.X.RawRowView(step), p.seq.Step(step).Control
			if a, b := must(whole.Observe(x, p.fedAt(step)...)), must(resumed.Observe(x, p.fedAt(step)...)); a != b {
				t.Fatalf("step %d gives %v, want %v", step, b, a)
			}
			reload()
			ok(errors.Join(whole.Predict(u), resumed.Predict(u)))
		}
		if !bytes.Equal(savedSmoother(whole), savedSmoother(resumed)) {
			t.Fatalf("the final states differ")
		}
	})
}

func TestFilterAfterASequence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t)
		model, settings, tolerance := drawMethod(t, p.model)
		f, last := must(kalman.NewFilterAfter(model, p.seq, settings)), p.seq.Len()-1
		j, logLik := newJoint(p).seeing(0, p.seq.Len())
		j.check(t, "the last", j.z(last), f.Belief().Mean(), f.Belief().Covariance(), tolerance)
		near(t, "the step and the log likelihood", vec(float64(f.Step()), f.LogLik()), vec(float64(last), logLik), tolerance)
	})
}

func TestFixedLagRefusesOthersAndStaysAsItWas(t *testing.T) {
	model, other := newRandom(1).problem(plainShape(2, 1, 1)).model, newRandom(2).problem(plainShape(2, 1, 1)).model
	s := must(kalman.NewFixedLag(model, 2, kalman.Settings{}))
	ok(s.Predict(make([]float64, model.Dims().Control)))
	own := savedSmoother(s)
	for _, state := range [][]byte{
		savedSmoother(must(kalman.NewFixedLag(model, 3, kalman.Settings{}))),
		savedSmoother(must(kalman.NewFixedLag(other, 2, kalman.Settings{}))),
		saved(must(kalman.NewFilter(model, kalman.Settings{}))),
		own[:len(own)/2],
	} {
		wantError(t, s.Restore(bytes.NewReader(state)), ssm.ErrStored)
		if !bytes.Equal(savedSmoother(s), own) {
			t.Fatal("a refused state changed the smoother")
		}
	}
}
