package moving_test

import (
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/tracking"
	"github.com/latent/latent/inference/tracking/moving"
	"github.com/latent/latent/ssm"
)

const height, width, rows, cols, grey = 24, 31, 9, 6, 0.5

// block is a grey rectangle with blank margins of different widths.
func block() tracking.Matrices {
	image := mat.NewDense(rows+3, cols+5, nil)
	image.Slice(1, 1+rows, 4, 4+cols).(*mat.Dense).Copy(mat.NewDense(rows, cols, slices.Repeat([]float64{grey}, rows*cols)))
	return tracking.Matrices{image}
}

func shared(a, b tracking.Box) float64 {
	return max(min(a.Right, b.Right)-max(a.Left, b.Left), 0) * max(min(a.Bottom, b.Bottom)-max(a.Top, b.Top), 0)
}

func TestFlavours(t *testing.T) {
	const videos, frames = 300, 30
	for flavour := range 4 {
		c := moving.Config{Videos: videos, Frames: frames, Height: height, Width: width, Elliptic: flavour&1 > 0, Apart: flavour&2 > 0}
		set, err := moving.New(block(), c)
		if err != nil {
			t.Fatal(err)
		}
		var counts [3]int
		overlapping, slowest, fastest := 0, math.Inf(1), 0.0
		for i := range set.Len() {
			truth, err := set.Truth(i)
			if err != nil {
				t.Fatal(err)
			}
			if counts[len(truth[0])]++; len(truth[0]) == 2 && shared(truth[0][0], truth[0][1]) > 0 {
				overlapping++
			}
			checkPixels(t, set.Video(i), truth, i%frames)
			for j := range truth[0] {
				var steps []float64
				for k, boxes := range truth {
					b, before := boxes[j], truth[max(k-1, 0)][j]
					if !(b.Left >= 0 && b.Top >= 0 && b.Right <= width && b.Bottom <= height) {
						t.Fatalf("%+v: video %d leaves the frame: %v", c, i, b)
					}
					steps = append(steps, math.Hypot(b.Left-before.Left, b.Top-before.Top))
				}
				// A step is shorter than the speed only at a bounce, or as a chord of the ellipse.
				steps = slices.Sorted(slices.Values(steps[1:]))
				if c.Elliptic {
					slowest = min(slowest, steps[0])
				} else if slowest = min(slowest, steps[frames/2]); steps[frames-2]-steps[frames/2] > 1e-9 {
					t.Fatalf("%+v: video %d has the steps %v", c, i, steps)
				}
				fastest = max(fastest, steps[frames-2])
			}
		}
		if slices.Min(counts[:]) < 75 || c.Apart != (overlapping == 0) || slowest < 0.98 || slowest > 1.1 || fastest > 4 || fastest < 3.8 {
			t.Errorf("%+v: counts %v, %d overlapping starts, speeds from %v to %v", c, counts, overlapping, slowest, fastest)
		}
	}
}

// checkPixels uses that a pasted rectangle inks each pixel by the area of it that it covers.
func checkPixels(t *testing.T, v tracking.Video, truth tracking.Tracks, k int) {
	t.Helper()
	frame := mat.NewDense(height, width, slices.Repeat([]float64{7}, height*width))
	if err := v.Frame(frame, k); err != nil {
		t.Fatal(err)
	}
	for i, got := range frame.RawMatrix().Data {
		want := 0.0
		for _, b := range truth[k] {
			want += grey * shared(b, tracking.Box{Right: 1, Bottom: 1}.Shift(float64(i%width), float64(i/width)))
		}
		if math.Abs(got-want) > 1e-9 {
			t.Fatalf("pixel %d is %v, want %v, for the boxes %v", i, got, want, truth[k])
		}
	}
}

func TestOverlapsAreCapped(t *testing.T) {
	set, err := moving.New(tracking.Matrices{mat.NewDense(9, 9, slices.Repeat([]float64{0.9}, 81))}, moving.Config{Height: 17, Width: 17})
	if err != nil {
		t.Fatal(err)
	}
	frame, most := mat.NewDense(17, 17, nil), 0.0
	for i := range 20 {
		if err := set.Video(i).Frame(frame, 0); err != nil {
			t.Fatal(err)
		}
		most = max(most, mat.Max(frame))
	}
	if most != 1 {
		t.Errorf("the boldest pixel is %v", most)
	}
}

func TestRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		images tracking.Matrices
		config moving.Config
		want   error
	}{
		"no images":     {nil, moving.Config{}, ssm.ErrData},
		"a blank image": {tracking.Matrices{mat.NewDense(2, 2, nil)}, moving.Config{}, ssm.ErrData},
		"bytes":         {tracking.Matrices{mat.NewDense(1, 1, []float64{255})}, moving.Config{}, ssm.ErrData},
		"no room":       {block(), moving.Config{Height: rows + 7}, ssm.ErrShape},
		"negative":      {block(), moving.Config{Frames: -1}, ssm.ErrSettings},
	} {
		if _, err := moving.New(c.images, c.config); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func Example() {
	dot := mat.NewDense(2, 2, []float64{1, 1, 1, 1})
	set, err := moving.New(tracking.Matrices{dot}, moving.Config{Videos: 3, Elliptic: true, Apart: true, Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	frame := mat.NewDense(50, 50, nil)
	for i := range set.Len() {
		truth, err := set.Truth(i)
		if err = errors.Join(err, set.Video(i).Frame(frame, 0)); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d frames, %d objects, ink %.0f\n", len(truth), len(truth[0]), mat.Sum(frame))
	}
	// Output:
	// 20 frames, 2 objects, ink 8
	// 20 frames, 0 objects, ink 0
	// 20 frames, 2 objects, ink 8
}
