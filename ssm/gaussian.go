package ssm

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"
)

// ErrCovariance means that a covariance is not positive semidefinite, by more
// than round-off at its own scale. It wraps [ErrSettings].
var ErrCovariance = fmt.Errorf("%w: not a covariance", ErrSettings)

// GaussianModel is a model whose parts are Gaussian given the state. It is all
// that the extended and unscented Kalman filters need.
//
// The moments are those of a population, one member a row of z. Row i of mean
// gets the mean given row i of z. Unless cov is nil, its row i gets the whole
// covariance given that state, a k×k matrix as k² values. The methods are safe
// for concurrent use.
type GaussianModel interface {
	Dims() Dims
	// InitialMoments sets the mean and covariance of z[0].
	InitialMoments(mean []float64, cov *mat.SymDense, step Step) error
	// TransitionMoments sets the moments of z[t+1] given z[t] = z.
	TransitionMoments(mean, cov, z *mat.Dense, step Step) error
	// EmissionMoments sets the moments of x[t] given z[t] = z.
	EmissionMoments(mean, cov, z *mat.Dense, step Step) error
}

// ConstantNoise is a [GaussianModel] with a part whose covariance depends on
// neither state nor step. A filter then factorises it once.
type ConstantNoise interface {
	// Noise returns the covariance of each part, or nil where it is not constant.
	Noise() (transition, emission *mat.SymDense)
}

// IndependentNoise is a [GaussianModel] with a part whose covariance is always
// diagonal. For that part a filter passes a cov of k columns, not k², to be
// filled with the variances, and its steps take time linear in k.
type IndependentNoise interface {
	Independent() (transition, emission bool)
}

// Lineariser is a [GaussianModel] that knows the derivatives of its means. A
// method that does not returns [ErrCapability], and the extended Kalman filter
// takes finite differences, as it does for a model that is no Lineariser.
type Lineariser interface {
	// TransitionJacobian sets dst (State×State) to the Jacobian of the mean at z.
	TransitionJacobian(dst *mat.Dense, z []float64, step Step) error
	// EmissionJacobian sets dst (Obs×State) to the Jacobian of the mean at z.
	EmissionJacobian(dst *mat.Dense, z []float64, step Step) error
}

// Periodic is a [GaussianModel] whose states or observations hold values, such
// as angles, that plain subtraction compares wrongly.
type Periodic interface {
	// Wraps returns the wrap of each kind of vector, or nil where it needs none.
	Wraps() (state, observation Wrap)
}

// Wrap replaces a plain difference of two vectors by the shortest difference
// that is equivalent to it. It leaves NaN as it is.
type Wrap func(difference []float64)

// Angles returns the [Wrap] that puts the given columns into [-π, π).
func Angles(columns ...int) Wrap {
	return func(difference []float64) {
		for _, j := range columns {
			if d := difference[j]; d < -math.Pi || d >= math.Pi {
				difference[j] = d - 2*math.Pi*math.Floor((d+math.Pi)/(2*math.Pi))
			}
		}
	}
}
