package nn_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

// applyToRows returns a layer's output for the given tensor, after a save and a load.
func applyToRows(t *testing.T, l nn.Sequential, x []float64, shape ...int) (y []float64, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "layer.npz")
	if err := nn.Init(l, sampling.NewStream(1)); err != nil {
		return nil, err
	}
	if err := nn.Save(path, l); err != nil {
		return nil, err
	}
	if l, err = nn.Load[nn.Sequential](path); err != nil {
		return nil, err
	}
	f, err := nn.NewFunc(l, nn.Runtime{Float64: true}, func(g *nn.Graph) op.Nodes { return op.Nodes{l.Apply(g, g.Const(x, shape...))} })
	if err != nil {
		return nil, err
	}
	err = f.Call(nil, nil, func(out [][]float64) error {
		y = slices.Clone(out[0])
		return nil
	})
	return y, err
}

func TestConvLayersLayOutTheirRows(t *testing.T) {
	pool := nn.NewConv(nn.Image{Height: 2, Width: 4, Channels: 1}, 1, 2, op.Sliding{Stride: 2})
	pool.Kernels[0].Init, pool.Bias.Init = nn.Constant(1), nn.Constant(100)
	spread := nn.NewConvTranspose(1, pool.In, 2, 2, pool.Sliding)
	spread.Kernels[0].Init, spread.Kernels[1].Init = nn.Constant(1), nn.Constant(-1)
	got, err := applyToRows(t, nn.Sequential{pool, spread}, []float64{1, 2, 3, 4, 5, 6, 7, 8}, 8)
	want := slices.Concat(slices.Repeat([]float64{114, 114, 122, 122}, 2), slices.Repeat([]float64{-114, -114, -122, -122}, 2))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestConvCodersTakeAnyImageAndBatch(t *testing.T) {
	for _, image := range []nn.Image{{Height: 8, Width: 8, Channels: 1}, {Height: 7, Width: 5, Channels: 3}, {Height: 1, Width: 9, Channels: 2}} {
		for _, channels := range [][]int{nil, {3, 2}} {
			coder := append(nn.NewConvEncoder(image, nn.Tanh, channels, 5, 2), nn.NewConvDecoder(nn.In{2}, image, 2, nn.Tanh, channels, 5))
			x := make([]float64, 6*image.Size())
			sampling.NewStream(1).Normal(x)
			all, err := applyToRows(t, coder, x, 2, 3, image.Size())
			if err != nil || len(all) != 2*len(x) {
				t.Fatalf("%v: %d values for %d: %v", image, len(all), len(x), err)
			}
			last, err := applyToRows(t, coder, x[5*image.Size():], 1, image.Size())
			if err != nil || !slices.EqualFunc(last, all[10*image.Size():], func(a, b float64) bool { return a != 0 && math.Abs(a-b) < 1e-12 }) {
				t.Errorf("%v: a row depends on its batch: %v", image, err)
			}
		}
	}
}

// BenchmarkConvCoder times the gradient of an auto-encoder on 32 images of 28×28, on one core.
func BenchmarkConvCoder(b *testing.B) {
	image, channels := nn.Image{Height: 28, Width: 28, Channels: 1}, []int{16, 32}
	coder := append(nn.NewConvEncoder(image, nn.ReLU, channels, 8), nn.NewConvDecoder(nn.In{8}, image, 1, nn.ReLU, channels))
	src := sampling.NewStream(1)
	if err := nn.Init(coder, src); err != nil {
		b.Fatal(err)
	}
	f, err := nn.NewFunc(coder, nn.Runtime{Workers: 1}, func(g *nn.Graph) op.Nodes {
		var params op.Nodes
		for _, p := range nn.Params(coder) {
			params = append(params, g.Param(p.Param))
		}
		return op.Grad(op.Sum(op.Square(coder.Apply(g, g.Normal(32, image.Size())))), params...)
	})
	for err == nil && b.Loop() {
		err = f.Call(src, nil, func([][]float64) error { return nil })
	}
	if err != nil {
		b.Fatal(err)
	}
}
