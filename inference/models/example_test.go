package models_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Counts that rise and fall every 12 steps have a gap at a peak, which the posterior bridges.
func ExampleNewPLDS() {
	counts := mat.NewDense(120, 2, nil)
	counts.Apply(func(t, j int, _ float64) float64 {
		return math.Round(20 * math.Exp(math.Cos(float64(t+3*j)*math.Pi/6)))
	}, counts)
	seq := ssm.Sequence{X: counts}

	model := models.NewPLDS(models.PLDSConfig{Dims: ssm.Dims{State: 2, Obs: 2}})
	settings := inference.Settings{Window: 12, Training: nn.Settings{Steps: 400, BatchSize: 8, Rate: 0.02}}
	if _, err := inference.Fit(context.Background(), model, ssm.Sequences{seq}, settings); err != nil {
		log.Fatal(err)
	}
	smoother, err := inference.NewSmoother(model, nn.Runtime{})
	if err != nil {
		log.Fatal(err)
	}
	truth := counts.At(60, 0)
	for t := 58; t <= 62; t++ {
		counts.SetRow(t, []float64{math.NaN(), math.NaN()})
	}
	rates, err := smoother.Reconstruct(seq, 100, sampling.NewStream(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the peak is found to within 15%:", math.Abs(rates.At(60, 0)/truth-1) < 0.15)
	// Output: the peak is found to within 15%: true
}
