package neural_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// Decay keeps a learned share of the state.
type Decay struct{ Logit *nn.Param }

func (d Decay) Next(g *nn.Graph, z *op.Node, _ neural.Step) neural.Prior {
	kept := op.Mul(op.Sigmoid(g.Param(d.Logit)), z)
	return neural.Prior{Drawn: dist.Normal{Loc: kept, Scale: g.Full(1)}}
}

// A transition of your own learns how fast a process forgets. The other parts are known.
func ExampleTransition() {
	system, err := ssm.Sum(0.1, ssm.Autoregressive([]float64{0.8}, 1))
	if err != nil {
		log.Fatal(err)
	}
	data, _, err := ssm.SimulateMany(system, 500, 10, ssm.Sequence{}, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	gen, err := neural.FromLinear(system)
	if err != nil {
		log.Fatal(err)
	}
	decay := Decay{Logit: nn.NewParam(nn.Constant(0), 1)}
	gen.Transition = decay

	model := &inference.Model{Generative: gen, Posterior: inference.NewSmoothing(gen.Dims, inference.SmoothingConfig{Encoder: 8, Hidden: 8})}
	settings := inference.Settings{Training: nn.Settings{Steps: 1500, Rate: 0.03}}
	if _, err := inference.Fit(context.Background(), model, data, settings); err != nil {
		log.Fatal(err)
	}
	share := decay.Logit.Values()
	vec.Sigmoid(share, share)
	fmt.Printf("%.1f\n", share)
	// Output: [0.8]
}

// The view of a neural model runs wherever a classical model does.
func ExampleModel_SSM() {
	system, err := ssm.Sum(1, ssm.Level(1, ssm.Prior{Variance: 1}))
	if err != nil {
		log.Fatal(err)
	}
	gen, err := neural.FromLinear(system)
	if err != nil {
		log.Fatal(err)
	}
	view, err := gen.SSM()
	if err != nil {
		log.Fatal(err)
	}
	for _, model := range []ssm.GaussianModel{system, view} {
		filtered, err := kalman.Run(model, ssm.Sequence{X: mat.NewDense(2, 1, []float64{2, 6})}, kalman.Settings{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.3f\n", mat.Col(nil, 0, filtered.Mean()))
	}
	// Output:
	// [1.000 4.000]
	// [1.000 4.000]
}
