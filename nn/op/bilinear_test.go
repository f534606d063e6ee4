package op_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
)

func TestBilinearAgainstItsDefinition(t *testing.T) {
	hat := func(d float64) float64 { return max(0, 1-math.Abs(d)) }
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 3))
		height, width, rows, cols := 1+r.IntN(5), 1+r.IntN(12), 1+r.IntN(4), 1+r.IntN(6)
		x := graphtest.Uniform(r, -1, 1, height, width)
		ys, xs := graphtest.Uniform(r, -2, float64(height+1), 2, rows), graphtest.Uniform(r, -2, float64(width+1), 2, cols)
		if seed < 6 {
			graphtest.Check(t, func(in op.Nodes) *op.Node { return op.Tanh(op.Bilinear(in[0], in[1], in[2])) }, x, ys, xs)
		}
		ys.Elements[0], xs.Elements[0] = float64(r.IntN(height+2)-1), float64(r.IntN(width+2)-1)
		want := make([]float64, 2*rows*cols)
		for k := range want {
			y, at := ys.Elements[k/cols], xs.Elements[k/(rows*cols)*cols+k%cols]
			for p, pixel := range x.Elements {
				want[k] += pixel * hat(y-float64(p/width)) * hat(at-float64(p%width))
			}
		}
		in := graphtest.Inputs(tensor.Float64, x, ys, xs)
		graphtest.Close(t, "Bilinear", graphtest.Eval(t, op.Bilinear(in[0], in[1], in[2])), want, 1e-14)
	}
}

func TestBilinearFarAndNaN(t *testing.T) {
	in := graphtest.Inputs(tensor.Float32, graphtest.Array{Shape: []int{1, 1}, Elements: []float64{3}},
		graphtest.Array{Shape: []int{1}, Elements: []float64{0}}, graphtest.Array{Shape: []int{4}, Elements: []float64{0.5, 1e30, math.Inf(-1), math.NaN()}})
	if got := graphtest.Eval(t, op.Bilinear(in[0], in[1], in[2])); got[0] != 1.5 || got[1] != 0 || got[2] != 0 || !math.IsNaN(got[3]) {
		t.Errorf("got %v", got)
	}
}
