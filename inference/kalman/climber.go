package kalman

import (
	"context"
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

// climber runs BFGS along axes that are each about a standard error long, and
// measures them afresh before each run. They start as the parameters' own, and
// turn to follow a narrow valley.
type climber struct {
	ctx      context.Context
	build    Parametrisation
	seqs     []ssm.Sequence
	settings MLSettings

	theta []float64
	best  float64
	steps int

	axes        []*axis
	information *mat.SymDense // along the curved axes at theta, or nil
}

type axis struct {
	direction []float64
	curved    bool // whether the length is from a measured curvature
}

// These are in the units of the axes.
const (
	gradientStep  = 1e-3
	curvatureStep = 1e-2
	flat          = 1e-2 // a curvature that says the axes are badly chosen
)

const mostTurns = 6

// search reports whether it converged.
func (c *climber) search() bool {
	for i, v := range c.theta {
		a := &axis{direction: make([]float64, len(c.theta))}
		if a.direction[i] = 0.01 * math.Abs(v); v == 0 {
			a.direction[i] = 0.01
		}
		c.axes = append(c.axes, a)
	}
	for runs, turns := 1, 0; c.steps < c.settings.Iterations && c.ctx.Err() == nil; runs++ {
		before := c.best
		for _, a := range c.axes {
			c.calibrate(a)
		}
		c.climb()
		c.steps++
		c.information = nil
		stalled := c.best-before <= c.resolution()
		if !stalled && runs%8 != 0 {
			continue
		}
		if c.measure(); turns < mostTurns && c.turn() {
			turns++
		} else if stalled {
			return c.ctx.Err() == nil
		}
	}
	return false
}

// resolution is the least gain in log likelihood that counts.
func (c *climber) resolution() float64 { return 1e-9 + 1e-13*math.Abs(c.best) }

func (c *climber) logLik(theta []float64, workers int) (float64, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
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

// around returns the losses a step to either side of theta along a.
func (c *climber) around(theta []float64, a *axis, step float64, workers int) (below, above float64) {
	moved := make([]float64, len(theta))
	below = c.loss(floats.AddScaledTo(moved, theta, -step, a.direction), workers)
	return below, c.loss(floats.AddScaledTo(moved, theta, step, a.direction), workers)
}

// calibrate sets the length of a from the curvature along it. It moves to any
// better point that it meets, which also leads off a plateau.
func (c *climber) calibrate(a *axis) {
	step := 0.25
	small, large := 0.0, math.Inf(1) // steps that have proved too small and too large
	a.curved = false
	for tries := 0; tries < 80 && large > 1.5*small; tries++ {
		below, above := c.around(c.theta, a, step, c.settings.Workers)
		bend, gain := math.Abs(below+above+2*c.best), -min(below, above)-c.best
		if gain > c.resolution() {
			floats.AddScaled(c.theta, math.Copysign(step, below-above), a.direction)
			c.best, small, large = -min(below, above), 0, math.Inf(1)
		}
		// Far from the maximum, a bend must stand out from the loss's round-off.
		switch unit := max(1, 1e-6*math.Abs(c.best)); {
		case gain > c.resolution() && gain > 4*bend || bend < 1e-3*unit:
			small = step
		case bend > unit:
			large = step
		default:
			floats.Scale(step/math.Sqrt(bend/unit), a.direction)
			a.curved = true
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
}

// curved lists the axes with a curvature. Only calibrate moves along the others.
func (c *climber) curved() []*axis {
	return slices.DeleteFunc(slices.Clone(c.axes), func(a *axis) bool { return !a.curved })
}

// along returns origin plus y[k] times each axis.
func along(origin []float64, axes []*axis, y []float64) []float64 {
	theta := slices.Clone(origin)
	for k, a := range axes {
		floats.AddScaled(theta, y[k], a.direction)
	}
	return theta
}

func (c *climber) climb() {
	axes, origin, unit := c.curved(), c.theta, max(1, 1e-6*math.Abs(c.best))
	if len(axes) == 0 || c.ctx.Err() != nil {
		return
	}
	problem := optimize.Problem{
		Func: func(y []float64) float64 {
			theta := along(origin, axes, y)
			loss := c.loss(theta, c.settings.Workers)
			if -loss > c.best {
				c.theta, c.best = theta, -loss
			}
			return loss / unit
		},
		Grad: func(gradient, y []float64) {
			c.gradient(gradient, axes, along(origin, axes, y))
			floats.Scale(1/unit, gradient)
		},
	}
	// A line search that fails ends the run, and the next starts from the best point.
	_, _ = optimize.Minimize(problem, make([]float64, len(axes)), &optimize.Settings{
		MajorIterations: min(c.settings.Iterations-c.steps, 30+10*len(axes)) + 1,
		FuncEvaluations: 200 + 50*len(axes),
		Converger:       c,
	}, &optimize.BFGS{Linesearcher: &optimize.Bisection{CurvatureFactor: 0.9}, GradStopThreshold: 1e-6})
}

// Init and Converged make c the optimiser's test of convergence.
func (c *climber) Init(int) {}

// Converged counts and reports a step.
func (c *climber) Converged(*optimize.Location) optimize.Status {
	c.steps++
	if c.settings.Progress != nil {
		c.settings.Progress(c.steps, c.best)
	}
	if c.ctx.Err() != nil {
		return optimize.Failure
	}
	return optimize.NotTerminated
}

// gradient sets dst by central differences, and to zero next to an edge.
func (c *climber) gradient(dst []float64, axes []*axis, theta []float64) {
	_ = parallel.For(parallel.Workers(c.settings.Workers, len(axes)), len(axes), func(_, k int) error {
		below, above := c.around(theta, axes[k], gradientStep, 1)
		if dst[k] = (above - below) / (2 * gradientStep); !factor.Good(dst[k]) {
			dst[k] = 0
		}
		return nil
	})
}

// measure sets the information. An axis that bends only further out, as one does
// towards a variance of zero on a log scale, stops counting as curved.
func (c *climber) measure() {
	for _, a := range c.curved() {
		below, above := c.around(c.theta, a, 2*curvatureStep, c.settings.Workers)
		bend := (below + above + 2*c.best) / (4 * curvatureStep * curvatureStep)
		a.curved = factor.Good(bend) && math.Abs(bend) > flat
	}
	axes := c.curved()
	if len(axes) == 0 {
		return
	}
	c.information = mat.NewSymDense(len(axes), nil)
	fd.Hessian(c.information, func(y []float64) float64 { return c.loss(along(c.theta, axes, y), c.settings.Workers) },
		make([]float64, len(axes)), &fd.Settings{Formula: fd.Central, Step: curvatureStep})
}

// principal returns the curvatures of the information, from the least, and their
// directions. It returns nil if there are none.
func (c *climber) principal() (curvatures []float64, directions [][]float64) {
	var eigen mat.EigenSym
	if c.information == nil || !factor.Finite(c.information.RawSymmetric().Data) || !eigen.Factorize(c.information, true) {
		return nil, nil
	}
	var vectors mat.Dense
	eigen.VectorsTo(&vectors)
	axes := c.curved()
	for k := range axes {
		directions = append(directions, along(make([]float64, len(c.theta)), axes, mat.Col(nil, k, &vectors)))
	}
	return eigen.Values(nil), directions
}

// turn makes the principal directions the axes, if the present ones hide a valley
// or a saddle. It reports whether it did.
func (c *climber) turn() bool {
	curvatures, directions := c.principal()
	if curvatures == nil || curvatures[0] > flat {
		return false
	}
	for k, a := range c.curved() {
		a.direction = directions[k]
	}
	c.information = nil
	return true
}

func (c *climber) covariance() *mat.SymDense {
	if c.information == nil {
		c.measure()
	}
	n := len(c.theta)
	cov, unknown := mat.NewSymDense(n, nil), [][]float64{}
	curvatures, directions := c.principal()
	for k, curvature := range curvatures {
		if curvature > flat*flat {
			cov.SymRankOne(cov, 1/curvature, mat.NewVecDense(n, directions[k]))
		} else {
			unknown = append(unknown, directions[k])
		}
	}
	for _, a := range c.axes {
		if !a.curved || curvatures == nil {
			unknown = append(unknown, a.direction)
		}
	}
	for i := range n {
		if slices.ContainsFunc(unknown, func(direction []float64) bool { return direction[i] != 0 }) {
			for j := range n {
				cov.SetSym(i, j, 0)
			}
			cov.SetSym(i, i, math.Inf(1))
		}
	}
	return cov
}
