package kalman

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/ssm"
)

// MLSettings controls [MaximumLikelihood]. The zero value is a good default.
type MLSettings struct {
	// Settings chooses the filter and caps the workers.
	Settings
	// Iterations is the most quasi-Newton steps that are taken. Zero means 2000.
	Iterations int
	// Progress, if set, gets the log likelihood after each step.
	Progress func(iteration int, logLik float64)
}

// MLResult is the outcome of [MaximumLikelihood].
type MLResult struct {
	Theta  []float64
	Model  ssm.GaussianModel
	LogLik float64
	// Converged says that a fresh search from Theta gained nothing.
	Converged bool
	// Cov is the inverse of the observed information, and StdErr holds the roots
	// of its diagonal. A parameter at the edge of its range, or with no effect on
	// the likelihood, is held fixed: its variance is +Inf and its covariances are
	// zero. Parameters that matter only in combination get huge or infinite ones.
	Cov    *mat.SymDense
	StdErr []float64
}

// MaximumLikelihood finds a local maximum of the log likelihood of the sequences
// over theta, from start. It calls build from several goroutines. The search
// finds the scale of each parameter itself, and keeps away from vectors that
// build or the filter refuses. With a cancelled context it returns the best
// point so far, without standard errors, and the error.
func MaximumLikelihood(ctx context.Context, build Parametrisation, start []float64, seqs []ssm.Sequence, s MLSettings) (*MLResult, error) {
	switch {
	case build == nil || len(start) == 0 || !factor.Finite(start) || s.Iterations < 0:
		return nil, fmt.Errorf("%w: a search needs a parametrisation, a finite start and no negative count of iterations", ssm.ErrSettings)
	case len(seqs) == 0:
		return nil, errNoSequences
	case s.Iterations == 0:
		s.Iterations = 2000
	}
	c := &climber{ctx: ctx, build: build, seqs: seqs, settings: s, theta: slices.Clone(start)}
	var err error
	if c.best, err = c.logLik(start, s.Workers); err != nil {
		return nil, fmt.Errorf("at the start: %w", err)
	}
	r := &MLResult{Converged: c.search()}
	r.Theta, r.LogLik = c.theta, c.best
	if r.Model, err = build(slices.Clone(c.theta)); err != nil {
		return nil, err
	}
	if cov := c.covariance(); ctx.Err() == nil {
		r.Cov = cov
		for i := range c.theta {
			r.StdErr = append(r.StdErr, math.Sqrt(cov.At(i, i)))
		}
	}
	return r, ctx.Err()
}
