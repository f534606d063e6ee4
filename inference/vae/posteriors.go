package vae

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Posteriors holds some examples and an approximate posterior for each. Results
// have a row or an entry for each example. It is safe for concurrent use.
type Posteriors struct {
	coder *Coder
	data  Rows
	at    *mat.Dense // the coordinates in the coder's family
}

// Len returns the number of examples.
func (p *Posteriors) Len() int { return p.data.Len() }

// Gaussian returns the posterior of example i, if the encoder's head is Gaussian and the model has no sampler.
func (p *Posteriors) Gaussian(i int) (mean []float64, cov *mat.SymDense, err error) {
	if !p.coder.gaussian() {
		return nil, nil, fmt.Errorf("%w: the posterior is not Gaussian; take samples", ssm.ErrCapability)
	}
	if i < 0 || i >= p.Len() {
		return nil, nil, fmt.Errorf("%w: there is no example %d among %d", ssm.ErrSettings, i, p.Len())
	}
	f, row, cov := p.coder.family.(gaussians), p.at.RawRowView(i), new(mat.SymDense)
	if f.full {
		cov.SymOuterK(1, mat.NewDense(f.n, f.n, row[f.n:]))
	} else {
		cov.SymOuterK(1, mat.NewDiagDense(f.n, row[f.n:]))
	}
	return slices.Clone(row[:f.n]), cov, nil
}

func (p *Posteriors) job(f *nn.Func, n int, src *sampling.Stream, merge func(total, result []float64)) job {
	return job{f: f, rows: p.Len(), repeats: n, src: src, merge: merge, load: func(b *nn.Batch, rows []int) error {
		addRows(b, coordinateData, p.at, rows)
		return p.coder.packer.pack(b, p.data, rows, nil)
	}}
}

// average returns the mean of a job's results.
func (p *Posteriors) average(ctx context.Context, j job) (*mat.Dense, error) {
	sum, err := p.coder.evaluate(ctx, j)
	if err == nil {
		sum.Scale(1/float64(j.repeats), sum)
	}
	return sum, err
}

// Sample returns a draw of z from each posterior.
func (p *Posteriors) Sample(ctx context.Context, src *sampling.Stream) (*mat.Dense, error) {
	return p.Mean(ctx, 1, src)
}

// Mean returns the mean of n draws of z.
func (p *Posteriors) Mean(ctx context.Context, n int, src *sampling.Stream) (*mat.Dense, error) {
	return p.average(ctx, p.job(p.coder.states, n, src, floats.Add))
}

// Reconstruct returns the decoder's mean over n draws of z. It removes noise and fills gaps.
func (p *Posteriors) Reconstruct(ctx context.Context, n int, src *sampling.Stream) (*mat.Dense, error) {
	return p.coder.inUnits(p.average(ctx, p.job(p.coder.means, n, src, floats.Add)))
}

// Bound returns the mean of n estimates of any bound, in nats. It need not be the one that the model was trained by.
func (p *Posteriors) Bound(ctx context.Context, b Bound, n int, src *sampling.Stream) ([]float64, error) {
	if b == nil {
		b = ELBO{}
	}
	c := p.coder
	f := c.compile(func(g *nn.Graph) *op.Node { return b.Estimate(g, c.draw(g, b.Draws())) })
	j := p.job(f, n, src, floats.Add)
	j.size = max(1, batchRows/max(1, b.Draws()))
	return column(p.average(ctx, j))
}

// LogLik returns ln p(x), estimated by importance sampling with n draws. It is
// too low on average, the less so the greater n is. Its memory does not grow with n.
func (p *Posteriors) LogLik(ctx context.Context, n int, src *sampling.Stream) ([]float64, error) {
	return p.logLik(ctx, p.coder.weights, n, src)
}

func (p *Posteriors) logLik(ctx context.Context, weights *nn.Func, n int, src *sampling.Stream) ([]float64, error) {
	logLiks, err := column(p.coder.evaluate(ctx, p.job(weights, n, src, func(total, logWeight []float64) {
		total[0] = logAdd(total[0], logWeight[0])
	})))
	floats.AddConst(-math.Log(float64(n)), logLiks)
	return logLiks, err
}

func logAdd(a, b float64) float64 { return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b))) }
