package sets_test

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](x T, err error) T {
	check(err)
	return x
}

func normalPopulation(n, width int, src *sampling.Stream) sets.Population {
	points := make([]float64, n*width)
	src.Normal(points)
	return sets.Population{Points: mat.NewDense(n, width, points)}
}

// batch is the numbers of a [sets.Batch].
type batch struct {
	shape              []int // of the particles
	particles, weights []float64
}

// function is a part, evaluated on numbers.
type function struct{ *nn.Func }

func newFunction(part nn.Module, r nn.Runtime, build func(g *nn.Graph, b sets.Batch) op.Nodes) function {
	check(nn.Init(part, sampling.NewStream(1)))
	return function{must(nn.NewFunc(part, r, func(g *nn.Graph) op.Nodes {
		return build(g, sets.Batch{Particles: g.Data("z"), Weights: g.Data("w")})
	}))}
}

var double = nn.Runtime{Float64: true}

// aggregator returns a function whose outputs are the aggregate and the gradient of its sum.
func aggregator(a sets.Aggregation, r nn.Runtime) function {
	return newFunction(a, r, func(g *nn.Graph, b sets.Batch) op.Nodes {
		y := a.Aggregate(g, b)
		return op.Nodes{y, op.Grad(op.Sum(y), b.Particles)[0]}
	})
}

func (f function) of(x batch) (outputs [][]float64, err error) {
	err = f.Call(nil, func(b *nn.Batch) error {
		copy(b.Add("z", x.shape...), x.particles)
		if x.weights != nil {
			copy(b.Add("w", x.shape[:len(x.shape)-1]...), x.weights)
		}
		return nil
	}, func(results [][]float64) error {
		for _, r := range results {
			outputs = append(outputs, slices.Clone(r))
		}
		return nil
	})
	return outputs, err
}
