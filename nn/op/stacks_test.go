package op_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/nn/vm"
)

func TestStackedProductsEqualTheirFormulas(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][]int{{4, 3}, {1, 1, 1}, {3, 5, 1}, {2, 1, 4}, {2, 3, 4, 9}, {40, 300, 70}} {
		n := len(shape)
		matrices := graphtest.Uniform(r, -1, 1, shape...)
		vectors := graphtest.Uniform(r, -1, 1, slices.Concat(shape[:n-2], shape[n-1:])...)
		weights := graphtest.Uniform(r, -1, 1, shape[:n-1]...)
		x := graphtest.Inputs(tensor.Float64, matrices, vectors, weights)
		withGradients := func(dots, sums *op.Node) [][]float64 {
			return graphtest.Run(t, 2, append(op.Grad(graphtest.Project(dots, sums), x...), dots, sums)...)
		}
		graphtest.AllClose(t, "values and gradients", withGradients(op.RowDots(x[0], x[1]), op.WeightedSum(x[2], x[0])),
			withGradients(op.Sum(op.Mul(x[0], op.Unsqueeze(x[1], -2)), -1), op.Sum(op.Mul(x[0], op.Unsqueeze(x[2], -1)), -2)), 1e-12)
		if len(matrices.Elements) < 1000 {
			graphtest.Check(t, func(x op.Nodes) *op.Node { return op.WeightedSum(op.RowDots(x[0], x[1]), x[0]) }, matrices, vectors)
		}
	}
}

func TestStackedProductsInALoop(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	graphtest.Check(t, func(x op.Nodes) *op.Node {
		final, _ := op.Scan(op.Loop{Carry: x[1:], Inputs: x[:1]}, func(v, m op.Nodes) (next, outputs op.Nodes) {
			return op.Nodes{op.Add(op.WeightedSum(op.Tanh(op.RowDots(m[0], v[0])), m[0]), op.WeightedSum(op.RowDots(m[0], x[1]), m[0]))}, nil
		})
		return final[0]
	}, graphtest.Uniform(r, -1, 1, 5, 2, 4, 3), graphtest.Uniform(r, -1, 1, 2, 3))
}

func TestRequireFailsOnZero(t *testing.T) {
	refusal := errors.New("refused")
	graphtest.Check(t, func(x op.Nodes) *op.Node { return op.Log(op.Require(x[0], refusal)) }, graphtest.Array{Shape: []int{2}, Elements: []float64{1, 2}})
	x := graphtest.Inputs(tensor.Float32, graphtest.Array{Shape: []int{2}, Elements: []float64{1, 0}})
	machine, err := vm.New(op.Nodes{op.Require(x[0], refusal)}, vm.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	if err := machine.RunAll(); !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
}

func TestLessMaxEqualsItsFormula(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, shape := range [][]int{{4, 3}, {2, 1, 4}, {3, 70, 1}, {2, 3, 4, 9}, {40, 300, 70}} {
		a := graphtest.Uniform(r, -3, 3, shape...)
		if len(a.Elements) < 1000 {
			graphtest.Check(t, func(x op.Nodes) *op.Node { return op.Sin(op.LessMax(x[0])) }, a)
		}
		for i, value := range a.Elements {
			a.Elements[i] = math.Round(value) // for ties
		}
		x := graphtest.Inputs(tensor.Float64, a)[0]
		withGradient := func(y *op.Node) [][]float64 { return graphtest.Run(t, 2, y, op.Grad(graphtest.Project(y), x)[0]) }
		graphtest.AllClose(t, "values and gradient", withGradient(op.LessMax(x)), withGradient(op.Sub(x, op.Unsqueeze(op.Max(x, -2), -2))), 1e-12)
	}
	graphtest.Check(t, func(x op.Nodes) *op.Node {
		final, _ := op.Scan(op.Loop{Carry: x[1:], Inputs: x[:1]}, func(v, m op.Nodes) (next, outputs op.Nodes) {
			return op.Nodes{op.LessMax(op.Sin(op.Add(v[0], op.LessMax(m[0]))))}, nil
		})
		return final[0]
	}, graphtest.Uniform(r, -1, 1, 5, 2, 4, 3), graphtest.Uniform(r, -1, 1, 2, 4, 3))
}
