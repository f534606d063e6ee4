package models_test

import (
	"fmt"
	"testing"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/ssm"
)

// BenchmarkFit times a step of training on one core, for each time step of each
// sequence. That figure should not grow with the length.
func BenchmarkFit(b *testing.B) {
	const batch = 16
	for _, f := range families {
		for _, steps := range []int{32, 1024} {
			b.Run(fmt.Sprintf("%s/T=%d", f.name, steps), func(b *testing.B) {
				s := settings(b.N + 2)
				s.Window, s.Training.Rate = steps, 1e-4
				s.Training.Callback = func(p nn.Progress) {
					switch p.Step {
					case 1:
						b.ResetTimer()
					case b.N + 1:
						b.StopTimer()
					}
				}
				if _, err := inference.Fit(b.Context(), f.build(ssm.Dims{State: 8, Obs: 3, Control: 1}), f.simulate(batch, steps, 1), s); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch*steps), "ns/step")
			})
		}
	}
}
