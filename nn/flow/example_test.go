package flow_test

import (
	"context"
	"fmt"
	"log"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/flow"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

// Banana draws points around the parabola y = x².
type Banana struct{}

func (Banana) Len() int { return 1000 }

func (Banana) Load(b *nn.Batch, examples []int, src *sampling.Stream) error {
	points := b.Add("points", len(examples), 2)
	for i := range examples {
		x := src.NormFloat64()
		points[2*i], points[2*i+1] = x, x*x+0.3*src.NormFloat64()
	}
	return nil
}

// A flow bends a standard normal into a banana. The entropy of the data is 1.63
// nats, and the best Gaussian has a loss of 3.21.
func Example() {
	f := flow.New(2, flow.Config{Inverted: true}) // It scores data, and not its own draws.
	objective := func(g *nn.Graph) nn.Loss {
		points := g.Data("points")
		d := flow.Transform(g, dist.StandardNormal(g, points.Shape()...), f, nil)
		return nn.Loss{Sum: op.Neg(d.LogProb(points, nil))}
	}
	problem := nn.Problem{Model: f, Objective: objective, Data: Banana{}}
	report, err := nn.Train(context.Background(), problem, nn.Settings{Steps: 500, Rate: 0.01})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("a loss below 2 nats:", report.Best.Validation < 2)
	// Output: a loss below 2 nats: true
}

// A chain gives importance weights although its end has no density. Their mean
// is the normaliser of exp(-(z-1)²/2), which is √(2π).
func ExampleNewLangevin() {
	const draws = 20000
	chain, src := flow.NewLangevin(1, 4), sampling.NewStream(1)
	if err := nn.Init(chain, src); err != nil {
		log.Fatal(err)
	}
	target := func(z *op.Node) *op.Node { return op.Scale(op.Sum(op.Square(op.Affine(z, 1, -1)), -1), -0.5) }
	f, err := nn.NewFunc(chain, nn.Runtime{}, func(g *nn.Graph) op.Nodes {
		z, logQ := chain.Draw(g, dist.StandardNormal(g, draws, 1), target)
		return op.Nodes{op.Mean(op.Exp(op.Sub(target(z), logQ)))}
	})
	if err != nil {
		log.Fatal(err)
	}
	err = f.Call(src, nil, func(outputs [][]float64) error {
		fmt.Printf("%.1f\n", outputs[0][0])
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 2.5
}
