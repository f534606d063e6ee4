package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// NearLinearConfig sizes a nearly linear model. Only Dims must be set.
type NearLinearConfig struct {
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a Gaussian with a constant
	// scale of at least a twentieth of each column's standard deviation.
	Head dist.Head
	// Hidden is the width of the transition's hidden layer. Zero means 16.
	Hidden int
	// Nonlinearity is the weight of the correction. Zero means 0.1.
	Nonlinearity float64
	// Posterior sizes the smoothing posterior.
	Posterior inference.SmoothingConfig
}

// NewNearLinear returns a model for short or noisy series, on which a freer one
// would overfit: a linear emission, and a linear transition with constant noise
// and a small nonlinear correction.
func NewNearLinear(c NearLinearConfig) *inference.Model {
	d, in := c.Dims, neural.TransitionIn(c.Dims)
	if c.Head == nil {
		c.Head = dist.NewSharedScale(d.Obs, dist.Scales{Min: 0.05, Start: 0.3})
	}
	transition := neural.Residual{Leak: 0.2, Network: dist.Network{
		Net: nn.Sum{
			nn.Scaled{Layer: nn.NewLinear(in, d.State).Zero(), Factor: 0.3},
			nn.Scaled{Layer: nn.NewMLP(in, nn.Tanh, cmp.Or(c.Hidden, 16), d.State), Factor: cmp.Or(c.Nonlinearity, 0.1)},
		},
		Head: dist.NewSharedScale(d.State, dist.Scales{Start: 0.3}),
	}}
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), transition, neural.NewEmission(d, c.Head, nn.Identity)),
		Posterior:  inference.NewSmoothing(d, c.Posterior),
	}
}
