package op_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// correlate is the definition, for images B×H×W×C and one kernel or B of them.
func correlate(x, w graphtest.Array, s op.Sliding) (y []float64) {
	k := w.Shape[len(w.Shape)-4:]
	height, width, channels, filters := x.Shape[1], x.Shape[2], k[2], k[3]
	starts := func(n, length int) (all []int) {
		before := max((n-1)/s.Stride*s.Stride+length-n, 0) / 2
		if s.Inside {
			before, n = 0, n-length+1
		}
		for i := 0; i < n; i += s.Stride {
			all = append(all, i-before)
		}
		return all
	}
	for b := range x.Shape[0] {
		kernel := w.Elements[b*k[0]*k[1]*channels*filters%len(w.Elements):]
		for _, top := range starts(height, k[0]) {
			for _, left := range starts(width, k[1]) {
				sums := make([]float64, filters)
				for e := range k[0] * k[1] * channels {
					if i, j := top+e/channels/k[1], left+e/channels%k[1]; i >= 0 && i < height && j >= 0 && j < width {
						floats.AddScaled(sums, x.Elements[((b*height+i)*width+j)*channels+e%channels], kernel[e*filters:][:filters])
					}
				}
				y = append(y, sums...)
			}
		}
	}
	return y
}

func TestConvAgainstItsDefinition(t *testing.T) {
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 1))
		s, channels := op.Sliding{Stride: 1 + r.IntN(3), Inside: seed%3 == 0}, []int{1, 2, 13}[r.IntN(3)]
		kernel := []int{1 + r.IntN(4), 1 + r.IntN(4), channels, 1 + r.IntN(3)}
		height, width := 1+r.IntN(5), 1+r.IntN(5)
		if s.Inside {
			height, width = height+kernel[0]-1, width+kernel[1]-1
		}
		if seed%4 == 0 {
			kernel = append([]int{2}, kernel...)
		}
		x, w := graphtest.Uniform(r, -1, 1, 2, height, width, channels), graphtest.Uniform(r, -1, 1, kernel...)
		in := graphtest.Inputs(tensor.Float64, x, w)
		y, want := op.Conv(in[0], in[1], s), correlate(x, w, s)
		graphtest.Close(t, "Conv", graphtest.Eval(t, y), want, 1e-13)

		v := graphtest.Uniform(r, -1, 1, y.Shape()...)
		back := graphtest.Eval(t, op.ConvTranspose(op.Const(y, v.Elements, v.Shape...), in[1], s, height, width))
		graphtest.Close(t, "adjoint", []float64{floats.Dot(back, x.Elements)}, []float64{floats.Dot(want, v.Elements)}, 1e-12)
		if seed < 10 && channels < 3 {
			graphtest.Check(t, func(in op.Nodes) *op.Node {
				return op.ConvTranspose(op.Tanh(op.Conv(in[0], in[1], s)), in[1], s, height, width)
			}, x, w)
		}
	}
}

func TestConvRefusesShapes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	in := graphtest.Inputs(tensor.Float64, graphtest.Uniform(r, 0, 1, 2, 2, 1), graphtest.Uniform(r, 0, 1, 5, 5, 1, 1), graphtest.Uniform(r, 0, 1, 1, 1, 2, 1))
	for name, build := range map[string]func(){
		"large kernel": func() { op.Conv(in[0], in[1], op.Sliding{Inside: true}) },
		"channels":     func() { op.Conv(in[0], in[2], op.Sliding{}) },
		"stride":       func() { op.Conv(in[0], in[1], op.Sliding{Stride: -1}) },
		"size":         func() { op.ConvTranspose(in[0], in[1], op.Sliding{Stride: 2}, 5, 4) },
	} {
		func() {
			defer func() {
				if err, _ := recover().(error); !errors.Is(err, ssm.ErrShape) {
					t.Errorf("%s: got %v", name, err)
				}
			}()
			build()
		}()
	}
}

func TestTanhRoot(t *testing.T) {
	ys, cs := []float64{-1e3, -2, -1e-3, 0, 1e-9, 0.5, 40}, []float64{-0.999, -0.5, 0, 1, 300}
	in := graphtest.Inputs(tensor.Float64, graphtest.Array{Shape: []int{7, 1}, Elements: ys}, graphtest.Array{Shape: []int{5}, Elements: cs})
	for i, s := range graphtest.Eval(t, op.TanhRoot(in[0], in[1])) {
		if y, c := ys[i/5], cs[i%5]; !(math.Abs(s+c*math.Tanh(s)-y) <= 1e-12*math.Abs(y)) {
			t.Errorf("%v is no root for y = %v, c = %v", s, y, c)
		}
	}
	r := rand.New(rand.NewPCG(1, 1))
	graphtest.Check(t, func(in op.Nodes) *op.Node { return op.TanhRoot(in[0], in[1]) }, graphtest.Uniform(r, -3, 3, 3, 4), graphtest.Uniform(r, -0.8, 3, 4))
}

func TestConvOfOneChannel(t *testing.T) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 2))
		s, most := op.Sliding{Stride: 1, Inside: seed%3 == 0}, []int{4, 30}[min(seed/8, 1)]
		kernel := []int{2, 1 + r.IntN(most), 1 + r.IntN(most), 1, 1}[seed%2:]
		height, width := 1+r.IntN(most), 1+r.IntN(most)
		if s.Inside {
			height, width = height+kernel[len(kernel)-4]-1, width+kernel[len(kernel)-3]-1
		}
		x, w := graphtest.Uniform(r, -1, 1, 2, height, width, 1), graphtest.Uniform(r, -1, 1, kernel...)
		for i := range x.Elements { // blank margins and lines
			if x.Elements[i] < float64(seed%4)*0.6-1 {
				x.Elements[i] = 0
			}
		}
		in := graphtest.Inputs(tensor.Float64, x, w)
		graphtest.Close(t, "Conv", graphtest.Eval(t, op.Conv(in[0], in[1], s)), correlate(x, w, s), 1e-13)
		if seed < 8 {
			graphtest.Check(t, func(in op.Nodes) *op.Node { return op.Tanh(op.Conv(in[0], in[1], s)) }, x, w)
		}
	}
}
