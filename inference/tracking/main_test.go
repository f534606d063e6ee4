package tracking_test

import (
	"context"
	"sync"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/tracking"
	"github.com/latent/latent/inference/tracking/moving"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

// The frames are not square, so that a mix-up of the axes shows.
const height, width, size = 22, 27, 9

func ok[V any](v V, err error) func(testing.TB) V {
	return func(t testing.TB) V {
		t.Helper()
		noError(t, err)
		return v
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shape returns an image of 7×7 pixels with ink where inside holds, for x and y from -3 to 3.
func shape(inside func(x, y int) bool) *mat.Dense {
	image := mat.NewDense(7, 7, nil)
	for i := range 49 {
		if inside(i%7-3, i/7-3) {
			image.Set(i/7, i%7, 1)
		}
	}
	return image
}

var (
	ring   = shape(func(x, y int) bool { return x*x+y*y > 2 && x*x+y*y < 12 })
	corner = shape(func(x, y int) bool { return x < -1 || y > 1 })
	bar    = shape(func(x, _ int) bool { return x*x <= 1 })
)

func shapes(c moving.Config) (*moving.Set, error) {
	c.Height, c.Width = height, width
	return moving.New(tracking.Matrices{ring, corner, bar}, c)
}

func small(v tracking.Variant) tracking.Config {
	return tracking.Config{Height: height, Width: width, Size: size, Variant: v, Hidden: 32, Description: 4, BurnIn: 4}
}

// brief is enough training to run every stage.
func brief() tracking.Settings {
	return tracking.Settings{Tracked: 8, Training: nn.Settings{Steps: 12, BatchSize: 4, Runtime: nn.Runtime{Workers: 1}}}
}

var training = sync.OnceValues(func() (*tracking.Model, error) {
	videos, err := shapes(moving.Config{Seed: 1})
	if err != nil {
		return nil, err
	}
	m, err := tracking.New(small(tracking.VTSSI))
	if err != nil {
		return nil, err
	}
	s := tracking.Settings{Training: nn.Settings{Steps: 900, BatchSize: 16, Rate: 0.006, Runtime: nn.Runtime{Workers: 2}}}
	if testing.Short() {
		s = brief()
	}
	_, err = tracking.Fit(context.Background(), m, videos, s)
	return m, err
})

// trained returns a model that the tests share and leave alone. With -short it is all but untrained.
func trained(t testing.TB) *tracking.Model {
	t.Helper()
	return ok(training())(t)
}

// pair returns the frames of a video with two objects.
func pair(t testing.TB, frames int) tracking.Matrices {
	t.Helper()
	set := ok(shapes(moving.Config{Frames: frames, Apart: true, Seed: 3}))(t)
	for i := 0; ; i++ {
		if len(ok(set.Truth(i))(t)[0]) == 2 {
			return framesOf(t, set.Video(i))
		}
	}
}

func framesOf(t testing.TB, v tracking.Video) (video tracking.Matrices) {
	t.Helper()
	for i := range v.Len() {
		frame := mat.NewDense(height, width, nil)
		noError(t, v.Frame(frame, i))
		video = append(video, frame)
	}
	return video
}

// eval returns the elements of the nodes, in float64. The parameters of m get first values if they have none.
func eval(t *testing.T, m nn.Module, modes bool, build func(g tracking.Graph) op.Nodes) (values [][]float64) {
	t.Helper()
	src := sampling.NewStream(1)
	noError(t, nn.Init(m, src))
	f := ok(nn.NewFunc(m, nn.Runtime{Float64: true}, func(g *nn.Graph) op.Nodes { return build(tracking.Graph{Graph: g, Modes: modes}) }))(t)
	noError(t, f.Call(src, func(*nn.Batch) error { return nil }, func(out [][]float64) error {
		for _, v := range out {
			values = append(values, append([]float64(nil), v...))
		}
		return nil
	}))
	return values
}
