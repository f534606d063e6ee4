package models

import (
	"cmp"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm/neural"
)

// DSAEConfig sizes a disentangled sequential auto-encoder. Only Dims must be set.
type DSAEConfig struct {
	// RecurrentConfig sizes the dynamic part z. Its Memory is the width of an LSTM.
	RecurrentConfig
	// Static is the width of the static part y. Zero means Dims.State.
	Static int
}

// NewDSAE returns the disentangled sequential auto-encoder (Li and Mandt 2018;
// thesis section 4.3.5). A static y holds what is true of a whole sequence, and an
// LSTM ties the dynamic z's together. The emission reads both. The model's state is
// y, z and the two parts of the LSTM's memory.
func NewDSAE(config DSAEConfig) *inference.Model {
	c := config.withDefaults()
	d, static := c.Dims, cmp.Or(config.Static, c.Dims.State)
	dynamic := &neural.Hybrid{
		Start: neural.NewInitial(d),
		Cell:  nn.NewLSTM(neural.TransitionIn(d), c.Memory),
		Drawn: dist.NewNetwork(nn.In{0, c.Memory}, dist.NormalHead{N: d.State}, nn.ReLU, c.Hidden),
	}
	both, seen := neural.Static{N: static, Initial: dynamic, Transition: dynamic}, static+d.State
	emission := neural.PartialEmission{Emission: neural.NewEmission(withState(d, seen), c.Head, nn.ReLU, c.Hidden), To: seen}
	return &inference.Model{
		Generative: neural.NewModel(withState(d, seen+neural.MemoryWidth(dynamic.Cell)), both, both, emission),
		Posterior:  inference.NewDisentangled(d, c.Covariance.Head(static, posteriorScales), c.Covariance.Head(d.State, posteriorScales), c.Encoder),
		Bound:      annealed,
	}
}
