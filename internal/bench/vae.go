package main

import (
	"context"

	"github.com/latent/latent/inference/vae"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
)

func init() { workloads["vae"] = vaeStepTime }

func vaeStepTime() (float64, error) {
	const batchSize, pixels = 50, 784
	data := vae.Rows{X: binaryRows(1, learningBatches*batchSize, pixels)[0].X}
	m := vae.New(vae.Config{Head: dist.BernoulliHead{N: pixels}, Posterior: dist.NormalHead{N: 2}, Hidden: []int{512, 512}, Activation: nn.ReLU})
	return stepTime(batchSize, func(ctx context.Context, s nn.Settings) (nn.Report, error) {
		return vae.Fit(ctx, m, data, vae.Settings{Training: s})
	})
}
