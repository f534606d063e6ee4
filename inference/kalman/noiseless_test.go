package kalman_test

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

// Each system here has noiseless entries that the earlier ones determine. They
// must change nothing, however round-off falls, so the answer is that of the same
// data without them.
func TestRedundantEntriesChangeNothing(t *testing.T) {
	system := func(a, h []float64, start, r *mat.SymDense) ssm.LinearSystem {
		n, m := start.SymmetricDim(), r.SymmetricDim()
		return ssm.LinearSystem{
			InitialMean: make([]float64, n), InitialCov: start,
			Transition: ssm.Affine{State: mat.NewDense(n, n, a), Offset: make([]float64, n), Cov: mat.NewSymDense(n, nil)},
			Emission:   ssm.Affine{State: mat.NewDense(m, n, h), Offset: make([]float64, m), Cov: r},
		}
	}
	dense := mat.NewSymDense(2, []float64{3, -0.5, -0.5, 1.25})
	for name, c := range map[string]struct {
		system    ssm.LinearSystem
		x         []float64
		redundant []int // indices into x
	}{
		"a line through zero": {
			system([]float64{1, 1, 0, 1}, []float64{2, 0}, dense, diagonal(0)),
			[]float64{0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0, -0.1}, span(2, 6),
		},
		"a difference of zero": {
			system([]float64{1, 0, 0, 1}, []float64{1, 0, 0, 1, 1, -1}, dense, diagonal(0, 0, 0)),
			[]float64{0.7, 0.7, 0, 0.7, 0.7, 0}, span(2, 4),
		},
		"a state that is zero": {
			system([]float64{1, 0, 0, 1}, []float64{1, 1, 0, 1}, dense, diagonal(0, 0)),
			[]float64{0.7, 0, 0.7, 0, nan, 0}, []int{2, 3, 5},
		},
		"a combination seen again": {
			system([]float64{1, 0, 0, 1}, []float64{1, 3}, dense, diagonal(0)),
			[]float64{0.01, 0.01, 0.01}, span(1, 2),
		},
		"a copy of a correlated sensor": {
			system([]float64{1, 0, 0, 1}, []float64{1, 0, 0, 2, 1, 0}, dense, mat.NewSymDense(3, []float64{5, -3, 5, -3, 2, -3, 5, -3, 5})),
			[]float64{0.3, 1, 0.3, 0, 0.4, 0}, []int{2, 5},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, r := must(ssm.NewLinearGaussian(c.system)).Dims(), newRandom(1)
			needed := append([]float64(nil), c.x...)
			for _, i := range c.redundant {
				needed[i] = nan
			}
			for range 40 {
				u := units{r.vector(d.State), r.vector(d.Obs)}
				in := func(x []float64) problem {
					return u.convert(problem{must(ssm.NewLinearGaussian(c.system)), series(d.Obs, x...)})
				}
				p, wrong := in(c.x), append([]float64(nil), c.x...)
				_, want := newJoint(in(needed)).seeing(0, p.seq.Len())
				wrong[len(wrong)-1] += 1e-6
				must(kalman.RunBackward(p.model, p.seq))
				for _, method := range []kalman.Method{kalman.Automatic, kalman.Extended, kalman.Unscented} {
					s := kalman.Settings{Method: method}
					nearScalar(t, "the log likelihood", must(kalman.Smooth(p.model, p.seq, s)).LogLik, want, tight)
					wantError(t, failure(kalman.LogLik(p.model, in(wrong).seq, s)), kalman.ErrImpossible)
				}
			}
		})
	}
}

// Without noise, n observations fix n states, and a vague start must leave no
// variance for the later ones to be scored by.
func TestNoiselessObservationsUseUpAVagueStart(t *testing.T) {
	const n = 5
	for seed := range uint64(200) {
		r := newRandom(seed)
		s := ssm.LinearSystem{
			InitialMean: make([]float64, n), InitialCov: diagonal(1, 1, 1, 1, 1),
			Transition: ssm.Affine{State: r.matrix(n, n, 0.4), Cov: mat.NewSymDense(n, nil)},
			Emission:   ssm.Affine{State: r.matrix(1, n, 1), Cov: diagonal(0)},
		}
		seq := r.sequence(must(ssm.NewLinearGaussian(s)), n+2, 0)
		s.InitialCov = diagonal(1e12, 1, 1, 1, 1e12)
		for step, update := range must(kalman.Diagnose(must(ssm.NewLinearGaussian(s)), seq, kalman.Settings{})).Updates {
			if (update.Observed == 1) != (step < n) {
				t.Fatalf("seed %d: step %d counts %d entries", seed, step, update.Observed)
			}
		}
	}
}

// A vague start is no reason to take the small innovations that follow for round-off.
func TestNoiselessSensorOfAQuietState(t *testing.T) {
	model := must(ssm.Sum(0, ssm.Level(1e-18, ssm.Prior{Variance: 1e12})))
	for _, method := range []kalman.Method{kalman.Automatic, kalman.Extended, kalman.Unscented} {
		d := must(kalman.Diagnose(model, series(1, 0, 2e-9, 1e-9), kalman.Settings{Method: method}))
		near(t, "the distances", vec(d.Updates[1].Mahalanobis, d.Updates[2].Mahalanobis), vec(2, 1), tight)
	}
}
