package inference_test

import (
	"fmt"
	"runtime"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func noiseSequence(steps, width int) ssm.Sequence {
	x := mat.NewDense(steps, width, nil)
	sampling.NewStream(1).Normal(x.RawMatrix().Data)
	return ssm.Sequence{X: x}
}

// BenchmarkFit reports the time and the memory that training takes for each time step of a batch.
func BenchmarkFit(b *testing.B) {
	for _, c := range []struct {
		steps, batch, state, width int
		covariance                 dist.Covariance
		float64s                   bool
	}{
		{10, 32, 8, 32, dist.Diagonal, false},
		{100, 32, 8, 32, dist.Diagonal, false},
		{1000, 32, 8, 32, dist.Diagonal, false},
		{10000, 32, 8, 32, dist.Diagonal, false},
		{100, 32, 8, 32, dist.Diagonal, true},
		{100, 32, 8, 32, dist.Full, false},
		{100, 32, 3, 32, dist.Full, false},
		{100, 32, 3, 32, dist.Diagonal, false},
		{100, 31, 7, 29, dist.Diagonal, false},
		{100, 1, 8, 32, dist.Diagonal, false},
		{100, 320, 8, 32, dist.Diagonal, false},
	} {
		b.Run(fmt.Sprintf("%+v", c), func(b *testing.B) {
			m := models.NewDMM(models.DMMConfig{Dims: ssm.Dims{State: c.state, Obs: c.state}, Hidden: c.width, Encoder: c.width, Covariance: c.covariance})
			var held runtime.MemStats
			_, err := inference.Fit(b.Context(), m, ssm.Sequences{noiseSequence(c.steps, c.state)}, inference.Settings{Window: c.steps, Training: nn.Settings{
				Runtime: nn.Runtime{Float64: c.float64s}, Steps: b.N + 2, ValidateEvery: b.N + 2, BatchSize: c.batch,
				Callback: func(p nn.Progress) {
					switch p.Step {
					case 1:
						runtime.GC()
						runtime.ReadMemStats(&held)
						b.ResetTimer()
					case b.N + 1:
						b.StopTimer()
					}
				},
			}})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*c.steps*c.batch), "ns/row")
			b.ReportMetric(float64(held.HeapAlloc)/float64(c.steps*c.batch), "B/row")
		})
	}
}

// BenchmarkFilter times a step of a bootstrap filter on a learned model.
func BenchmarkFilter(b *testing.B) {
	m := models.NewDMM(models.DMMConfig{Dims: ssm.Dims{State: 8, Obs: 8}})
	if err := nn.Init(m, sampling.NewStream(1)); err != nil {
		b.Fatal(err)
	}
	view, err := m.SSM()
	if err != nil {
		b.Fatal(err)
	}
	for _, particles := range []int{10, 1000, 100000} {
		b.Run(fmt.Sprint(particles), func(b *testing.B) {
			f, err := particle.NewFilter(view, particle.Settings{Particles: particles})
			for x := make([]float64, 8); err == nil && b.Loop(); {
				if _, err = f.Observe(x); err == nil {
					err = f.Predict(nil)
				}
			}
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*particles), "ns/particle")
		})
	}
}
