package latent_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Learn a noisy oscillation from one series with a gap, then forecast its next trough and peak.
func Example() {
	x, noise := mat.NewDense(241, 1, nil), sampling.NewStream(1)
	for t := range 241 {
		x.Set(t, 0, 500+100*math.Cos(2*math.Pi*float64(t)/8)+5*noise.NormFloat64())
	}
	x.Set(100, 0, math.NaN())

	model := models.NewNearLinear(models.NearLinearConfig{Dims: ssm.Dims{State: 3, Obs: 1}})
	settings := inference.Settings{Training: nn.Settings{Steps: 500, Rate: 0.02, BatchSize: 8}}
	if _, err := inference.Fit(context.Background(), model, ssm.Sequences{{X: x}}, settings); err != nil {
		log.Fatal(err)
	}

	learned, err := model.SSM()
	if err != nil {
		log.Fatal(err)
	}
	filter, err := particle.NewFilter(learned, particle.Settings{})
	for t := 0; t < 241 && err == nil; t++ {
		if t > 0 {
			err = filter.Predict(nil)
		}
		if err == nil {
			_, err = filter.Observe(x.RawRowView(t))
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	ahead, err := filter.Forecast(8, nil)
	if err != nil {
		log.Fatal(err)
	}
	mean := ahead.Observations.Mean()
	fmt.Println(50*math.Round(mean.At(3, 0)/50), 50*math.Round(mean.At(7, 0)/50))
	// Output: 400 600
}
