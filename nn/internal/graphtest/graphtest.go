// Package graphtest checks a function of graph nodes in every way that it can be run.
package graphtest

import (
	"math"
	"math/rand/v2"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/nn/vm"
)

// T is what the checks need of a test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Array is the value of an input.
type Array struct {
	Shape    []int
	Elements []float64
}

// Uniform returns an array of draws between low and high.
func Uniform(r *rand.Rand, low, high float64, shape ...int) Array {
	n := 1
	for _, d := range shape {
		n *= d
	}
	a := Array{shape, make([]float64, n)}
	for i := range a.Elements {
		a.Elements[i] = low + (high-low)*r.Float64()
	}
	return a
}

// Inputs adds the arrays to a new graph.
func Inputs(dt tensor.Dtype, arrays ...Array) (x op.Nodes) {
	g := gorgonia.NewGraph()
	for _, a := range arrays {
		n := op.Input(g, dt, "x", a.Shape...)
		v, _ := plan.NewTensor(dt, a.Shape)
		gorgonia.WithValue(v)(n)
		floats(n).Set(0, a.Elements)
		x = append(x, n)
	}
	return x
}

func floats(n *op.Node) plan.Floats {
	return plan.Floats{Memory: plan.Memory(n.Value()), Size: int(n.Dtype().Size())}
}

func read(nodes op.Nodes) (all [][]float64) {
	for _, n := range nodes {
		elements := make([]float64, floats(n).Len())
		floats(n).Get(elements, 0)
		all = append(all, elements)
	}
	return all
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Run returns the elements of each node as the VM computes them on the given number of cores.
func Run(t T, workers int, nodes ...*op.Node) [][]float64 {
	t.Helper()
	m, err := vm.New(nodes, vm.Settings{Workers: workers})
	must(t, err)
	must(t, m.RunAll())
	must(t, m.RunAll()) // a run must not depend on what the last one left
	return read(nodes)
}

// Eval returns the elements of one node.
func Eval(t T, n *op.Node) []float64 {
	t.Helper()
	return Run(t, 1, n)[0]
}

func runOnTape(t T, nodes op.Nodes) [][]float64 {
	t.Helper()
	copies := make(op.Nodes, len(nodes)) // the machine overwrites what stock ops read
	for i, n := range nodes {
		copies[i] = op.StopGradient(n)
	}
	must(t, gorgonia.NewTapeMachine(nodes[0].Graph()).RunAll())
	return read(copies)
}

// Close fails unless got and want agree to within tol, relative to want's largest element or 1.
func Close(t T, what string, got, want []float64, tol float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d elements, want %d", what, len(got), len(want))
	}
	scale := 1.0
	for _, w := range want {
		if !math.IsInf(w, 0) {
			scale = max(scale, math.Abs(w))
		}
	}
	for i := range want {
		if got[i] != want[i] && !(math.Abs(got[i]-want[i]) <= tol*scale) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

// AllClose is Close for lists of results.
func AllClose(t T, what string, got, want [][]float64, tol float64) {
	t.Helper()
	for i := range want {
		Close(t, what, got[i], want[i], tol)
	}
}

// Project returns a fixed random linear function of the nodes.
func Project(nodes ...*op.Node) *op.Node {
	r := rand.New(rand.NewPCG(1, 2))
	sum := op.Full(nodes[0], 0)
	for _, n := range nodes {
		weights := Uniform(r, -1, 1, n.Shape()...)
		sum = op.Add(sum, op.Sum(op.Mul(n, op.Const(n, weights.Elements, weights.Shape...))))
	}
	return sum
}

// Derivatives checks the first and second derivatives of f at the arrays against finite differences.
func Derivatives(t T, f func(x op.Nodes) *op.Node, arrays ...Array) {
	t.Helper()
	x := Inputs(tensor.Float64, arrays...)
	cost := Project(op.Sin(f(x)))
	for _, what := range []string{"gradient", "second derivative"} {
		grads := op.Grad(cost, x...)
		AllClose(t, what, Run(t, 1, grads...), differences(t, cost, x), 1e-5)
		cost = Project(grads...)
	}
}

func differences(t T, cost *op.Node, x op.Nodes) (grads [][]float64) {
	t.Helper()
	const h = 1e-6
	m, err := vm.New(op.Nodes{cost}, vm.Settings{Workers: 1})
	must(t, err)
	for _, n := range x {
		elements := plan.As[float64](floats(n))
		grad := make([]float64, len(elements))
		for i, v := range elements {
			for _, sign := range []float64{-1, 1} {
				elements[i] = v + sign*h
				must(t, m.RunAll())
				grad[i] += sign * read(op.Nodes{cost})[0][0] / (2 * h)
			}
			elements[i] = v
		}
		grads = append(grads, grad)
	}
	return grads
}

// Check checks the derivatives of f, and that its value and gradient are the
// same on gorgonia's TapeMachine, on the portable kernels and in float32.
func Check(t T, f func(x op.Nodes) *op.Node, arrays ...Array) {
	t.Helper()
	Derivatives(t, f, arrays...)
	build := func(dt tensor.Dtype) op.Nodes {
		x := Inputs(dt, arrays...)
		y := f(x)
		return append(op.Grad(Project(y), x...), y)
	}
	want := Run(t, 1, build(tensor.Float64)...)
	for dt, tol := range map[tensor.Dtype]float64{tensor.Float64: 1e-11, tensor.Float32: 2e-4} {
		AllClose(t, "VM in "+dt.String(), Run(t, 2, build(dt)...), want, tol)
		AllClose(t, "TapeMachine in "+dt.String(), runOnTape(t, build(dt)), want, tol)
		func() {
			defer kernel.UsePortable(true)()
			AllClose(t, "portable kernels in "+dt.String(), Run(t, 1, build(dt)...), want, tol)
		}()
	}
}

// StockGrad checks that gorgonia.Grad gives the gradient that op.Grad does, on both machines.
func StockGrad(t T, f func(x op.Nodes) *op.Node, arrays ...Array) {
	t.Helper()
	x := Inputs(tensor.Float64, arrays...)
	want := Run(t, 1, op.Grad(Project(f(x)), x...)...)
	x = Inputs(tensor.Float64, arrays...)
	grads, err := gorgonia.Grad(Project(f(x)), x...)
	must(t, err)
	AllClose(t, "gorgonia.Grad on the VM", Run(t, 1, grads...), want, 1e-11)
	AllClose(t, "gorgonia.Grad on the TapeMachine", runOnTape(t, grads), want, 1e-11)
}
