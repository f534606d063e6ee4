package inference_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// A proposal and a backward filter are learned for a known system, and then steer a particle filter.
func ExampleGuide() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	system, err := ssm.Sum(0.1, ssm.Autoregressive([]float64{0.7}, 0.2))
	check(err)
	data, _, err := ssm.SimulateMany(system, 500, 8, ssm.Sequence{}, sampling.NewStream(1))
	check(err)
	gen, err := neural.FromLinear(system)
	check(err)
	model := &inference.Model{
		Generative: gen,
		Posterior:  inference.NewSmoothing(gen.Dims, inference.SmoothingConfig{Encoder: 8, Hidden: 8}),
		Bound:      inference.Twisted{Backward: inference.NewBackwardFilter(gen.Dims, inference.BackwardConfig{Encoder: 8, Hidden: 8})},
	}
	_, err = inference.Fit(ctx, model, data[1:], inference.Settings{Training: nn.Settings{Steps: 200, Rate: 0.03, BatchSize: 8}})
	check(err)

	guide, err := inference.NewGuide(model, nn.Runtime{})
	check(err)
	settings, err := guide.Steer(data[0], particle.Settings{Particles: 1000})
	check(err)
	view, err := model.SSM()
	check(err)
	logLik, err := particle.LogLik(ctx, view, data[0], settings)
	check(err)
	exact, err := kalman.LogLik(system, data[0], kalman.Settings{})
	check(err)
	fmt.Println("within a fifth of a nat:", math.Abs(logLik-exact) < 0.2)
	// Output: within a fifth of a nat: true
}
