package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// KVAEConfig sizes a Kalman variational auto-encoder. Only Dims must be set.
type KVAEConfig struct {
	// Dims.State is the width of the linear system's state z. The cost of a step grows with its cube.
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a diagonal Gaussian.
	Head dist.Head
	// Pseudo is the width of the pseudo-observations a. Zero means the lesser of Dims.State and Dims.Obs.
	Pseudo int
	// Bases is the number of linear systems that are mixed. Zero means 3.
	Bases int
	// Memory is the width of the LSTM that mixes them. Zero means 16.
	Memory int
	// Hidden is the width of the encoder's and the decoder's one hidden layer. Zero means 32.
	Hidden int
}

// NewKVAE returns the Kalman variational auto-encoder (Fraccaro et al. 2017; thesis
// section 4.3.4). An auto-encoder maps each observation to a pseudo-observation of
// a linear Gaussian system, whose states are then inferred exactly. The
// model's state is z, a and the two parts of the LSTM's memory.
func NewKVAE(c KVAEConfig) *inference.Model {
	d, hidden := c.Dims, cmp.Or(c.Hidden, 32)
	pseudo := cmp.Or(c.Pseudo, min(d.State, d.Obs))
	system := neural.NewSwitching(d, pseudo, cmp.Or(c.Bases, 3), cmp.Or(c.Memory, 16))
	decoder := neural.NewEmission(withState(d, pseudo), headOrNormal(c.Head, d), nn.ReLU, hidden)
	head := dist.NormalHead{N: pseudo, Scales: posteriorScales}
	return &inference.Model{
		Generative: neural.NewModel(withState(d, system.Width()), system, system, neural.PartialEmission{Emission: decoder, From: d.State, To: d.State + pseudo}),
		Posterior:  inference.PseudoObserved{Encoder: dist.Network{Net: inference.NewStepEncoder(d, nil, nn.ReLU, hidden, head.Inputs()), Head: head}},
		Bound:      annealed,
	}
}
