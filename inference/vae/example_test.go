package vae_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/vae"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
)

// A model learns a noisy parabola, and fills in a missing coordinate.
func Example() {
	ctx, src, data := context.Background(), sampling.NewStream(1), mat.NewDense(1000, 2, nil)
	for i := range 1000 {
		x := src.NormFloat64()
		data.SetRow(i, []float64{100 + x + 0.05*src.NormFloat64(), x*x + 0.05*src.NormFloat64()})
		if i%5 == 0 {
			data.Set(i, 1, math.NaN())
		}
	}
	m := vae.New(vae.Config{Head: dist.NormalHead{N: 2}, Hidden: []int{32, 32}})
	if _, err := vae.Fit(ctx, m, vae.Rows{X: data}, vae.Settings{}); err != nil {
		log.Fatal(err)
	}
	coder, err := vae.NewCoder(m, nn.Runtime{})
	if err != nil {
		log.Fatal(err)
	}
	q, err := coder.Encode(ctx, mat.NewDense(1, 2, []float64{101, math.NaN()}))
	if err != nil {
		log.Fatal(err)
	}
	filled, err := q.Reconstruct(ctx, 100, src)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f\n", filled.RawRowView(0))
	// Output: [101 1]
}
