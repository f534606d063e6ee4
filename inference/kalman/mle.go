package kalman

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/internal/parallel"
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
	// the likelihood, is held fixed there: its variance is +Inf and its
	// covariances are zero. If the rest are not identified, all of them are so.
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
	c := &climber{ctx: ctx, build: build, seqs: seqs, settings: s, theta: slices.Clone(start), scales: make([]float64, len(start)), curved: make([]bool, len(start))}
	var err error
	if c.best, err = c.logLik(start, s.Workers); err != nil {
		return nil, fmt.Errorf("at the start: %w", err)
	}
	for i, v := range start {
		if c.scales[i] = 0.01 * math.Abs(v); v == 0 {
			c.scales[i] = 0.01
		}
	}

	r := &MLResult{}
	for !r.Converged && c.steps < s.Iterations && ctx.Err() == nil {
		before := c.best
		for i := range c.theta {
			c.calibrate(i)
		}
		c.climb()
		c.steps++
		r.Converged = c.best-before <= c.resolution() && ctx.Err() == nil
	}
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

// climber runs BFGS in coordinates where each parameter's unit is about its
// standard error, and measures those units afresh before each run.
type climber struct {
	ctx      context.Context
	build    Parametrisation
	seqs     []ssm.Sequence
	settings MLSettings

	theta, scales []float64
	curved        []bool // whether each scale is from a measured curvature
	best          float64
	steps         int
}

// The steps of the finite differences, in the climber's units.
const (
	gradientStep  = 1e-3
	curvatureStep = 2e-2
)

// resolution is the least gain in log likelihood that counts.
func (c *climber) resolution() float64 { return 1e-9 + 1e-13*math.Abs(c.best) }

func (c *climber) logLik(theta []float64, workers int) (float64, error) {
	model, err := c.build(slices.Clone(theta))
	if err != nil {
		return 0, err
	}
	s := c.settings.Settings
	s.Workers = workers
	logLiks, err := LogLikAll(c.ctx, model, c.seqs, s)
	return floats.Sum(logLiks), err
}

// loss returns the negative log likelihood, or +Inf where there is none.
func (c *climber) loss(theta []float64, workers int) float64 {
	logLik, err := c.logLik(theta, workers)
	if err != nil {
		return math.Inf(1)
	}
	return -logLik
}

// around returns the losses a step to either side of theta along parameter i.
func (c *climber) around(theta []float64, i int, step float64, workers int) (below, above float64) {
	moved := slices.Clone(theta)
	moved[i] = theta[i] - step
	below = c.loss(moved, workers)
	moved[i] = theta[i] + step
	return below, c.loss(moved, workers)
}

// calibrate sets the scale of parameter i from the curvature along it. It moves
// to any better point that it meets, which also leads off a plateau.
func (c *climber) calibrate(i int) {
	step := c.scales[i] / 4
	small, large := 0.0, math.Inf(1) // steps that have proved too small and too large
	for tries := 0; tries < 60 && large > 1.5*small; tries++ {
		below, above := c.around(c.theta, i, step, c.settings.Workers)
		bend := below + above + 2*c.best
		if least := min(below, above); least < -c.best-c.resolution() {
			c.theta[i] += math.Copysign(step, below-above)
			c.best, small, large = -least, 0, math.Inf(1)
		}
		switch size := math.Abs(bend); {
		case size > 1:
			large = step
		case size < 1e-3:
			small = step
		default:
			c.scales[i], c.curved[i] = step/math.Sqrt(size), true
			return
		}
		switch {
		case small == 0:
			step /= 4
		case math.IsInf(large, 1):
			step *= 4
		default:
			step = math.Sqrt(small * large)
		}
	}
	c.curved[i] = false
}

// at returns the vector at y, in the climber's units, along the listed parameters.
func (c *climber) at(free []int, y []float64) []float64 {
	theta := slices.Clone(c.theta)
	for k, i := range free {
		theta[i] += c.scales[i] * y[k]
	}
	return theta
}

// free lists the parameters with a curvature. Only calibrate moves the others.
func (c *climber) free() (free []int) {
	for i, curved := range c.curved {
		if curved {
			free = append(free, i)
		}
	}
	return free
}

func (c *climber) climb() {
	free := c.free()
	if len(free) == 0 {
		return
	}
	best := c.theta
	problem := optimize.Problem{
		Func: func(y []float64) float64 {
			theta := c.at(free, y)
			loss := c.loss(theta, c.settings.Workers)
			if -loss > c.best {
				best, c.best = theta, -loss
			}
			return loss
		},
		Grad: func(gradient, y []float64) { c.gradient(gradient, free, c.at(free, y)) },
	}
	// A line search that fails ends the run, and the next starts from the best point.
	_, _ = optimize.Minimize(problem, make([]float64, len(free)), &optimize.Settings{
		MajorIterations:   min(c.settings.Iterations-c.steps, 30+10*len(free)) + 1,
		FuncEvaluations:   200 + 50*len(free),
		GradientThreshold: 1e-6,
		Converger:         c,
	}, &optimize.BFGS{Linesearcher: &optimize.Bisection{CurvatureFactor: 0.9}})
	c.theta = best
}

// Init implements [optimize.Converger].
func (c *climber) Init(int) {}

// Converged implements [optimize.Converger], to count and report the steps.
func (c *climber) Converged(at *optimize.Location) optimize.Status {
	c.steps++
	if c.settings.Progress != nil {
		c.settings.Progress(c.steps, -at.F)
	}
	if c.ctx.Err() != nil || floats.Dot(at.Gradient, at.Gradient) < 1e-3*c.resolution() {
		return optimize.FunctionConvergence
	}
	return optimize.NotTerminated
}

// gradient sets dst by central differences, and to zero next to an edge.
func (c *climber) gradient(dst []float64, free []int, theta []float64) {
	_ = parallel.For(parallel.Workers(c.settings.Workers, len(free)), len(free), func(_, k int) error {
		below, above := c.around(theta, free[k], gradientStep*c.scales[free[k]], 1)
		if dst[k] = (above - below) / (2 * gradientStep); !factor.Finite(dst[k : k+1]) {
			dst[k] = 0
		}
		return nil
	})
}

func (c *climber) covariance() *mat.SymDense {
	cov, free := mat.NewSymDense(len(c.theta), nil), c.free()
	for i := range c.theta {
		cov.SetSym(i, i, math.Inf(1))
	}
	if len(free) == 0 {
		return cov
	}
	information := mat.NewSymDense(len(free), nil)
	fd.Hessian(information, func(y []float64) float64 { return c.loss(c.at(free, y), c.settings.Workers) },
		make([]float64, len(free)), &fd.Settings{Formula: fd.Central, Step: curvatureStep / 2})
	// In these units a ridge shows as an eigenvalue within the differences' error of zero.
	var eigen mat.EigenSym
	var root mat.Cholesky
	var inverse mat.SymDense
	if !factor.Finite(information.RawSymmetric().Data) || !eigen.Factorize(information, false) || eigen.Values(nil)[0] < 1e-6 ||
		!root.Factorize(information) || root.InverseTo(&inverse) != nil {
		return cov
	}
	for k, i := range free {
		for l, j := range free {
			cov.SetSym(i, j, inverse.At(k, l)*c.scales[i]*c.scales[j])
		}
	}
	return cov
}
