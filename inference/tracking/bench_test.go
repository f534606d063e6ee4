package tracking_test

import (
	"fmt"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/tracking"
	"github.com/latent/latent/inference/tracking/moving"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
)

// BenchmarkFilter times the burn-in, a frame and a forecast, with as many objects as the model allows.
func BenchmarkFilter(b *testing.B) {
	disc := mat.NewDense(20, 20, nil)
	disc.Apply(func(i, j int, _ float64) float64 { return float64(min(max(100-(i-10)*(i-10)-(j-10)*(j-10), 0), 1)) }, disc)
	for _, c := range []struct{ side, objects int }{{50, 1}, {50, 2}, {160, 2}, {500, 2}, {160, 8}} {
		set := ok(moving.New(tracking.Matrices{disc}, moving.Config{Height: c.side, Width: c.side, Objects: c.objects}))(b)
		full := 0
		for len(ok(set.Truth(full))(b)[0]) < c.objects {
			full++
		}
		var video tracking.Matrices
		for t := range 20 {
			frame := mat.NewDense(c.side, c.side, nil)
			noError(b, set.Video(full).Frame(frame, t))
			video = append(video, frame)
		}
		m := ok(tracking.New(tracking.Config{Height: c.side, Width: c.side, Size: 22, Objects: c.objects, Variant: tracking.AIROnly}))(b)
		ok(tracking.Fit(b.Context(), m, tracking.Videos{video}, tracking.Settings{Training: nn.Settings{Steps: 40, BatchSize: 4}}))(b)
		whole := ok(tracking.New(tracking.Config{Height: c.side, Width: c.side, Size: 22, Objects: c.objects}))(b)
		whole.AIR, whole.Levels = m.AIR, m.Levels
		noError(b, nn.Init(whole, sampling.NewStream(1)))
		tracker := ok(tracking.NewTracker(whole, nn.Runtime{Workers: 1}))(b)
		f := tracker.NewFilter()
		name := fmt.Sprintf("side=%d/objects=%d/", c.side, len(observe(b, f, video)[0]))
		b.Run(name+"burn-in", func(b *testing.B) {
			for b.Loop() {
				observe(b, tracker.NewFilter(), video[:whole.BurnIn()])
			}
		})
		b.Run(name+"frame", func(b *testing.B) {
			for t := 0; b.Loop(); t++ {
				ok(f.Observe(video[t%len(video)]))(b)
			}
		})
		b.Run(name+"forecast", func(b *testing.B) {
			for b.Loop() {
				ok(f.Forecast(15))(b)
			}
		})
	}
}
