package inference_test

import (
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/flow"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// With flows in the transition and the posterior, the posterior's importance
// weights and a bootstrap filter, which uses neither density, must agree.
func TestFlowsInSequenceModels(t *testing.T) {
	seqs, _, err := ssm.SimulateMany(systems.Rotating(), 32, 5, ssm.Sequence{}, sampling.NewStream(1))
	data := succeed(seqs, err)
	d := ssm.Dims{State: 3, Obs: 2}
	for _, kind := range []flow.Kind{flow.Autoregressive, flow.Coupling, flow.Planar} {
		head := func() dist.Head {
			return flow.NewHead(dist.NormalHead{N: d.State}, flow.Config{Kind: kind, Steps: 2, Hidden: 4, Context: 2})
		}
		q := inference.NewSmoothing(d, inference.SmoothingConfig{Encoder: 8})
		q.Next = inference.Correction{Network: dist.NewNetwork(nn.In{d.State, 0, 8, d.Obs}, head(), nn.Identity)}
		transition := neural.Residual{Network: dist.NewNetwork(neural.TransitionIn(d), head(), nn.Identity), Leak: 0.5}
		emission := neural.NewEmission(d, dist.NewSharedScale(d.Obs, dist.Scales{Min: 0.4}), nn.Identity)
		m := &inference.Model{Generative: neural.NewModel(d, neural.NewInitial(d), transition, emission), Posterior: q}
		s := nn.Settings{Steps: 300, Rate: 0.02, Runtime: nn.Runtime{Workers: 1}, Checkpoint: filepath.Join(t.TempDir(), "flows.npz")}
		report := succeed(inference.Fit(t.Context(), m, data, inference.Settings{Training: s}))
		m = succeed(inference.Load(s.Checkpoint))

		const sequences = 4
		sampled := stat.Mean(succeed(succeed(inference.NewSmoother(m, nn.Runtime{})).LogLik(t.Context(), data[:sequences], 500, sampling.NewStream(1))), nil)
		filtered, view := 0.0, succeed(m.SSM())
		for _, seq := range data[:sequences] {
			filtered += succeed(particle.LogLik(t.Context(), view, seq, particle.Settings{Particles: 5000})) / sequences
		}
		if !(sampled > filtered-0.15 && sampled < filtered+0.15) || report.Best.Validation > report.History[0].Validation-0.5 {
			t.Errorf("kind %d: log likelihoods %v and %v; the loss went from %v to %v", kind, sampled, filtered, report.History[0].Validation, report.Best.Validation)
		}
	}
}
