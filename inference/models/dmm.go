package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// DMMConfig sizes a deep Markov model. Only Dims must be set.
type DMMConfig struct {
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a diagonal Gaussian.
	Head dist.Head
	// Hidden is the width of the hidden layers: one in each network of the
	// transition, and two in the emission. Zero means 32.
	Hidden int
	// Encoder is the width of the backward GRU. Zero means 32.
	Encoder int
	// Covariance is the form of the posterior's Gaussians.
	Covariance dist.Covariance
}

// NewDMM returns the deep Markov model with the deep Kalman smoother as its
// posterior (Krishnan, Shalit and Sontag 2017; thesis section 4.3.2).
func NewDMM(c DMMConfig) *inference.Model {
	d, hidden, encoder := c.Dims, cmp.Or(c.Hidden, 32), cmp.Or(c.Encoder, 32)
	if c.Head == nil {
		c.Head = dist.NormalHead{N: d.Obs}
	}
	combiner := inference.NewAverage(d, encoder, c.Covariance.Head(d.State, dist.Scales{}))
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), neural.NewGated(d, hidden), neural.NewEmission(d, c.Head, nn.ReLU, hidden, hidden)),
		Posterior: &inference.Smoothing{
			Encoder: nn.Recurrent{Backward: inference.NewEncoderCell(d, encoder)},
			First:   combiner, Next: combiner,
		},
		Bound: inference.ELBO{KL: inference.Annealing{Start: 0.2, Share: 0.3}},
	}
}
