package inference_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/mcmc"
	"github.com/latent/latent/ssm"
)

func TestNUTSOnATargetMatchesTheKalmanSmoother(t *testing.T) {
	const steps, states = 5, 2
	seq := rotating(t, 1, steps, 1)[0]
	seq.X.Set(1, 0, math.NaN())
	seq.X.SetRow(3, []float64{math.NaN(), math.NaN()})
	target := check(inference.NewTarget(fixedRotating(t).Generative, seq))(t)
	starts, s := [][]float64{make([]float64, steps*states)}, mcmc.Settings{Chains: 2, Warmup: 300, Draws: 1500}
	result := check(mcmc.Sample(t.Context(), target, mcmc.NUTS{}, starts, s))(t)
	if n := result.Divergences(); n > 0 {
		t.Errorf("%d divergences", n)
	}
	want := check(kalman.Smooth(systems.Rotating(), seq, kalman.Settings{}))(t)
	mean, deviation := want.Mean().RawMatrix().Data, want.StdDev().RawMatrix().Data
	for k := range mean {
		// A standardised state has the first moment 0 and the second moment 1.
		for i, moment := range []float64{0, 1} {
			got := mcmc.Summarise(result.Trace(func(z []float64) float64 { return math.Pow((z[k]-mean[k])/deviation[k], float64(i+1)) }))
			if !(math.Abs(got.Mean-moment) < 4.5*got.StdErr && got.StdErr < 0.06) {
				t.Errorf("step %d, state %d: moment %d is %.3f ± %.3f, want %v", k/states, k%states, i+1, got.Mean, got.StdErr, moment)
			}
		}
	}
}

// A recurrent model's memory is deterministic, so its states have no density.
func TestSmoothersOfAModelWithMemory(t *testing.T) {
	m := models.NewVRNN(models.RecurrentConfig{Dims: ssm.Dims{State: 2, Obs: 2}, Memory: 3, Hidden: 4})
	if err := nn.Init(m, sampling.NewStream(1)); err != nil {
		t.Fatal(err)
	}
	view, seq := check(m.SSM())(t), rotating(t, 1, 6, 1)[0]
	s := particle.Settings{Particles: 600, History: true, Workers: 2}
	history := check(check(particle.Run(t.Context(), view, seq, s))(t).Filter.History())(t)
	before := check(history.Trace(10))(t).Mean()

	refused := func(paths *particle.Paths, err error) {
		t.Helper()
		if paths != nil || !errors.Is(err, ssm.ErrCapability) || !strings.HasPrefix(err.Error(), "step 4: transition") || !strings.Contains(err.Error(), "Trace") {
			t.Errorf("backward sampling gives the error %v", err)
		}
	}
	refused(particle.Smooth(t.Context(), view, seq, s))
	refused(history.SampleBackward(t.Context(), particle.Backward{Exact: true}))
	refused(history.SampleBackward(t.Context(), particle.Backward{}))
	if !mat.Equal(check(history.Trace(10))(t).Mean(), before) {
		t.Error("the refusals changed the history")
	}

	// The conditional filter does without ancestor sampling.
	chain := check(particle.NewConditional(seq, particle.Settings{}))(t)
	check(chain.Sample(t.Context(), view, check(history.Trace(1))(t).Path(0), sampling.NewStream(2)))(t)
}
