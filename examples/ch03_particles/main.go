// Ch03_particles shows what particles can do that a Gaussian cannot. A robot in one of
// two identical rooms has a filter with two modes and a smoother with one, as in
// figure 3.3 of Soelch's Uncovering Dynamics. Then particle MCMC infers the stochastic
// volatility of the pound against the dollar, from 1981 to 1985.
//
//	go run ./examples/ch03_particles -data DIR
package main

import (
	"context"

	"github.com/latent/latent/examples/internal/example"
)

func main() { example.Main("ch03_particles", run) }

func run(ctx context.Context, r *example.Run) error {
	if err := localise(ctx, r); err != nil {
		return err
	}
	return inferVolatility(ctx, r)
}
