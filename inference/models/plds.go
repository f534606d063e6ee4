package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// PLDSConfig sizes a linear dynamical system that is seen through counts. Only Dims must be set.
type PLDSConfig struct {
	// The cost of a step grows with the cube of Dims.State.
	Dims ssm.Dims
	// Head is the family of the observations. Nil means Poisson.
	Head dist.Head
	// Hidden is the width of the hidden layers: one in each network of the
	// posterior, and two in a nonlinear embedding. Zero means 32.
	Hidden int
	// Direct chooses an [inference.Tridiagonal] posterior, with a GRU of width Hidden in
	// each direction, in place of an [inference.GaussianProduct] that shares the model's dynamics.
	Direct bool
}

// NewPLDS returns the Poisson linear dynamical system: linear Gaussian dynamics,
// and log rates that are linear in the state. Its posterior is a Gaussian with a block-tridiagonal precision.
func NewPLDS(c PLDSConfig) *inference.Model { return newLDS(c) }

// NewPfLDS is like [NewPLDS], but the log rates are a nonlinear embedding of the state (Gao et al. 2016).
func NewPfLDS(c PLDSConfig) *inference.Model {
	return newLDS(c, cmp.Or(c.Hidden, 32), cmp.Or(c.Hidden, 32))
}

func newLDS(c PLDSConfig, embedding ...int) *inference.Model {
	d, hidden := c.Dims, cmp.Or(c.Hidden, 32)
	if c.Head == nil {
		c.Head = dist.PoissonHead{N: d.Obs}
	}
	// The emission can rotate the state, so diagonal noise is no restriction.
	initial, transition := neural.NewInitial(d), neural.Residual{Leak: 0.1, Network: dist.Network{
		Net:  nn.Scaled{Layer: nn.NewLinear(neural.TransitionIn(d), d.State).Zero(), Factor: 0.5},
		Head: dist.NewSharedScale(d.State, dist.Scales{Min: 0.01, Start: 0.3}),
	}}
	m := &inference.Model{
		Generative: neural.NewModel(d, initial, transition, neural.NewEmission(d, c.Head, nn.Tanh, embedding...)),
		Posterior:  inference.NewGaussianProduct(d, initial, transition, hidden),
	}
	if c.Direct {
		m.Posterior = inference.NewTridiagonal(d, hidden, hidden)
	}
	return m
}
