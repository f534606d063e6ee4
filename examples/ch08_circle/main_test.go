package main

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/spatial/r2"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
)

func TestQuick(t *testing.T) {
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := run(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"neither", "final", "equivariant", "both"} {
		// A constant prediction has an error of about 10.
		if mse := r.Results["mse_peak_"+name]; !(mse > 0 && mse < 4) {
			t.Errorf("%s: the error is %v", name, mse)
		}
	}
}

func TestEncloseFindsTheLeastOfAllCandidates(t *testing.T) {
	src := sampling.NewStream(1)
	for trial := range 200 {
		points := make([]r2.Vec, 2+trial%9)
		for i := range points {
			points[i] = r2.Vec{X: src.NormFloat64(), Y: src.NormFloat64()}
		}
		reach := func(c circle) (farthest float64) {
			for _, p := range points {
				farthest = max(farthest, r2.Norm(r2.Sub(p, c.centre)))
			}
			return farthest
		}
		var radii []float64
		for i, p := range points {
			for j, q := range points[:i] {
				radii = append(radii, reach(onDiameter(p, q)))
				for _, s := range points[:j] {
					radii = append(radii, reach(through(p, q, s)))
				}
			}
		}
		if c := enclose(points); math.Abs(c.radius-slices.Min(radii)) > 1e-9 || reach(c) > c.radius+1e-9 {
			t.Fatalf("%v: got %v, want a radius of %v", points, c, slices.Min(radii))
		}
	}
	if c := through(r2.Vec{X: 1, Y: 1}, r2.Vec{X: 7, Y: 1}, r2.Vec{X: 1, Y: 9}); c != (circle{r2.Vec{X: 4, Y: 5}, 5}) {
		t.Errorf("the circle through a right triangle is %v", c)
	}
}
