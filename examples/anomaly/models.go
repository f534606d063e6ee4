package main

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/losloop"
	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/online"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

const states = 4

// learnNeural trains a model whose noise depends on its state: free flow is steady,
// and a jam is not. Its transition reads the last speed, so its particles follow a jam
// that none of them foresaw.
func learnNeural(ctx context.Context, r *example.Run, week losloop.Split, o options) (service, error) {
	d := ssm.Dims{State: states, Obs: 1, Control: week.Train[0].U.RawMatrix().Cols, Feedback: true}
	// The floor under the noise keeps a few particles near any normal reading.
	head := dist.NormalHead{N: 1, Scales: dist.Scales{Min: 0.02, Start: 0.3}}
	model := &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), neural.NewResidual(d, nn.Tanh, 32), neural.NewEmission(d, head, nn.Tanh, 32)),
		Posterior:  inference.NewSmoothing(d, inference.SmoothingConfig{Whiten: true}),
		Bound:      inference.FIVO{Particles: 4},
	}
	bar := r.Progress("neural", o.steps)
	_, err := inference.Fit(ctx, model, week.Train, inference.Settings{Validation: week.Validation, Window: 4 * hour, Training: nn.Settings{
		Steps: o.steps, Budget: r.Budget(5 * time.Minute), Seed: r.Seed, Runtime: nn.Runtime{Workers: 1},
		Rate: 0.005, Clip: 1, Callback: func(p nn.Progress) { bar.Set(p.Step) },
	}})
	bar.Done()
	if err != nil {
		return service{}, err
	}
	s := newService(r, "neural", func(file io.Reader) (ssm.Model, error) {
		model, err := nn.Read[*inference.Model](file)
		if err != nil {
			return nil, err
		}
		return model.SSM()
	})
	s.filter = online.Settings{Particles: o.particles, Seed: r.Seed}
	return s, r.Save(filepath.Base(s.modelFile), func(w io.Writer) error { return nn.Write(w, model) })
}

// learnLinear fits a linear system with the same states and controls.
func learnLinear(ctx context.Context, r *example.Run, week losloop.Split) (service, error) {
	iterations := 30
	if r.Quick {
		iterations = 3
	}
	start, err := kalman.Guess(week.Train, states)
	if err != nil {
		return service{}, err
	}
	bar := r.Progress("Kalman", iterations)
	fit, err := kalman.EM(ctx, start, week.Train, kalman.EMSettings{Iterations: iterations, Progress: func(i int, _ float64) { bar.Set(i) }})
	bar.Done()
	if err != nil {
		return service{}, err
	}
	s := newService(r, "Kalman", func(file io.Reader) (ssm.Model, error) { return kalman.LoadModel(file) })
	return s, r.Save(filepath.Base(s.modelFile), func(w io.Writer) error { return kalman.SaveModel(w, fit.Model) })
}

func newService(r *example.Run, name string, readModel func(io.Reader) (ssm.Model, error)) service {
	path := filepath.Join(r.Out, strings.ToLower(name))
	return service{name: name, modelFile: path + "_model.npz", stateFile: path + "_streams.npz", readModel: readModel}
}
