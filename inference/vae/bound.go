package vae

import (
	"cmp"
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func init() {
	nn.Register[ELBO]("vae.ELBO")
	nn.Register[IWAE]("vae.IWAE")
	nn.Register[Renyi]("vae.Renyi")
}

// Draws are K draws from the posterior of each of B examples.
type Draws struct {
	// Z is K×B×Latent.
	Z *op.Node
	// LogLik (K×B) is ln p(x | z), and LogRatio is ln q(z | x) - ln p(z).
	LogLik, LogRatio *op.Node
	// KL (K×B) has the expectation of LogRatio, with less noise where it has a closed form.
	KL *op.Node
}

// LogWeights returns the importance weights ln p(x, z) - ln q(z | x) (K×B).
func (d Draws) LogWeights() *op.Node { return op.Sub(d.LogLik, d.LogRatio) }

// Bound is an objective that stands in for the log likelihood.
type Bound interface {
	// Draws returns K, the number of draws that it takes.
	Draws() int
	// Estimate returns the bound of each example (B).
	Estimate(g *nn.Graph, d Draws) *op.Node
}

// ELBO is the evidence lower bound, E ln p(x | z) - β KL(q ‖ p(z)).
type ELBO struct {
	// Samples is the number of draws that it averages. Zero means 1.
	Samples int
	// Beta is zero for 1. Any other makes a β-VAE (Higgins et al. 2017), whose
	// objective is reported and validated, but below 1 is no bound.
	Beta float64
}

// Draws implements [Bound].
func (e ELBO) Draws() int { return cmp.Or(e.Samples, 1) }

// Estimate implements [Bound].
func (e ELBO) Estimate(_ *nn.Graph, d Draws) *op.Node {
	if !(e.Beta >= 0) || math.IsInf(e.Beta, 1) {
		panic(fmt.Errorf("%w: Beta is %v", ssm.ErrSettings, e.Beta))
	}
	return op.Mean(op.Sub(d.LogLik, op.Scale(d.KL, cmp.Or(e.Beta, 1))), 0)
}

// IWAE is the logarithm of the mean of some importance weights (Burda et al.
// 2016). It rises from the ELBO to the log likelihood as their number grows.
type IWAE struct {
	// Samples is zero for 5.
	Samples int
}

// Draws implements [Bound].
func (b IWAE) Draws() int { return cmp.Or(b.Samples, 5) }

// Estimate implements [Bound].
func (b IWAE) Estimate(g *nn.Graph, d Draws) *op.Node {
	return Renyi{}.Estimate(g, d)
}

// Renyi is the bound ln mean(w^(1-α)) / (1-α) of Li and Turner (2016), for
// importance weights w. It falls as α grows: 0 gives [IWAE] and 1 the [ELBO].
// Below 0 it tends to an upper bound as the samples grow.
type Renyi struct {
	Alpha float64
	// Samples is zero for 5.
	Samples int
}

// Draws implements [Bound].
func (b Renyi) Draws() int { return cmp.Or(b.Samples, 5) }

// Estimate implements [Bound].
func (b Renyi) Estimate(_ *nn.Graph, d Draws) *op.Node {
	if math.IsNaN(b.Alpha) || math.IsInf(b.Alpha, 0) {
		panic(fmt.Errorf("%w: Alpha is %v", ssm.ErrSettings, b.Alpha))
	}
	logWeights, power := d.LogWeights(), 1-b.Alpha
	if power == 0 {
		return op.Mean(logWeights, 0)
	}
	// About the weight that dominates, no power overflows, and none is rounded to 1 for α near 1.
	pivot := op.StopGradient(op.Max(logWeights, 0))
	if power < 0 {
		pivot = op.StopGradient(op.Min(logWeights, 0))
	}
	excess := op.Mean(op.Expm1(op.Scale(op.Sub(logWeights, pivot), power)), 0)
	return op.Add(pivot, op.Scale(op.Log1p(excess), 1/power))
}
