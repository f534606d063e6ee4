package supervised_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/supervised"
)

// A linear layer learns degrees Fahrenheit from kelvins. Neither needs scaling first.
func Example() {
	data := supervised.Examples[[]float64]{
		X: supervised.Rows(mat.NewDense(3, 1, []float64{255.37, 273.15, 373.15})),
		Y: mat.NewDense(3, 1, []float64{0, 32, 212}),
	}
	model := supervised.New(supervised.Vectors{Width: 1}, nn.NewLinear(nn.In{1}, 1), supervised.Regression{N: 1})
	if _, err := supervised.Fit(context.Background(), model, data, nil, nn.Settings{Rate: 0.02}); err != nil {
		log.Fatal(err)
	}
	predictor, err := supervised.NewPredictor(model, nn.Runtime{})
	if err != nil {
		log.Fatal(err)
	}
	y, err := predictor.Predict([]float64{310.15})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", y.At(0, 0))
	// Output: 98.6
}
