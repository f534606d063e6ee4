package distributed_test

import (
	"encoding/gob"
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/distributed"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/ssm"
)

func inOrder(data map[string]ssm.Sequence) (seqs ssm.Sequences) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		seqs = append(seqs, data[key])
	}
	return seqs
}

func TestEMGivesTheResultOfOneMachine(t *testing.T) {
	for name, c := range map[string]struct {
		steps     int
		settings  kalman.EMSettings
		converges bool
	}{
		"in several batches": {2400, kalman.EMSettings{Iterations: 2, Tolerance: math.Inf(-1)}, false},
		"to convergence":     {20, kalman.EMSettings{Iterations: 12, Tolerance: 0.01, Learn: kalman.TransitionState | kalman.EmissionControl | kalman.EmissionCov}, true},
	} {
		t.Run(name, func(t *testing.T) {
			data := simulate(driven(true), 40, c.steps, 1)
			withBad, bad := spoilt(data)
			start := must(kalman.Guess(inOrder(data), 2))
			p, s := beam.NewPipelineWithRoot()
			fits, failures := sinkBoth[distributed.Fitted](s, must(distributed.EM(s, must(distributed.NewLinear(start)), must(distributed.Create(s, withBad)), c.settings)))
			execute(t, p)
			wantFailures(t, failures, bad)
			if len(fits[""]) != 1 {
				t.Fatalf("there are %d results", len(fits[""]))
			}
			got, want := fits[""][0], must(kalman.EM(t.Context(), start, inOrder(data), c.settings))
			if got.Failure != nil || got.Converged != c.converges || want.Converged != c.converges || !floats.EqualApprox(got.LogLiks, want.LogLiks, 1e-11) {
				t.Fatalf("the run is %v, %v, %v, want %v, %v", got.Failure, got.Converged, got.LogLiks, want.Converged, want.LogLiks)
			}
			_, gotTheta, _ := kalman.Parametrise(must(got.Model.Model()), 0)
			if _, theta, _ := kalman.Parametrise(want.Model, 0); !floats.EqualApprox(gotTheta, theta, 1e-10) {
				t.Errorf("the parameters are %v, want %v", gotTheta, theta)
			}
		})
	}
}

func TestEMSaysWhyItStopped(t *testing.T) {
	p, s := beam.NewPipelineWithRoot()
	start, settings := must(distributed.NewLinear(systems.Rotating())), kalman.EMSettings{Iterations: 1}
	uneven := map[string]ssm.Sequence{"a": {X: mat.NewDense(2, 2, []float64{1, 2, 3, 4}), Durations: []float64{2, 1}}}
	empty := sink[distributed.Fitted](s, must(distributed.EM(s, start, must(distributed.Create(s, nil)), settings)).Results)
	refused := sink[distributed.Fitted](s, must(distributed.EM(s, start, must(distributed.Create(s, uneven)), settings)).Results)
	execute(t, p)
	for kind, fit := range map[error]distributed.Fitted{ssm.ErrData: empty[""][0], ssm.ErrCapability: refused[""][0]} {
		if fit.Failure == nil || !errors.Is(fit.Failure, kind) || fit.Model != nil {
			t.Errorf("the result is %+v, want %v", fit, kind)
		}
	}
}

type recipe struct {
	States int
	Rate   float64
}

func (r recipe) Build(uint64) (*inference.Model, inference.Settings, error) {
	model := models.NewNearLinear(models.NearLinearConfig{Dims: ssm.Dims{State: r.States, Obs: 2}, Hidden: 4, Posterior: inference.SmoothingConfig{Encoder: 4, Hidden: 4}})
	return model, inference.Settings{Training: nn.Settings{Steps: 10, BatchSize: 4, Rate: r.Rate}}, nil
}

func init() { gob.Register(recipe{}) }

func TestSweepGivesTheModelsOfOneMachine(t *testing.T) {
	train, validation := simulate(systems.Rotating(), 10, 10, 1), simulate(systems.Rotating(), 3, 10, 2)
	withBad, bad := spoilt(train)
	recipes, seeds := []distributed.Recipe{recipe{States: 1}, recipe{States: 2, Rate: 0.03}, recipe{States: 1, Rate: -1}}, []uint64{3, 4}
	p, s := beam.NewPipelineWithRoot()
	swept := must(distributed.Sweep(s, must(distributed.Create(s, withBad)), distributed.SweepSettings{
		Recipes: recipes, Seeds: seeds, Validation: must(distributed.Create(s, validation)),
	}))
	trials, failures := sinkBoth[distributed.Trial](s, swept)
	best := sink[distributed.Trial](s, distributed.Best(s, swept.Results))
	execute(t, p)

	for key := range bad {
		if len(failures[key]) != len(recipes) {
			t.Fatalf("%s has the failures %v, want one for each recipe", key, failures[key])
		}
		failures[key] = failures[key][:1]
	}
	bad["recipe 2, seed 3"], bad["recipe 2, seed 4"] = ssm.ErrSettings, ssm.ErrSettings
	wantFailures(t, failures, bad)

	least, distinct := math.Inf(1), map[string]bool{}
	for _, trial := range trials[""] {
		model, settings, err := recipes[trial.Recipe].Build(trial.Seed)
		ok(err)
		settings.Validation, settings.Training.Seed, settings.Training.Workers = inOrder(validation), trial.Seed, 1
		report := must(inference.Fit(t.Context(), model, inOrder(train), settings))
		if nn.Fingerprint(must(trial.Model.Model())) != nn.Fingerprint(model) || !slices.Equal(trial.Report.History, report.History) {
			t.Errorf("recipe %d with seed %d has another model, or the history %v for %v", trial.Recipe, trial.Seed, trial.Report.History, report.History)
		}
		least, distinct[nn.Fingerprint(model)] = min(least, report.Best.Validation), true
	}
	if len(trials[""]) != 4 || len(distinct) != 4 || len(best[""]) != 1 || best[""][0].Report.Best.Validation != least {
		t.Errorf("there are %d trials of %d models, and %d best; want 4, 4, and one with the loss %v", len(trials[""]), len(distinct), len(best[""]), least)
	}
}
