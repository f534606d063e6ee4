package models

import (
	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
)

// annealed makes the states cheap at first, so that a model comes to use them.
var annealed = inference.ELBO{KL: inference.Annealing{Start: 0.2, Share: 0.3}}

// posteriorScales start narrower than a prior's, so that the first states carry some signal.
var posteriorScales = dist.Scales{Start: 0.3}

func headOrNormal(head dist.Head, d ssm.Dims) dist.Head {
	if head == nil {
		return dist.NormalHead{N: d.Obs}
	}
	return head
}

func withState(d ssm.Dims, state int) ssm.Dims {
	d.State = state
	return d
}

// meanField returns a posterior whose steps are independent given the encoder's outputs.
func meanField(encoder nn.Recurrent, head dist.Head, hidden int) *inference.Smoothing {
	q := inference.MeanField{Network: dist.NewNetwork(nn.In{encoder.Width()}, head, nn.ReLU, hidden)}
	return &inference.Smoothing{Encoder: encoder, First: q, Next: q}
}
