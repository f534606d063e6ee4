package models

import (
	"cmp"
	"slices"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// DVBFConfig sizes a deep variational Bayes filter. Only Dims must be set.
type DVBFConfig struct {
	Dims ssm.Dims
	// Head is the family of the observations. Nil means a Gaussian with a learned
	// constant scale for each column.
	Head dist.Head
	// Hidden is the width of each network's one hidden layer. Zero means 64.
	Hidden int
	// Encoder is the width of the GRU that infers the first state, and Horizon
	// the number of steps that it reads. Zero means 64 and 3.
	Encoder, Horizon int
	// Transition sizes the locally linear transition.
	Transition neural.LocallyLinearConfig
	// Fusion chooses the fusion variant in place of the residual one. It cannot have mixed noise.
	Fusion bool
}

// NewDVBF returns the deep variational Bayes filter (Karl et al. 2017; thesis
// section 4.2). Its posterior goes through the transition, so the errors of
// reconstruction train the dynamics, and the state must hold all that they need.
func NewDVBF(c DVBFConfig) *inference.Model {
	d, hidden, encoder := c.Dims, cmp.Or(c.Hidden, 64), cmp.Or(c.Encoder, 64)
	if c.Head == nil {
		c.Head = dist.NewSharedScale(d.Obs, dist.Scales{Min: 0.01, Start: 0.5})
	}
	transition := neural.NewLocallyLinear(d, c.Transition)
	q := &inference.Filtering{
		Peek:  inference.Peek{Cell: inference.NewEncoderCell(d, encoder), Steps: cmp.Or(c.Horizon, 3)},
		First: dist.NewNetwork(nn.In{encoder}, dist.NormalHead{N: d.State}, nn.Identity),
		Next:  residualCombiner(d, hidden, transition.Noise),

		Feedthrough: d.Feedthrough,
	}
	if c.Fusion {
		q.Next = fusionCombiner(d, hidden, transition.Noise)
	}
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewEmbedded(d, hidden), transition, neural.NewEmission(d, c.Head, nn.ReLU, hidden)),
		Posterior:  q,
		Bound:      inference.ELBO{Likelihood: inference.Annealing{Start: 0.01, Share: 0.5}},
	}
}

// stepNetwork is inference.NewStepEncoder with the further inputs first, as a combiner passes them.
func stepNetwork(d ssm.Dims, before nn.In, hidden, out int) *nn.MLP {
	net := inference.NewStepEncoder(d, before, nn.ReLU, hidden, out)
	first := net.Layers[0]
	own := len(first.Weights) - len(before)
	first.Weights = slices.Concat(first.Weights[own:], first.Weights[:own])
	return net
}

// residualCombiner corrects the prior's mean, in steps of the size of its noise.
// Without additive noise it gives the posterior of the noise that is mixed in.
func residualCombiner(d ssm.Dims, hidden int, noise float64) inference.Correction {
	in := neural.TransitionIn(d)
	context, head := in[0]+in[1]+in[2], dist.NormalHead{N: d.State}
	if noise == 0 {
		net := stepNetwork(d, nn.In{0, context}, hidden, head.Inputs())
		net.Layers[1].Zero() // or it feeds the state back on itself, which a long sequence amplifies
		return inference.Correction{Network: dist.Network{Net: net, Head: head}}
	}
	head.Scales.Start = noise
	net := nn.Scaled{Layer: stepNetwork(d, nn.In{d.State, context}, hidden, head.Inputs()), Factor: noise}
	return inference.Correction{Network: dist.Network{Net: net, Head: head}}
}

// fusionCombiner starts out trusting the prediction, and learns its measurement
// slowly. One that is trusted early overwrites the state at each step with what a
// single observation shows, and spends on that the entries which the dynamics need.
func fusionCombiner(d ssm.Dims, hidden int, noise float64) inference.Fusion {
	head := dist.NormalHead{N: d.State, Scales: dist.Scales{Start: 7 * noise}}
	return inference.Fusion{
		Prediction: nn.Scaled{Layer: nn.NewLinear(nn.In{d.State}, d.State), Factor: 0.1}, Scales: dist.Scales{Start: noise},
		Measurement: nn.Scaled{Layer: stepNetwork(d, nil, hidden, head.Inputs()), Factor: 0.03}, Head: head,
	}
}
