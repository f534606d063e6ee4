package nn_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

// Readings is a data set of times, and of a quantity that decays.
type Readings [][2]float64

func (r Readings) Len() int { return len(r) }

func (r Readings) Load(b *nn.Batch, examples []int, _ *sampling.Stream) error {
	t, y := b.Add("t", len(examples)), b.Add("y", len(examples))
	for row, i := range examples {
		t[row], y[row] = r[i][0], r[i][1]
	}
	return nil
}

// Any struct of parameters is a model. This one is y = Start exp(-Rate t).
func ExampleTrain() {
	var data Readings
	for t := 0.0; t < 4; t += 0.125 {
		data = append(data, [2]float64{t, 2 * math.Exp(-0.5*t)})
	}
	model := struct{ Start, Rate *nn.Param }{nn.NewParam(nn.Constant(1)), nn.NewParam(nn.Constant(1))}
	objective := func(g *nn.Graph) nn.Loss {
		curve := op.Mul(g.Param(model.Start), op.Exp(op.Neg(op.Mul(g.Param(model.Rate), g.Data("t")))))
		return nn.Loss{Sum: op.Square(op.Sub(curve, g.Data("y")))}
	}
	problem := nn.Problem{Model: model, Objective: objective, Data: data}
	if _, err := nn.Train(context.Background(), problem, nn.Settings{Steps: 500, Rate: 0.05}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f %.2f\n", model.Start.Values(), model.Rate.Values())
	// Output: [2.00] [0.50]
}

// A linear layer is evaluated on a batch of two rows.
func ExampleFunc() {
	layer := &nn.Linear{Weights: []*nn.Param{nn.NewFrozen([]float64{1, 10}, 2, 1)}}
	f, err := nn.NewFunc(layer, nn.Runtime{}, func(g *nn.Graph) op.Nodes {
		return op.Nodes{layer.Apply(g, g.Data("x"))}
	})
	if err != nil {
		log.Fatal(err)
	}
	err = f.Call(nil, func(b *nn.Batch) error {
		copy(b.Add("x", 2, 2), []float64{1, 2, 3, 4})
		return nil
	}, func(outputs [][]float64) error {
		fmt.Println(outputs[0])
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [21 43]
}

// A parameter is named by its path of fields, in a checkpoint too.
func ExampleParams() {
	net := nn.NewMLP(nn.In{3}, nn.Tanh, 8, 2)
	nn.Freeze(net.Layers[0])
	for _, p := range nn.Params(net) {
		fmt.Println(p.Name, p.Shape(), p.Trainable())
	}
	// Output:
	// Layers.0.Weights.0 [3 8] false
	// Layers.0.Bias [8] false
	// Layers.1.Weights.0 [8 2] true
	// Layers.1.Bias [2] true
}
