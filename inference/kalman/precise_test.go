package kalman_test

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

// wide is a matrix of 600-bit numbers, in which the textbook recursions are exact
// for all that float64 can tell.
type wide [][]*big.Float

func number(v float64) *big.Float { return new(big.Float).SetPrec(600).SetFloat64(v) }

func newWide(rows, cols int, at func(i, j int) *big.Float) wide {
	w := make(wide, rows)
	for i := range w {
		for j := range cols {
			w[i] = append(w[i], at(i, j))
		}
	}
	return w
}

func widen(m mat.Matrix) wide {
	rows, cols := m.Dims()
	return newWide(rows, cols, func(i, j int) *big.Float { return number(m.At(i, j)) })
}

func (a wide) at(i, j int) float64 {
	v, _ := a[i][j].Float64()
	return v
}

func (a wide) t() wide {
	return newWide(len(a[0]), len(a), func(i, j int) *big.Float { return a[j][i] })
}

func (a wide) plus(sign float64, b wide) wide {
	return newWide(len(a), len(a[0]), func(i, j int) *big.Float {
		v := number(sign)
		return v.Add(a[i][j], v.Mul(v, b[i][j]))
	})
}

func (a wide) mul(b wide) wide {
	return newWide(len(a), len(b[0]), func(i, j int) *big.Float {
		sum, term := number(0), number(0)
		for k := range b {
			sum.Add(sum, term.Mul(a[i][k], b[k][j]))
		}
		return sum
	})
}

// inverse returns the inverse and the log determinant of a positive definite matrix.
func (a wide) inverse() (inverse wide, logDet float64) {
	n := len(a)
	a, inverse = slices.Clone(a), widen(diagonal(slices.Repeat([]float64{1}, n)...))
	for k := range n {
		logDet += math.Log(a.at(k, k))
		scale := wide{{number(0).Quo(number(1), a[k][k])}}
		for _, m := range []wide{inverse, a} {
			pivot := scale.mul(m[k : k+1])
			for i := range n {
				m[i] = m[i:i+1].plus(-1, wide{{a[i][k]}}.mul(pivot))[0]
			}
			m[k] = pivot[0]
		}
	}
	return inverse, logDet
}

type wideBelief struct{ mean, cov wide }

// smoothWide runs the covariance filter and de Jong's smoother on a constant
// system without controls or offsets.
func smoothWide(s ssm.LinearSystem, x *mat.Dense) (filtered, smoothed []wideBelief, logLik float64) {
	n, a := len(s.InitialMean), widen(s.Transition.State)
	identity, zeros := widen(diagonal(slices.Repeat([]float64{1}, n)...)), widen(mat.NewDense(n, n, nil))
	b := wideBelief{widen(vec(s.InitialMean...)), widen(s.InitialCov)}
	var scores []wideBelief
	for t := range x.RawMatrix().Rows {
		var seen []int
		for j, v := range x.RawRowView(t) {
			if !math.IsNaN(v) {
				seen = append(seen, j)
			}
		}
		score := wideBelief{zeros[:1].t(), zeros}
		if k := len(seen); k > 0 {
			h := newWide(k, n, func(i, j int) *big.Float { return number(s.Emission.State.At(seen[i], j)) })
			r := newWide(k, k, func(i, j int) *big.Float { return number(s.Emission.Cov.At(seen[i], seen[j])) })
			miss := newWide(k, 1, func(i, _ int) *big.Float { return number(x.At(t, seen[i])) }).plus(-1, h.mul(b.mean))
			inverse, logDet := h.mul(b.cov).mul(h.t()).plus(1, r).inverse()
			logLik -= 0.5 * (miss.t().mul(inverse).mul(miss).at(0, 0) + logDet + float64(k)*math.Log(2*math.Pi))
			score = wideBelief{h.t().mul(inverse).mul(miss), h.t().mul(inverse).mul(h)}
		}
		scores, smoothed = append(scores, score), append(smoothed, b)
		b = wideBelief{b.mean.plus(1, b.cov.mul(score.mean)), b.cov.plus(-1, b.cov.mul(score.cov).mul(b.cov))}
		filtered = append(filtered, b)
		b = wideBelief{a.mul(b.mean), a.mul(b.cov).mul(a.t()).plus(1, widen(s.Transition.Cov))}
	}
	later := wideBelief{zeros[:1].t(), zeros}
	for t, b := range slices.Backward(smoothed) {
		l := a.mul(identity.plus(-1, b.cov.mul(scores[t].cov)))
		later = wideBelief{scores[t].mean.plus(1, l.t().mul(later.mean)), scores[t].cov.plus(1, l.t().mul(later.cov).mul(l))}
		smoothed[t] = wideBelief{b.mean.plus(1, b.cov.mul(later.mean)), b.cov.plus(-1, b.cov.mul(later.cov).mul(b.cov))}
	}
	return filtered, smoothed, logLik
}

// worstError returns the largest error of got, in standard deviations raised to floor.
func worstError(got *kalman.Estimate, want []wideBelief, floor float64) (worst float64) {
	for t, b := range want {
		deviation := func(i int) float64 { return max(math.Sqrt(math.Abs(b.cov.at(i, i))), floor) }
		for i := range b.mean {
			worst = max(worst, math.Abs(got.Mean().At(t, i)-b.mean.at(i, 0))/deviation(i))
			for j := range b.mean {
				worst = max(worst, math.Abs(got.Covariance(t).At(i, j)-b.cov.at(i, j))/deviation(i)/deviation(j))
			}
		}
	}
	return worst
}

func TestIllConditionedSystems(t *testing.T) {
	vague := ssm.Prior{Variance: 1e12}
	sum := func(noise float64, blocks ...ssm.Block) func(random) ssm.LinearSystem {
		return func(random) ssm.LinearSystem { return must(ssm.Sum(noise, blocks...)).System() }
	}
	altered := func(states, obs int, alter func(*ssm.LinearSystem, random)) func(random) ssm.LinearSystem {
		return func(r random) ssm.LinearSystem {
			s := r.problem(plainShape(states, obs, 1)).model.System()
			s.Transition.Offset, s.Emission.Offset = nil, nil
			alter(&s, r)
			return s
		}
	}
	for name, c := range map[string]struct {
		system           func(random) ssm.LinearSystem
		tolerance, floor float64
	}{
		"vague trend and season":   {sum(0.02, ssm.Trend(0.01, 1e-4, vague), ssm.Seasonal(4, 0.002, vague)), 1e-8, 0},
		"vague and larger":         {sum(0.02, ssm.Trend(0, 1e-4, vague), ssm.Seasonal(8, 0, vague)), 1e-8, 0},
		"vague and noiseless":      {sum(0, ssm.Trend(0.01, 1e-4, vague), ssm.Autoregressive([]float64{0.5}, 1)), 1e-8, 0},
		"vague and never resolved": {sum(0.1, ssm.Level(0.1, vague), ssm.Trend(0.01, 1e-4, vague)), 1e-8, 0},
		"exact ARMA":               {sum(0, ssm.ARMA([]float64{0.5, 0.25}, []float64{-0.25, 0.125}, 1)), 1e-11, 0.01},
		"exact noninvertible MA":   {sum(0, ssm.ARMA(nil, []float64{2.5, 1}, 1)), 1e-11, 0.01},
		"no transition noise": {altered(3, 1, func(s *ssm.LinearSystem, _ random) {
			s.Transition.Cov.Zero()
		}), 1e-10, 0},
		"explosive": {altered(3, 2, func(s *ssm.LinearSystem, _ random) {
			s.Transition.State = mat.NewDense(3, 3, []float64{1.1, -0.5, 0, 0.5, 1.1, 0, 0.3, 0, 0.2})
		}), 1e-10, 0},
		"collinear sensors": {altered(4, 3, func(s *ssm.LinearSystem, _ random) {
			s.Emission.State = mat.NewDense(3, 4, []float64{1, 2, -1, 1, 1, 2, -1 + 1e-7, 1, 1 + 1e-7, 2, -1, 1})
			s.Emission.Cov = diagonal(1e-14, 1e-14, 1e-14)
		}), 1e-7, 0},
		"a precise sensor correlated with a noisy one": {altered(3, 2, func(s *ssm.LinearSystem, _ random) {
			s.Emission.Cov = mat.NewSymDense(2, []float64{1e-20, 0.5e-10, 0.5e-10, 1})
		}), 1e-11, 0},
		"perfectly correlated sensor noise": {altered(3, 2, func(s *ssm.LinearSystem, _ random) {
			s.Emission.Cov = mat.NewSymDense(2, []float64{1, 3, 3, 9})
		}), 1e-11, 0},
		"many sensors of too few states": {altered(3, 9, func(s *ssm.LinearSystem, _ random) {
			s.Emission.State.Apply(func(i, j int, _ float64) float64 { return float64(i+1) * []float64{0.3, 0, 0.7}[j] }, s.Emission.State)
		}), 1e-11, 0},
		"many collinear sensors": {altered(3, 9, func(s *ssm.LinearSystem, _ random) {
			s.Emission.State.Apply(func(_, j int, v float64) float64 { return float64(j+1) + 1e-7*v }, s.Emission.State)
			s.Emission.Cov.ScaleSym(1e-14, s.Emission.Cov)
		}), 1e-6, 0},
		"many precise sensors": {altered(2, 12, func(s *ssm.LinearSystem, _ random) {
			s.Emission.Cov.ScaleSym(1e-10, s.Emission.Cov)
		}), 1e-8, 0},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				r := newRandom(seed)
				s := c.system(r)
				model, tame := must(ssm.NewLinearGaussian(s)), s
				tame.InitialCov = diagonal(slices.Repeat([]float64{1}, len(s.InitialMean))...)
				seq := r.sequence(must(ssm.NewLinearGaussian(tame)), 30, 0.1*float64(seed))
				filtered, smoothed, logLik := smoothWide(s, seq.X)
				run := must(kalman.Run(model, seq, kalman.Settings{}))
				errs := []float64{
					math.Abs(run.LogLik - logLik), worstError(run, filtered, c.floor),
					worstError(must(kalman.Smooth(model, seq, kalman.Settings{})), smoothed, c.floor),
				}
				if !(slices.Max(errs) <= c.tolerance) {
					t.Errorf("seed %d: the likelihood, filter and smoother are off by %.2g", seed, errs)
				}
			}
		})
	}
}
