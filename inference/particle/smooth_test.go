package particle_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// matchesSmoother compares the moments of each step, and the covariance of neighbours.
func matchesSmoother(t *testing.T, name string, p problem, at func(t int) sampling.Weighted, tolerance float64) {
	t.Helper()
	posterior := must(kalman.NewPosterior(p.exact, p.seq, kalman.Settings{}))
	want, lagOne := must(posterior.Smoothed()), must(posterior.LagOne())
	for k := range p.seq.Len() {
		near(t, fmt.Sprint(name, " at ", k), at(k), want.Mean().RawRowView(k), want.Covariance(k), tolerance)
		if k == 0 {
			continue
		}
		got := stat.Covariance(mat.Col(nil, 0, at(k).Points), mat.Col(nil, 0, at(k-1).Points), nil)
		if scale := want.StdDev().At(k, 0) * want.StdDev().At(k-1, 0); math.Abs(got-lagOne[k-1].At(0, 0)) > math.Sqrt2*tolerance*scale {
			t.Errorf("%s: the covariance of steps %d and %d is %.4f, want %.4f", name, k-1, k, got, lagOne[k-1].At(0, 0))
		}
	}
}

func TestSmoothersMatchKalman(t *testing.T) {
	for name, v := range variants() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			history := func(particles int) *particle.History {
				v.settings.Particles, v.settings.History = particles, true
				return must(must(particle.Run(t.Context(), v.model, v.seq, v.settings)).Filter.History())
			}
			n := trimmed(20_000)
			h := history(n)
			matchesSmoother(t, "Trace", v.problem, must(h.Trace(n)).At, 12/math.Sqrt(float64(n)))
			matchesSmoother(t, "Metropolis", v.problem, must(h.SampleBackward(t.Context(), particle.Backward{})).At, 8/math.Sqrt(float64(n)))
			n = trimmed(1300)
			exact := must(history(n).SampleBackward(t.Context(), particle.Backward{Exact: true}))
			matchesSmoother(t, "Exact", v.problem, exact.At, 7/math.Sqrt(float64(n)))
		})
	}
}

func TestBackwardSamplingCrossesStepsThatTakeNoTime(t *testing.T) {
	p := drift.problem()
	p.seq.Durations = []float64{1, 0, 1, 0, 0, 2, 1, 1}
	n := trimmed(20_000)
	paths := must(particle.Smooth(t.Context(), p.model, p.seq, particle.Settings{Particles: n}))
	matchesSmoother(t, "Smooth", p, paths.At, 8/math.Sqrt(float64(n)))
	if !mat.Equal(paths.At(3).Points, paths.At(5).Points) {
		t.Error("the states move while no time passes")
	}
}

// Given the particles, the marginals of backward sampling have a closed form.
func TestBackwardSamplingMatchesItsRecursion(t *testing.T) {
	const particles = 6
	paths := trimmed(20_000)
	p := drift.problem()
	h := must(must(particle.Run(t.Context(), p.model, p.seq, particle.Settings{Particles: particles, History: true})).Filter.History())
	for _, s := range []particle.Backward{{Paths: paths, Exact: true}, {Paths: paths, Moves: 100}} {
		got, later := must(h.SampleBackward(t.Context(), s)), h.Filtered(h.Len()-1)
		for k := h.Len() - 2; k >= 0; k-- {
			now, smoothed := h.Filtered(k), make([]float64, particles)
			for j, weight := range later.Weights {
				chances := make([]float64, particles)
				for i := range chances {
					chances[i] = math.Log(now.Weights[i]) + normalLogProb(later.Points.At(j, 0), drift.a*now.Points.At(i, 0), drift.q)
				}
				must(sampling.Normalize(chances, chances))
				for i, chance := range chances {
					smoothed[i] += weight * chance
				}
			}
			later = sampling.Weighted{Points: now.Points, Weights: smoothed}
			within(t, fmt.Sprintf("%+v: the mean at %d", s, k), mat.Col(nil, 0, got.At(k).Points), later.Mean()[0], 0.01)
		}
	}
}

func TestBackwardSamplingKeepsEarlyStepsVaried(t *testing.T) {
	model := must(drift.model())
	seq, _, err := ssm.Simulate(model, 400, nil, sampling.NewStream(1))
	check(t, err)
	distinct := func(p *particle.Paths) int {
		values := mat.Col(nil, 0, p.At(0).Points)
		slices.Sort(values)
		return len(slices.Compact(values))
	}
	s := particle.Settings{Particles: 600, History: true, Workers: 1}
	traced := must(must(must(particle.Run(t.Context(), model, seq, s)).Filter.History()).Trace(600))
	smoothed := must(particle.Smooth(t.Context(), model, seq, s))
	if distinct(traced) > 20 || distinct(smoothed) < 150 {
		t.Errorf("step 0 has %d distinct ancestors, and %d after backward sampling", distinct(traced), distinct(smoothed))
	}
	s.Workers = 3
	if !mat.Equal(must(particle.Smooth(t.Context(), model, seq, s)).Path(599), smoothed.Path(599)) {
		t.Error("the paths depend on the workers")
	}
}

func TestFixedLagMatchesKalman(t *testing.T) {
	const lag = 3
	for _, name := range []string{"controlled", "feedback", "fully adapted"} {
		v := variants()[name]
		v.settings.Particles, v.settings.Lag = trimmed(40_000), lag
		f := must(particle.NewFilter(v.model, v.settings))
		v.settings.History = true
		h := must(must(particle.Run(t.Context(), v.model, v.seq, v.settings)).Filter.History())
		for k := range v.seq.Len() {
			must(v.observe(f, k))
			want := must(kalman.Smooth(v.exact, v.seq.Slice(0, k+1), kalman.Settings{}))
			for back := range min(k, lag) + 1 {
				label, mean, cov := fmt.Sprint(name, ", ", back, " before ", k), want.Mean().RawRowView(k-back), want.Covariance(k-back)
				near(t, label, must(f.Lagged(back)), mean, cov, 12/math.Sqrt(float64(v.settings.Particles)))
				if !mat.Equal(h.Lagged(k-back, back).Points, must(f.Lagged(back)).Points) {
					t.Errorf("%s: the history differs", label)
				}
			}
			check(t, v.predict(f, k))
		}
	}
}
