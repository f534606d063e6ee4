package inference

import (
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func init() { nn.Register[Constrained]("inference.Constrained") }

// Constrained trains by constrained optimisation in place of annealing (Rezende
// and Viola 2018; thesis section 7.4.3): it minimises the posterior's divergence
// from the prior, subject to a least expected log likelihood. The loss is
// KL - λ LogLik, and λ rises while the constraint is broken and falls while it
// is met. The value that it reports is the ELBO.
type Constrained struct {
	// LogLik is the least mean of ln p(x | z), in nats a step and in the data's units.
	LogLik float64
	// LogMultiplier is ln λ / Speed. Training moves it by about the learning rate at each step.
	LogMultiplier *nn.Param
	Speed         float64
}

// NewConstrained returns the objective for a least log likelihood, with λ starting at 0.01.
func NewConstrained(logLik float64) Constrained {
	const speed = 3
	return Constrained{LogLik: logLik, LogMultiplier: nn.NewParam(nn.Constant(math.Log(0.01) / speed)), Speed: speed}
}

// maxLogMultiplier bounds ln λ either way, so that a constraint that is never met cannot overflow it.
const maxLogMultiplier = 7

// Multiplier returns λ, or NaN before training. One near e⁷ means that the constraint was out of reach.
func (c Constrained) Multiplier() float64 {
	if values := c.LogMultiplier.Values(); values != nil {
		return math.Exp(max(-maxLogMultiplier, min(c.Speed*values[0], maxLogMultiplier)))
	}
	return math.NaN()
}

// Estimate implements [Bound].
func (c Constrained) Estimate(g *nn.Graph, gen *neural.Model, q Posterior, b *Batch) Estimate {
	if math.IsNaN(c.LogLik) || math.IsInf(c.LogLik, 0) || !(c.Speed > 0) {
		panic(fmt.Errorf("%w: a constraint of %v at a speed of %v", ssm.ErrSettings, c.LogLik, c.Speed))
	}
	z := q.Sample(g, gen, b)
	logLik, kl := op.Sum(z.LogLik, 0), op.Sum(z.KL, 0)
	free, limit := op.Scale(g.Param(c.LogMultiplier), c.Speed), g.Full(maxLogMultiplier)
	bounded := op.Maximum(op.Minimum(free, limit), op.Neg(limit))

	// The slack is squashed, so that the huge ones of the first steps do not slow the later steps.
	count := op.Sum(b.count(g))
	slack := op.Softsign(op.Affine(op.Div(op.Sum(op.Sub(logLik, g.Data(logScaleData))), count), 1, -c.LogLik))
	pull := op.Mul(count, op.MulAdd(free, op.StopGradient(slack), op.Square(op.Sub(free, bounded))))
	return Estimate{
		Value: op.Sub(logLik, kl), Loss: op.Sub(kl, op.Mul(op.Exp(bounded), logLik)),
		Others: []nn.Term{{Sum: op.Scale(pull, 0.01), Params: c.LogMultiplier}},
	}
}
