package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func TestQuickRun(t *testing.T) {
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := run(t.Context(), r, options{}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"uav", "traffic"} {
		for _, model := range []string{"", "_semi", "_partial", "_linear"} {
			if crps, naive := r.Results[name+"_crps"+model], r.Results[name+"_crps_naive"]; !(crps > 0 && crps < naive) {
				t.Errorf("%s_crps%s is %v, and the last value's %v", name, model, crps, naive)
			}
		}
	}
	for _, name := range []string{"uav_futures.png", "uav_final.png", "traffic_futures.png"} {
		if _, err := os.Stat(filepath.Join(r.Out, name)); err != nil {
			t.Error(err)
		}
	}
}

// The comparison is fair only if both kinds of model are scored on the same forecasts.
func TestLinearScoresAreThoseOfEvaluate(t *testing.T) {
	r := &example.Run{Quick: true}
	task, err := loadTraffic(r)
	if err != nil {
		t.Fatal(err)
	}
	task.scoring = particle.PrefixSettings{Prefix: 3, Horizon: 5, Stride: 4, Particles: 2000}
	model, err := task.fitLinear(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	// The particles are accurate for a wide emission, on the model's own data.
	system := model.System()
	system.Emission.Cov = mat.NewSymDense(1, []float64{4})
	if model, err = ssm.NewLinearGaussian(system); err != nil {
		t.Fatal(err)
	}
	if task.test, _, err = ssm.SimulateMany(model, 4, stepsPerDay, task.test[0], sampling.NewStream(1)); err != nil {
		t.Fatal(err)
	}
	exact, err := task.scoreLinear(model, task.test)
	if err != nil {
		t.Fatal(err)
	}
	sampled, err := particle.Evaluate(t.Context(), model, task.test, task.scoring)
	if err != nil {
		t.Fatal(err)
	}
	if exact.Forecasts != sampled.Forecasts || math.Abs(exact.CRPS/sampled.CRPS-1) > 0.02 ||
		math.Abs(exact.Coverage-sampled.Coverage) > 0.03 || math.Abs(exact.LogLik-sampled.LogLik) > 0.05 {
		sampled.Leads = nil
		t.Errorf("the Kalman filter gives %+v, particles %+v", exact, sampled)
	}
}

func TestThinningKeepsTheConventionOfTime(t *testing.T) {
	records := ssm.Sequence{X: mat.NewDense(25, 3, nil), U: mat.NewDense(25, 1, nil)}
	for i := range 25 {
		records.X.Set(i, 0, float64(i))
		records.U.Set(i, 0, float64(i))
	}
	if seq := thin(records); seq.Len() != 2 || seq.X.At(1, 0) != 10 || math.Abs(seq.U.At(1, 0)-14.5) > 1e-12 {
		t.Errorf("the positions are %v and the controls %v", seq.X, seq.U)
	}
}
