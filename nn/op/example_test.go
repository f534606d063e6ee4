package op_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/nn/vm"
)

// show runs the graph of some nodes, with x set to the given elements, and prints them.
func show(x *op.Node, elements []float64, nodes ...*op.Node) {
	m, err := vm.New(nodes, vm.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	if err := gorgonia.Let(x, tensor.New(tensor.WithShape(x.Shape()...), tensor.WithBacking(elements))); err != nil {
		log.Fatal(err)
	}
	if err := m.RunAll(); err != nil {
		log.Fatal(err)
	}
	for _, n := range nodes {
		fmt.Println(n.Shape(), n.Value().Data())
	}
}

// The first and the second derivative of x³, at 1, 2 and 3.
func ExampleGrad() {
	x := op.Input(gorgonia.NewGraph(), tensor.Float64, "x", 3)
	slope := op.Grad(op.Sum(op.Mul(x, op.Square(x))), x)[0]
	curvature := op.Grad(op.Sum(slope), x)[0]
	show(x, []float64{1, 2, 3}, slope, curvature)
	// Output:
	// (3) [3 12 27]
	// (3) [6 12 18]
}

// The running sums of two sequences. The second has two steps, and then padding.
func ExampleScan() {
	x := op.Input(gorgonia.NewGraph(), tensor.Float64, "x", 3, 2) // T×B
	loop := op.Loop{Carry: op.Nodes{op.Full(x, 0, 2)}, Inputs: op.Nodes{x}, Lengths: op.Const(x, []float64{3, 2}, 2)}
	totals, running := op.Scan(loop, func(carry, in op.Nodes) (next, outputs op.Nodes) {
		sum := op.Add(carry[0], in[0])
		return op.Nodes{sum}, op.Nodes{sum}
	})
	show(x, []float64{1, 10, 2, 20, 3, 999}, totals[0], running[0])
	// Output:
	// (2) [6 30]
	// (3, 2) [1 10 3 30 6 0]
}
