package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// DKFConfig sizes a deep Kalman filter. Only Dims must be set.
type DKFConfig struct {
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a diagonal Gaussian.
	Head dist.Head
	// Hidden is the width of each network's one hidden layer. Zero means 32.
	Hidden int
	// Encoder is the width of each GRU. Zero means 32.
	Encoder int
	// Causal drops the backward GRU, so that a state's posterior reads the past alone.
	Causal bool
	// Covariance is the form of the posterior's Gaussians.
	Covariance dist.Covariance
}

// NewDKF returns the deep Kalman filter (Krishnan, Shalit and Sontag 2015;
// thesis section 4.3.1). Its posterior treats the steps as independent, so
// only the KL term trains the transition.
func NewDKF(c DKFConfig) *inference.Model {
	d, hidden, width := c.Dims, cmp.Or(c.Hidden, 32), cmp.Or(c.Encoder, 32)
	encoder := nn.Recurrent{Forward: inference.NewEncoderCell(d, width)}
	if !c.Causal {
		encoder.Backward = inference.NewEncoderCell(d, width)
	}
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), neural.NewGaussian(d, nn.ReLU, hidden), neural.NewEmission(d, headOrNormal(c.Head, d), nn.ReLU, hidden)),
		Posterior:  meanField(encoder, c.Covariance.Head(d.State, posteriorScales), hidden),
		Bound:      annealed,
	}
}
