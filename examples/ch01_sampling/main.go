// Ch01_sampling shows three ways to stand in for a distribution by samples:
// importance sampling, as in figure 1.1 of Soelch's Uncovering Dynamics; the noise
// that each resampler adds; and the MCMC methods side by side on a curved target.
//
//	go run ./examples/ch01_sampling
package main

import (
	"context"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
)

func main() { example.Main("ch01_sampling", run) }

func run(ctx context.Context, r *example.Run) error {
	src := sampling.NewStream(r.Seed)
	if err := importance(r, src.Split()); err != nil {
		return err
	}
	if err := resamplers(r, src.Split()); err != nil {
		return err
	}
	return samplers(ctx, r, src.Split())
}
