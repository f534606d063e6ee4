package particle_test

import (
	"fmt"
	"io"
	"math"
	"testing"

	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Each benchmark reports the time for one particle and one step.
func BenchmarkMethods(b *testing.B) {
	const steps = 50
	plain := walk()
	plain.EmissionLogProb = func(x, z []float64, _ ssm.Step) float64 { return -math.Abs(x[0] - z[0]) }
	plain.TransitionLogProb = func(next, z []float64, _ ssm.Step) float64 { return -(next[0] - z[0]) * (next[0] - z[0]) / 2 }
	system := controlled().exact.System()
	system.Transition.Control, system.Emission.Control = nil, nil
	for _, m := range []struct {
		name string
		ssm.Model
	}{
		{"volatility", must(ssm.NewStochasticVolatility(-1, 0.95, 0.3))},
		{"linear", must(ssm.NewLinearGaussian(system))},
		{"funcs", must(ssm.NewFuncModel(plain))},
	} {
		seq, path, err := ssm.Simulate(m.Model, steps, nil, sampling.NewStream(1))
		check(b, err)
		for _, particles := range []int{32, 20_000} {
			s, ctx, src := particle.Settings{Particles: particles}, b.Context(), sampling.NewStream(1)
			online := must(particle.NewFilter(m.Model, s))
			kept := must(particle.Run(ctx, m.Model, seq, particle.Settings{Particles: particles, History: true})).Filter
			history, ahead, chain := must(kept.History()), must(kept.Forecast(steps, nil)), must(particle.NewConditional(seq, s))
			run := func(name string, call func()) {
				b.Run(fmt.Sprint(m.name, "/", name, "/", particles), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						call()
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*steps*particles), "ns/particle")
				})
			}
			run("Run", func() { must(particle.Run(ctx, m.Model, seq, s)) })
			run("online", func() {
				for t := range steps {
					must(online.Observe(seq.X.RawRowView(t)))
					must(0, online.Predict(nil))
				}
			})
			run("Forecast", func() { must(kept.Forecast(steps, nil)) })
			run("Quantile", func() { ahead.Observations.Quantile(0.9) })
			run("SampleBackward", func() { must(history.SampleBackward(ctx, particle.Backward{})) })
			run("Conditional", func() { must(chain.Sample(ctx, m.Model, path, src)) })
			run("Save", func() { must(0, kept.Save(io.Discard)) })
		}
	}
}
