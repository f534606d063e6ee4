package dist_test

import (
	"fmt"
	"log"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
)

// show prints the nodes of a graph that has no parameters, data or noise.
func show(build func(g *nn.Graph) op.Nodes) {
	f, err := nn.NewFunc(nil, nn.Runtime{}, build)
	if err != nil {
		log.Fatal(err)
	}
	err = f.Call(nil, nil, func(outputs [][]float64) error {
		fmt.Printf("%.3f\n", outputs)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

// A batch of two Gaussians, each of two entries, against the standard normal.
func ExampleKL() {
	show(func(g *nn.Graph) op.Nodes {
		q := dist.Normal{Loc: g.Const([]float64{1, 0, 3, 4}, 2, 2), Scale: g.Full(1)}
		return op.Nodes{dist.KL(q, dist.StandardNormal(g, 2))}
	})
	// Output: [[0.500 12.500]]
}

// One head serves a switch and a count. The second row's count is missing.
func ExampleProductHead() {
	show(func(g *nn.Graph) op.Nodes {
		head := dist.ProductHead{dist.BernoulliHead{N: 1}, dist.PoissonHead{N: 1}}
		d := head.Apply(g, g.Full(0, 2, head.Inputs())) // in place of a network's output
		x, observed := g.Const([]float64{1, 0, 1, 0}, 2, 2), g.Const([]float64{1, 1, 1, 0}, 2, 2)
		return op.Nodes{d.Mean(), d.LogProb(x, observed)}
	})
	// Output: [[0.500 1.000 0.500 1.000] [-1.693 -0.693]]
}
