package dist

import (
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
)

// Bernoulli is a distribution of independent entries that are 0 or 1.
type Bernoulli struct {
	Logits *op.Node // …×N
}

// LogProb implements [Distribution].
func (d Bernoulli) LogProb(x, mask *op.Node) *op.Node {
	return sumMasked(x, mask, func(x *op.Node) *op.Node { return op.BernoulliLogProb(x, d.Logits) })
}

// Sample implements [Distribution]. It has no gradient.
func (d Bernoulli) Sample(g *nn.Graph) *op.Node {
	return op.Greater(d.Mean(), g.Uniform(d.Logits.Shape()...))
}

// Mean implements [Distribution].
func (d Bernoulli) Mean() *op.Node { return op.Sigmoid(d.Logits) }

func (d Bernoulli) kl(other Distribution) *op.Node {
	p, ok := other.(Bernoulli)
	if !ok {
		return nil
	}
	return op.Sum(op.MulAdd(d.Mean(), op.Sub(d.Logits, p.Logits), op.Sub(op.Softplus(p.Logits), op.Softplus(d.Logits))), -1)
}

// Poisson is a distribution of independent counts.
type Poisson struct {
	LogRate *op.Node // …×N
}

// LogProb implements [Distribution].
func (d Poisson) LogProb(x, mask *op.Node) *op.Node {
	return sumMasked(x, mask, func(x *op.Node) *op.Node { return op.PoissonLogProb(x, d.LogRate) })
}

// Sample implements [Distribution]. It has no gradient.
func (d Poisson) Sample(g *nn.Graph) *op.Node {
	return op.PoissonQuantile(d.Mean(), g.Uniform(d.LogRate.Shape()...))
}

// Mean implements [Distribution].
func (d Poisson) Mean() *op.Node { return op.Exp(d.LogRate) }

func (d Poisson) kl(other Distribution) *op.Node {
	p, ok := other.(Poisson)
	if !ok {
		return nil
	}
	return op.Sum(op.MulAdd(d.Mean(), op.Affine(op.Sub(d.LogRate, p.LogRate), 1, -1), p.Mean()), -1)
}
