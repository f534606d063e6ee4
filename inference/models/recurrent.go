package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// RecurrentConfig sizes a model whose state has a random part z and the memory h of a GRU.
// Only Dims must be set.
type RecurrentConfig struct {
	// Dims.State is the width of z. The model's state is [z, h].
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a diagonal Gaussian.
	Head dist.Head
	// Memory is the width of h. Zero means 32.
	Memory int
	// Hidden is the width of each network's one hidden layer. Zero means 32.
	Hidden int
	// Encoder is the width of the posterior's GRUs, or of its features of a step. Zero means 32.
	Encoder int
	// Covariance is the form of the posterior's Gaussians.
	Covariance dist.Covariance
}

func (c RecurrentConfig) withDefaults() RecurrentConfig {
	c.Memory, c.Hidden, c.Encoder = cmp.Or(c.Memory, 32), cmp.Or(c.Hidden, 32), cmp.Or(c.Encoder, 32)
	c.Head = headOrNormal(c.Head, c.Dims)
	return c
}

// NewSTORN returns the stochastic recurrent network (Bayer and Osendorfer 2014;
// thesis section 4.1). Independent noise and the observation before drive a GRU,
// whose memory alone gives the next observation. It always has feedback.
func NewSTORN(c RecurrentConfig) *inference.Model {
	c = c.withDefaults()
	c.Dims.Feedback = true
	d := c.Dims
	dynamics := neural.NoiseDriven{N: d.State, Cell: nn.NewGRU(neural.TransitionIn(d), c.Memory)}
	emission := neural.PartialEmission{
		Emission: neural.NewEmission(withState(d, c.Memory), c.Head, nn.ReLU, c.Hidden),
		From:     d.State, To: d.State + c.Memory,
	}
	encoder := nn.Recurrent{Forward: inference.NewEncoderCell(d, c.Encoder), Backward: inference.NewEncoderCell(d, c.Encoder)}
	return &inference.Model{
		Generative: neural.NewModel(withState(d, d.State+c.Memory), dynamics, dynamics, emission),
		Posterior:  meanField(encoder, c.Covariance.Head(d.State, posteriorScales), c.Hidden),
		Bound:      annealed,
	}
}

// NewVRNN returns the variational recurrent neural network (Chung et al. 2015;
// thesis section 4.1.1). A GRU reads each z and observation, and its memory gives
// the next z's prior and, with the observation, its posterior. It always has feedback.
func NewVRNN(c RecurrentConfig) *inference.Model {
	c.Dims.Feedback = true
	return newFiltered(c.withDefaults(), dist.Scales{})
}

// NewRSSM returns PlaNet's recurrent state-space model (Hafner et al. 2019; thesis
// section 4.3.7). It is a VRNN without feedback, so all that it remembers has passed
// through z, and it predicts without decoding. Set its bound to [inference.FreeNats] to train it as PlaNet does.
func NewRSSM(c RecurrentConfig) *inference.Model {
	return newFiltered(c.withDefaults(), dist.Scales{Min: 0.1})
}

func newFiltered(c RecurrentConfig, scales dist.Scales) *inference.Model {
	d := c.Dims
	dynamics := &neural.Hybrid{
		Start: neural.NewInitial(d),
		Embed: nn.Sequential{nn.NewLinear(neural.TransitionIn(d), c.Hidden), nn.ReLU},
		Cell:  nn.NewGRU(nn.In{c.Hidden}, c.Memory),
		Drawn: dist.NewNetwork(nn.In{0, c.Memory}, dist.NormalHead{N: d.State, Scales: scales}, nn.ReLU, c.Hidden),
	}
	features := nn.Sequential{inference.NewStepEncoder(d, nil, nn.Identity, c.Encoder), nn.ReLU}
	return c.assemble(dynamics, &inference.Stepwise{Encoder: features, Combiner: c.correction()})
}

// NewSRNN returns the stochastic recurrent neural network (Fraccaro et al. 2016;
// thesis section 4.3.3). A GRU reads the observations, a Markov chain of z's runs
// on top of it, and the posterior smooths. It always has feedback.
func NewSRNN(c RecurrentConfig) *inference.Model {
	c = c.withDefaults()
	c.Dims.Feedback = true
	d := c.Dims
	dynamics := &neural.Hybrid{
		Start: neural.NewInitial(d),
		Cell:  nn.NewGRU(nn.In{0, d.Control, d.Obs}, c.Memory),
		Drawn: dist.NewNetwork(nn.In{d.State, c.Memory}, dist.NormalHead{N: d.State}, nn.ReLU, c.Hidden),
	}
	return c.assemble(dynamics, inference.NewStacked(d, dynamics.Cell, c.Encoder, c.correction()))
}

func (c RecurrentConfig) correction() inference.Correction {
	in := nn.In{c.Dims.State, c.Memory, c.Encoder}
	return inference.Correction{Network: dist.NewNetwork(in, c.Covariance.Head(c.Dims.State, posteriorScales), nn.ReLU, c.Hidden)}
}

// assemble adds an emission of the whole state.
func (c RecurrentConfig) assemble(dynamics *neural.Hybrid, q inference.Posterior) *inference.Model {
	d := withState(c.Dims, c.Dims.State+c.Memory)
	gen := neural.NewModel(d, dynamics, dynamics, neural.NewEmission(d, c.Head, nn.ReLU, c.Hidden))
	return &inference.Model{Generative: gen, Posterior: q, Bound: annealed}
}
