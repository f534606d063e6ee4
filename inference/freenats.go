package inference

import (
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() { nn.Register[FreeNats]("inference.FreeNats") }

// FreeNats is the [ELBO], trained as PlaNet is (Hafner et al. 2019): a step's
// divergence costs nothing more up to this many nats. That keeps the states in
// use, but a transition that is within it learns no more. The value that is reported is the plain bound.
type FreeNats float64

// Estimate implements [Bound].
func (f FreeNats) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	if !(f >= 0) || math.IsInf(float64(f), 1) {
		panic(fmt.Errorf("%w: %v free nats", ssm.ErrSettings, float64(f)))
	}
	z := q.Sample(g, gen, b)
	charged := op.ReLU(op.Affine(z.KL, 1, -float64(f)))
	return Estimate{Value: op.Sum(op.Sub(z.LogLik, z.KL), 0), Loss: op.Sum(op.Sub(charged, z.LogLik), 0)}
}
