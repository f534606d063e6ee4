package vm_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/nn/vm"
)

// The gradient of the last value of h ← w h, which is T wᵀ⁻¹.
func Example() {
	g := gorgonia.NewGraph()
	w := op.Input(g, tensor.Float64, "w")
	final, _ := op.Scan(op.Loop{Steps: 10, Carry: op.Nodes{op.Full(w, 1)}},
		func(h, _ op.Nodes) (next, outputs op.Nodes) { return op.Nodes{op.Mul(w, h[0])}, nil })
	grad := op.Grad(final[0], w)[0]

	m, err := vm.New(op.Nodes{final[0], grad}, vm.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	if err := gorgonia.Let(w, 2.0); err != nil {
		log.Fatal(err)
	}
	if err := m.RunAll(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(final[0].Value(), grad.Value())
	// Output: 1024 5120
}
