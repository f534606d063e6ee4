package ssm

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"
)

// Block is a component of a structural model, such as a trend or a season.
// [Sum] joins blocks, and reports any fault in their arguments.
type Block struct {
	model *LinearGaussian
	err   error
}

// Prior is the initial distribution of a block that has no stationary one.
// Every state starts independently with the Variance. Levels and positions
// start at the Mean, and slopes, velocities and seasons at zero.
//
// For a vague prior take a million times the data's variance. The filter is
// accurate with that.
type Prior struct{ Mean, Variance float64 }

// Block returns m as a block.
func (m *LinearGaussian) Block() Block { return Block{model: m} }

// blockSystem returns a noiseless system with zero matrices and the prior's variance.
func blockSystem(name string, states, obs int, prior Prior) LinearSystem {
	s := LinearSystem{
		Name:        name,
		InitialMean: make([]float64, states),
		InitialCov:  mat.NewSymDense(states, nil),
		Transition:  Affine{State: mat.NewDense(states, states, nil), Cov: mat.NewSymDense(states, nil)},
		Emission:    Affine{State: mat.NewDense(obs, states, nil), Cov: mat.NewSymDense(obs, nil)},
	}
	for i := range states {
		s.InitialCov.SetSym(i, i, prior.Variance)
	}
	return s
}

func newBlock(s LinearSystem) Block {
	if s.Discretise != nil {
		if err := s.Discretise(&s.Transition, 1); err != nil {
			return Block{err: err}
		}
	}
	model, err := NewLinearGaussian(s)
	if err != nil {
		err = fmt.Errorf("%s: %w", s.Name, err)
	}
	return Block{model, err}
}

func badBlock(format string, args ...any) Block {
	return Block{err: fmt.Errorf("%w: "+format, append([]any{ErrSettings}, args...)...)}
}

// Level is a random walk with the given variance for each unit of time. It has
// one state, and takes any duration.
func Level(variance float64, prior Prior) Block {
	s := blockSystem("level", 1, 1, prior)
	s.InitialMean[0] = prior.Mean
	s.Transition.State.Set(0, 0, 1)
	s.Emission.State.Set(0, 0, 1)
	s.Discretise = func(dst *Affine, duration float64) error {
		dst.Cov.SetSym(0, 0, variance*duration)
		return nil
	}
	return newBlock(s)
}

// Trend is the local linear trend: a level that moves by a slope, each with
// noise of its own. Its states are the level and the slope, and it moves in
// whole steps. For any duration, add [Level] to [ConstantVelocity].
func Trend(levelVariance, slopeVariance float64, prior Prior) Block {
	s := blockSystem("trend", 2, 1, prior)
	s.InitialMean[0] = prior.Mean
	s.Transition.State = mat.NewDense(2, 2, []float64{1, 1, 0, 1})
	s.Transition.Cov = mat.NewSymDense(2, []float64{levelVariance, 0, 0, slopeVariance})
	s.Emission.State.Set(0, 0, 1)
	return newBlock(s)
}

// ConstantVelocity is motion along some axes under white-noise acceleration,
// which adds the given variance to each velocity in a unit of time. Its states
// are the positions and then the velocities. It observes the positions, and
// takes any duration.
func ConstantVelocity(axes int, variance float64, prior Prior) Block {
	if axes < 1 {
		return badBlock("constant velocity along %d axes", axes)
	}
	s := blockSystem("constant velocity", 2*axes, axes, prior)
	s.Transition.State = identity(2 * axes)
	for i := range axes {
		s.InitialMean[i] = prior.Mean
		s.Emission.State.Set(i, i, 1)
	}
	s.Discretise = func(dst *Affine, dt float64) error {
		for i := range axes {
			dst.State.Set(i, axes+i, dt)
			dst.Cov.SetSym(i, i, variance*dt*dt*dt/3)
			dst.Cov.SetSym(i, axes+i, variance*dt*dt/2)
			dst.Cov.SetSym(axes+i, axes+i, variance*dt)
		}
		return nil
	}
	return newBlock(s)
}

// Seasonal is a pattern of any shape whose sum over a period is noise with the
// given variance. Its period-1 states are the latest effects, the present one
// first, and it moves in whole steps.
func Seasonal(period int, variance float64, prior Prior) Block {
	if period < 2 {
		return badBlock("a season of period %d", period)
	}
	s := blockSystem("seasonal", period-1, 1, prior)
	for j := range period - 1 {
		s.Transition.State.Set(0, j, -1)
		if j > 0 {
			s.Transition.State.Set(j, j-1, 1)
		}
	}
	s.Transition.Cov.SetSym(0, 0, variance)
	s.Emission.State.Set(0, 0, 1)
	return newBlock(s)
}

// Harmonics is a smooth seasonal pattern: the first count sinusoids of a period,
// which need not be whole. Each has two states that drift with the given
// variance for each unit of time. It takes any duration.
func Harmonics(period float64, count int, variance float64, prior Prior) Block {
	if count < 1 || !(period > 0) || math.IsInf(period, 1) {
		return badBlock("%d harmonics of period %v", count, period)
	}
	s := blockSystem("harmonics", 2*count, 1, prior)
	for k := range count {
		s.Emission.State.Set(0, 2*k, 1)
	}
	s.Discretise = func(dst *Affine, duration float64) error {
		for i := 0; i < 2*count; i += 2 {
			sin, cos := math.Sincos(math.Pi * float64(i+2) * duration / period)
			copy(dst.State.RawRowView(i)[i:], []float64{cos, sin})
			copy(dst.State.RawRowView(i + 1)[i:], []float64{-sin, cos})
			dst.Cov.SetSym(i, i, variance*duration)
			dst.Cov.SetSym(i+1, i+1, variance*duration)
		}
		return nil
	}
	return newBlock(s)
}

// Autoregressive is [ARMA] without a moving average.
func Autoregressive(coefficients []float64, variance float64) Block {
	return ARMA(coefficients, nil, variance)
}

// ARMA is the stationary process y[t] = Σ ar[i] y[t-1-i] + e[t] + Σ ma[i] e[t-1-i],
// where e has the given variance. It starts in its stationary distribution and
// moves in whole steps. Of its max(len(ar), len(ma)+1) states, y is the first.
func ARMA(ar, ma []float64, variance float64) Block {
	if !stationary(ar) {
		return badBlock("the autoregression %v is not stationary", ar)
	}
	n := max(len(ar), len(ma)+1)
	s := blockSystem("ARMA", n, 1, Prior{})
	shock := make([]float64, n)
	copy(shock, append([]float64{1}, ma...))
	s.Transition.Cov.SymRankOne(s.Transition.Cov, variance, mat.NewVecDense(n, shock))
	for i, v := range ar {
		s.Transition.State.Set(i, 0, v)
	}
	for i := 1; i < n; i++ {
		s.Transition.State.Set(i-1, i, 1)
	}
	s.Emission.State.Set(0, 0, 1)
	if b := newBlock(s); b.err != nil {
		return b
	}
	// Doubling the step until the start is forgotten leaves the stationary covariance.
	long := s.Transition.Clone()
	long.Offset = make([]float64, n)
	for doublings := 0; doublings < 64 && mat.Norm(long.State, 1) > 0x1p-30; doublings++ {
		long = long.then(&long)
	}
	s.InitialCov = long.Cov
	return newBlock(s)
}

// stationary reports whether every partial autocorrelation is inside (-1, 1).
func stationary(ar []float64) bool {
	for p := len(ar); p > 0; p-- {
		last := ar[p-1]
		if !(math.Abs(last) < 1) {
			return false
		}
		shorter := make([]float64, p-1)
		for i := range shorter {
			shorter[i] = (ar[i] + last*ar[p-2-i]) / (1 - last*last)
		}
		ar = shorter
	}
	return true
}
