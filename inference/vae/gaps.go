package vae

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

// Gaps splits the slack of the ELBO by its causes (thesis section 2.4; Cremer
// et al. 2018). Each entry is a noisy estimate for one example, in nats; average them.
type Gaps struct {
	// ELBO is that of the given posterior, and Optimal that of the best of its family.
	ELBO, Optimal []float64
	// LogLik is ln p(x).
	LogLik []float64
	// Refined holds the best posteriors.
	Refined *Posteriors
}

// Amortisation returns Optimal - ELBO, which a better encoder could gain.
func (g Gaps) Amortisation() []float64 {
	return floats.SubTo(make([]float64, len(g.ELBO)), g.Optimal, g.ELBO)
}

// Approximation returns LogLik - Optimal, which only a richer family could gain.
func (g Gaps) Approximation() []float64 {
	return floats.SubTo(make([]float64, len(g.ELBO)), g.LogLik, g.Optimal)
}

// Gaps measures both gaps. The optimum comes from [Posteriors.Refine], and the
// log likelihood from importance sampling with 2n draws. Too few steps shift
// some of the amortisation gap to the approximation gap, and too few draws make that too small.
func (p *Posteriors) Gaps(ctx context.Context, s SVI, n int, src *sampling.Stream) (g Gaps, err error) {
	if g.Refined, err = p.Refine(ctx, s, src); err != nil {
		return Gaps{}, err
	}
	if g.LogLik, err = p.pooledLogLik(ctx, g.Refined, n, src); err != nil {
		return Gaps{}, err
	}
	// Both ELBOs take the same noise, most of which cancels in their difference.
	noise, draws := src.Split(), (n+3)/4 // a mean needs fewer than the weights do
	if g.ELBO, err = p.Bound(ctx, ELBO{}, draws, new(*noise)); err != nil {
		return Gaps{}, err
	}
	if g.Optimal, err = g.Refined.Bound(ctx, ELBO{}, draws, noise); err != nil {
		return Gaps{}, err
	}
	return g, nil
}

// pooledLogLik estimates the log likelihood with draws from both p and best.
func (p *Posteriors) pooledLogLik(ctx context.Context, best *Posteriors, n int, src *sampling.Stream) ([]float64, error) {
	if c := p.coder; c.gaussian() {
		both := &Posteriors{c, p.data, new(mat.Dense)}
		both.at.Augment(p.at, best.at)
		return both.logLik(ctx, c.compile(c.defensiveWeights), 2*n, src)
	}
	logLiks, err := p.LogLik(ctx, n, src)
	if err != nil {
		return nil, err
	}
	others, err := best.LogLik(ctx, n, src)
	for i, other := range others {
		logLiks[i] = logAdd(logLiks[i], other) - math.Ln2
	}
	return logLiks, err
}

// defensiveWeights draws from a mixture of two Gaussians and of wider copies of
// the second. An optimal Gaussian is narrower than the true posterior, so that
// its own weights can have infinite variance, and would hide much of the approximation gap.
func (c *Coder) defensiveWeights(g *nn.Graph) *op.Node {
	f, both := c.family.(gaussians), g.Data(coordinateData)
	width := op.Dim(both, -1) / 2
	mean, spread := f.split(op.Slice(both, -1, width, 2*width))
	all := op.Concat(-1, both, f.join(mean, op.Scale(spread, 2)), f.join(mean, op.Scale(spread, 4)))
	components := op.Unflatten(all, width)
	weights := dist.Categorical{Logits: g.Full(0, components.Shape()[:2]...)}
	return c.model.draw(g, c.packer.unpack(g), dist.Mixture{Weights: weights, Components: f.member(g, components)}).LogWeights()
}
