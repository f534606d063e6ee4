package sets_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/nn/supervised"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

// A Deep Set learns the range of 2 to 8 numbers, and is then asked about 10.
func Example() {
	data := supervised.Generated[sets.Population]{Size: 500, Draw: func(_ int, src *sampling.Stream) (sets.Population, []float64) {
		z := mat.NewDense(2+src.IntN(7), 1, nil)
		src.Normal(z.RawMatrix().Data)
		return sets.Population{Points: z}, []float64{mat.Max(z) - mat.Min(z)}
	}}
	model := sets.NewModel(sets.Config{In: 1, Width: 16, Aggregation: sets.Max{}}, supervised.Regression{N: 1})
	if _, err := supervised.Fit(context.Background(), model, data, nil, nn.Settings{Steps: 600, Rate: 0.01}); err != nil {
		log.Fatal(err)
	}
	predictor, err := supervised.NewPredictor(model, nn.Runtime{})
	if err != nil {
		log.Fatal(err)
	}
	y, err := predictor.Predict(sets.Population{Points: mat.NewDense(10, 1, []float64{0, 1.5, -1, 0.2, 0.4, -1.5, 1, 0, 0.7, -0.3})})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f\n", y.At(0, 0))
	// Output: 3
}

// Aggregations nest. Here a whole Deep Set is the reduction of a recurrent
// aggregation in an equivariant layer, and the outer network stands under a density head.
func ExampleDeepSet() {
	const width = 16
	inner := sets.New(sets.Config{In: width, Width: width, Out: width, Aggregation: sets.Max{}})
	head := dist.NormalHead{N: 2}
	density := dist.Network{Head: head, Net: &sets.DeepSet{
		Embed:       nn.NewMLP(nn.In{3}, nn.ReLU, width, width),
		Combine:     sets.NewEquivariant(sets.NewRecurrent(width, 3, inner), width, width, nn.ReLU),
		Aggregation: sets.NewQuery(width, sets.Sum{}),
		Process:     nn.NewLinear(nn.In{width}, head.Inputs()),
	}}
	if err := nn.Init(density, sampling.NewStream(0)); err != nil {
		log.Fatal(err)
	}
	f, err := nn.NewFunc(density, nn.Runtime{}, func(g *nn.Graph) op.Nodes {
		return op.Nodes{density.Given(g, g.Data("particles")).Sample(g)}
	})
	if err != nil {
		log.Fatal(err)
	}
	err = f.Call(sampling.NewStream(1), func(b *nn.Batch) error {
		b.Add("particles", 5, 100, 3)
		return nil
	}, func(outputs [][]float64) error {
		fmt.Println(len(outputs[0]), "numbers for 5 populations")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 10 numbers for 5 populations
}
