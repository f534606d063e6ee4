package main

import (
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	workloads["dvbf"] = func() (float64, error) { return fitStepTime(residualDVBF(), withControls(walks(64, 15, 256)), 64) }
	workloads["fivo"] = func() (float64, error) { return fitStepTime(particleBound(), walks(16, 50, 4), 16) }
}

func withControls(data ssm.Sequences) ssm.Sequences {
	src := sampling.NewStream(1)
	for i, seq := range data {
		data[i].U = mat.NewDense(seq.Len(), 1, nil)
		src.Normal(data[i].U.RawMatrix().Data)
	}
	return data
}

func residualDVBF() *inference.Model {
	return models.NewDVBF(models.DVBFConfig{
		Dims: ssm.Dims{State: 3, Obs: 256, Control: 1}, Head: dist.NormalHead{N: 256, Shared: nn.NewParam(nn.Constant(0), 1)},
		Hidden: 128, Encoder: 64, Horizon: 15, Transition: neural.LocallyLinearConfig{MixedNoise: true},
	})
}

func particleBound() *inference.Model {
	d := ssm.Dims{State: 4, Obs: 4}
	head := dist.NormalHead{N: 4}
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), neural.NewGaussian(d, nn.Tanh, 32), neural.NewEmission(d, head, nn.Tanh, 32)),
		Posterior:  markovProposal{dist.NewNetwork(nn.In{d.State, d.Obs}, head, nn.Tanh, 32)},
		Bound:      inference.FIVO{Particles: 16},
	}
}

// markovProposal is a density network of the state before and the observation.
type markovProposal struct{ dist.Network }

func (q markovProposal) Sample(g *nn.Graph, gen *neural.Model, b *inference.Batch) inference.Trajectory {
	return inference.Rollout(g, gen, q, b)
}

func (markovProposal) Encode(_ *nn.Graph, b *inference.Batch) op.Nodes { return op.Nodes{b.Features} }

func (q markovProposal) Propose(g *nn.Graph, at inference.Position) dist.Distribution {
	return q.Given(g, at.Previous, at.Encoding[0])
}
