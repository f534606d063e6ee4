package inference

import (
	"fmt"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() { nn.Register[ELBO]("inference.ELBO") }

// ELBO is the sequential evidence lower bound (thesis section 3.4): the
// expected log likelihood less the divergence of the posterior from the prior.
// Annealing weights its terms in the loss, never in the value that is reported.
type ELBO struct {
	Likelihood, KL Annealing
}

// Annealing is a weight that moves from Start to 1 over the first Share of
// training. The zero value is always 1.
type Annealing struct {
	Start, Share float64
}

// Weigh returns x times the weight.
func (a Annealing) Weigh(g *nn.Graph, x *op.Node) *op.Node {
	if !(a.Start >= 0 && a.Share >= 0 && a.Share <= 1) || a.Share == 0 && a.Start != 0 {
		panic(fmt.Errorf("%w: annealing from %v over a share of %v", ssm.ErrSettings, a.Start, a.Share))
	}
	if a.Share == 0 {
		return x
	}
	return op.Mul(x, g.Schedule(nn.Ramp(a.Start, a.Share)))
}

// Estimate implements [Bound].
func (e ELBO) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	z := q.Sample(g, gen, b)
	logLik, kl := op.Sum(z.LogLik, 0), op.Sum(z.KL, 0)
	return Estimate{Value: op.Sub(logLik, kl), Loss: op.Sub(e.KL.Weigh(g, kl), e.Likelihood.Weigh(g, logLik))}
}
