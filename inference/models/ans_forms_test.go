package models_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// The bootstrap filter shares no code with the twist, so it is the reference for
// data with units, controls, gaps and padding.
func TestTwistedAndGuidedEstimatesMeetTheBootstrapFilter(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for a second")
	}
	for _, d := range []ssm.Dims{driven, {State: 2, Obs: 3, Control: 1, Feedthrough: true, Feedback: true}} {
		data := family{}.simulate(32, 6, 1)
		data[0] = data[0].Slice(0, 5)
		data[0].X.Set(1, 2, math.NaN())
		data[0].X.SetRow(3, slices.Repeat([]float64{math.NaN()}, 3))
		m := models.NewANS(models.ANSConfig{Dims: d, Hidden: width, Particles: 2})
		must(inference.Fit(t.Context(), m, data, inference.Settings{Training: nn.Settings{Steps: 80, Rate: 0.01, BatchSize: 8}}))(t)
		view := must(m.SSM())(t)
		want := must(particle.LogLik(t.Context(), view, data[0], particle.Settings{Particles: 40_000}))(t)

		guide := must(inference.NewGuide(m, nn.Runtime{}))(t)
		steered := must(guide.Steer(data[0], particle.Settings{Particles: 10_000, Criterion: sampling.Always}))(t)
		if got := must(particle.LogLik(t.Context(), view, data[0], steered))(t); math.Abs(got-want) > 0.15 {
			t.Errorf("%+v: the guided filter gives %.3f, want %.3f", d, got, want)
		}

		twisted := m.Bound.(inference.Twisted)
		twisted.Particles, twisted.Threshold = 512, 1
		m.Bound = twisted
		bounds := must(must(inference.NewSmoother(m, nn.Runtime{}))(t).Bound(t.Context(), data[:2], 16, sampling.NewStream(2)))(t)
		if got := bounds[0]; math.Abs(got-want) > 0.15 {
			t.Errorf("%+v: the twisted bound is %.3f, want %.3f", d, got, want)
		}
	}
}
