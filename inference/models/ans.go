package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// ANSConfig sizes a model for approximate neural smoothing. Only Dims must be set.
type ANSConfig struct {
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a diagonal Gaussian.
	Head dist.Head
	// Hidden is the width of the one hidden layer of the transition and of the emission. Zero means 32.
	Hidden int
	// Particles is the size of each sequence's population. Zero means 8.
	Particles int
	Proposal  inference.SmoothingConfig
	Backward  inference.BackwardConfig
}

// NewANS returns a residual state-space model with approximate neural smoothing
// (thesis chapter 7): a smoothing proposal and a backward filter, under the twisted bound.
func NewANS(c ANSConfig) *inference.Model {
	d, hidden := c.Dims, cmp.Or(c.Hidden, 32)
	if c.Head == nil {
		c.Head = dist.NormalHead{N: d.Obs}
	}
	// The leak keeps the simulations that train the backward filter from running away.
	transition := neural.NewResidual(d, nn.Softsign, hidden)
	transition.Leak = 0.2
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), transition, neural.NewEmission(d, c.Head, nn.Softsign, hidden)),
		Posterior:  inference.NewSmoothing(d, c.Proposal),
		Bound:      inference.Twisted{FIVO: inference.FIVO{Particles: c.Particles}, Backward: inference.NewBackwardFilter(d, c.Backward)},
	}
}
