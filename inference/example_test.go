package inference_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/mcmc"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// A model is put together from parts, learns a wave, and fills a gap at its peak.
func ExampleFit() {
	x := mat.NewDense(200, 1, nil)
	x.Apply(func(t, _ int, _ float64) float64 { return 50 + 20*math.Cos(float64(t)*math.Pi/5) }, x)
	for t := 7; t < 200; t += 7 {
		x.Set(t, 0, math.NaN())
	}
	seq := ssm.Sequence{X: x}

	d := ssm.Dims{State: 2, Obs: 1}
	gen := neural.NewModel(d, neural.NewInitial(d), neural.NewResidual(d, nn.Tanh, 8),
		neural.NewEmission(d, dist.NormalHead{N: d.Obs}, nn.Identity))
	model := &inference.Model{Generative: gen, Posterior: inference.NewSmoothing(d, inference.SmoothingConfig{Encoder: 8, Hidden: 8})}
	settings := inference.Settings{Window: 10, Training: nn.Settings{Steps: 500, Rate: 0.02, BatchSize: 16}}
	if _, err := inference.Fit(context.Background(), model, ssm.Sequences{seq}, settings); err != nil {
		log.Fatal(err)
	}

	smoother, err := inference.NewSmoother(model, nn.Runtime{})
	if err != nil {
		log.Fatal(err)
	}
	filled, err := smoother.Reconstruct(seq.Slice(65, 75), 100, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(x.At(70, 0), "becomes about", 10*math.Round(filled.At(5, 0)/10))
	// Output: NaN becomes about 70
}

// Renyi is the bound ln mean(w^(1-Alpha)) / (1-Alpha), for the weights w of K trajectories.
type Renyi struct {
	Alpha float64
	K     int
}

func (r Renyi) Estimate(g *nn.Graph, gen *neural.Model, q inference.Posterior, b *inference.Batch) inference.Estimate {
	z := q.Sample(g, gen, b.Repeat(r.K))
	logW := op.Reshape(op.Sum(op.Sub(z.LogLik, z.LogRatio), 0), b.Rows, r.K)
	logMean := op.Affine(op.LogSumExp(op.Scale(logW, 1-r.Alpha), 1), 1, -math.Log(float64(r.K)))
	return inference.Estimate{Value: op.Scale(logMean, 1/(1-r.Alpha))}
}

// A bound of your own trains a posterior for a known system, and is tighter than the ELBO.
func ExampleBound() {
	ctx, src := context.Background(), sampling.NewStream(1)
	system, err := ssm.Sum(1, ssm.Trend(0.5, 0.1, ssm.Prior{Variance: 1}))
	if err != nil {
		log.Fatal(err)
	}
	data, _, err := ssm.SimulateMany(system, 200, 5, ssm.Sequence{}, src)
	if err != nil {
		log.Fatal(err)
	}
	gen, err := neural.FromLinear(system)
	if err != nil {
		log.Fatal(err)
	}
	model := &inference.Model{
		Generative: gen,
		Posterior:  inference.NewSmoothing(gen.Dims, inference.SmoothingConfig{Encoder: 8, Hidden: 8}),
		Bound:      Renyi{Alpha: 0.5, K: 4},
	}
	if _, err := inference.Fit(ctx, model, data, inference.Settings{Training: nn.Settings{Steps: 30, Rate: 0.02}}); err != nil {
		log.Fatal(err)
	}

	total := func(b inference.Bound) float64 {
		model.Bound = b
		smoother, err := inference.NewSmoother(model, nn.Runtime{})
		if err != nil {
			log.Fatal(err)
		}
		values, err := smoother.Bound(ctx, data, 4, src)
		if err != nil {
			log.Fatal(err)
		}
		return floats.Sum(values)
	}
	exact, err := kalman.LogLikAll(ctx, system, data, kalman.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	own, elbo := total(model.Bound), total(inference.ELBO{})
	fmt.Println("above the ELBO:", own > elbo)
	fmt.Println("below the log likelihood:", own < floats.Sum(exact))
	// Output:
	// above the ELBO: true
	// below the log likelihood: true
}

// MCMC draws from the exact posterior of a neural model's states, against which a
// learned posterior can be judged. Here the Kalman smoother knows the means: 4 and 10.
func ExampleNewTarget() {
	walk, err := ssm.Sum(1, ssm.Level(1, ssm.Prior{Variance: 1}))
	if err != nil {
		log.Fatal(err)
	}
	gen, err := neural.FromLinear(walk)
	if err != nil {
		log.Fatal(err)
	}
	target, err := inference.NewTarget(gen, ssm.Sequence{X: mat.NewDense(2, 1, []float64{2, 16})})
	if err != nil {
		log.Fatal(err)
	}
	result, err := mcmc.Sample(context.Background(), target, mcmc.NUTS{}, [][]float64{{0, 0}}, mcmc.Settings{Warmup: 200, Draws: 200})
	if err != nil {
		log.Fatal(err)
	}
	states := result.Summary()
	fmt.Printf("%.0f %.0f\n", states[0].Mean, states[1].Mean)
	// Output: 4 10
}
