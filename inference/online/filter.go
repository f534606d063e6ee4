package online

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Method is a kind of filter.
type Method int

const (
	// Automatic is the exact Kalman filter for an [ssm.LinearGaussian], and
	// Particle for any other model.
	Automatic Method = iota
	// Particle is the bootstrap particle filter.
	Particle
	// Extended is the extended Kalman filter, for an [ssm.GaussianModel].
	Extended
	// Unscented is the unscented Kalman filter, for an [ssm.GaussianModel].
	Unscented
)

// Settings choose the filter of every stream. The zero value is a good default.
type Settings struct {
	Method Method
	// Particles is the population of a particle filter. Zero means 1,000.
	Particles int
	// Seed and a stream's key together name its random numbers.
	Seed uint64
}

// SeedOf returns the [particle.Settings.Seed] of a stream. Each key has its own, so
// that the streams' Monte Carlo errors are independent.
func (s Settings) SeedOf(key string) uint64 {
	digest := sha256.Sum256([]byte(key))
	return s.Seed ^ binary.LittleEndian.Uint64(digest[:])
}

// Filter is a Kalman or a particle filter, with the verbs that both have. It starts
// at step 0, so observe first and predict afterwards. It belongs to one goroutine,
// and starts no other. After an error it is as it was.
type Filter struct {
	model ssm.Model
	dims  ssm.Dims
	seed  uint64
	core  interface {
		PredictFor(duration float64, u []float64) error
		Step() int
		Save(w io.Writer) error
		Restore(r io.Reader) error
	}
	// One of these is core, and the other nil.
	gaussian *kalman.Filter
	sampled  *particle.Filter
}

// NewFilter returns the filter of the stream with the given key.
func NewFilter(model ssm.Model, key string, s Settings) (*Filter, error) {
	linear, isLinear := model.(*ssm.LinearGaussian)
	if model == nil || isLinear && linear == nil {
		return nil, fmt.Errorf("%w: there is no model", ssm.ErrSettings)
	}
	f := &Filter{model: model, dims: model.Dims(), seed: s.SeedOf(key)}
	var err error
	method, isKalman := map[Method]kalman.Method{Extended: kalman.Extended, Unscented: kalman.Unscented}[s.Method]
	switch {
	case isKalman || s.Method == Automatic && isLinear:
		gaussian, ok := model.(ssm.GaussianModel)
		if !ok {
			return nil, fmt.Errorf("%w: a Kalman filter needs an ssm.GaussianModel, which a %T is not", ssm.ErrCapability, model)
		}
		f.gaussian, err = kalman.NewFilter(gaussian, kalman.Settings{Method: method})
		f.core = f.gaussian
	case s.Method == Automatic || s.Method == Particle:
		f.sampled, err = particle.NewFilter(model, particle.Settings{Particles: s.Particles, Seed: f.seed, Workers: 1})
		f.core = f.sampled
	default:
		err = fmt.Errorf("%w: there is no method %d", ssm.ErrSettings, s.Method)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Observe conditions the belief on x, whose NaN entries are missing, and returns its
// surprise, -ln p(x | past). Only a model with feedthrough takes u, the control of
// this step.
//
// So that comparing with a threshold gives the right answer, the surprise is -Inf if
// every entry is missing, and +Inf if x is impossible. The belief then ignores x.
func (f *Filter) Observe(x []float64, u ...float64) (surprise float64, err error) {
	surprise, _, err = f.observe(x, u)
	return surprise, err
}

// observe also returns the update of a Kalman filter.
func (f *Filter) observe(x, u []float64) (surprise float64, exact kalman.Update, err error) {
	if f.gaussian != nil {
		exact, err = f.gaussian.Observe(x, u...)
		surprise = -exact.LogLik
	} else {
		var update particle.Update
		update, err = f.sampled.Observe(x, u...)
		surprise = -update.LogLik
	}
	switch {
	case errors.Is(err, kalman.ErrImpossible) || errors.Is(err, sampling.ErrZeroWeights):
		return math.Inf(1), exact, nil
	case err != nil:
		return 0, exact, err
	case !slices.ContainsFunc(x, func(v float64) bool { return !math.IsNaN(v) }):
		return math.Inf(-1), exact, nil
	}
	return surprise, exact, nil
}

// fedThrough returns what Observe takes of a step's control.
func (f *Filter) fedThrough(u []float64) []float64 {
	if !f.dims.Feedthrough {
		return nil
	}
	return u
}

// Predict moves the belief to the next step, with the control u.
func (f *Filter) Predict(u []float64) error { return f.core.PredictFor(1, u) }

// PredictFor is [Filter.Predict] for a step of the given duration.
func (f *Filter) PredictFor(duration float64, u []float64) error {
	return f.core.PredictFor(duration, u)
}

// Step returns the index of the step that the belief is about.
func (f *Filter) Step() int { return f.core.Step() }

// Belief is the distribution of a state: a [kalman.Belief] or a [sampling.Weighted].
type Belief interface {
	Mean() []float64
	StdDev() []float64
	Quantile(p float64) []float64
}

// Belief returns the distribution of the present state.
func (f *Filter) Belief() Belief {
	if f.gaussian != nil {
		return f.gaussian.Belief()
	}
	return f.sampled.Belief()
}

// Forecast is the distribution of the coming observations, one row a step: a
// *[kalman.Marginals] or a *[particle.Paths].
type Forecast interface {
	Mean() *mat.Dense
	StdDev() *mat.Dense
	Quantile(p float64) *mat.Dense
}

// Forecast looks some steps ahead, and leaves the filter as it was. Row 0 of u is
// applied now. It has a row for each step, and one more with feedthrough; it is nil
// without controls.
func (f *Filter) Forecast(steps int, u *mat.Dense) (Forecast, error) {
	if f.gaussian != nil {
		ahead, err := f.gaussian.Forecast(steps, u)
		if err != nil {
			return nil, err
		}
		return &ahead.Observations, nil
	}
	ahead, err := f.sampled.Forecast(steps, u)
	if err != nil {
		return nil, err
	}
	return ahead.Observations, nil
}

// Save writes the filter's state, as its package does.
func (f *Filter) Save(w io.Writer) error { return f.core.Save(w) }

// Restore reads what [Filter.Save] wrote, after which the filter continues bit for bit
// as the saved one would. Another model or other settings are [ssm.ErrStored].
func (f *Filter) Restore(r io.Reader) error { return f.core.Restore(r) }

// Run observes seq from the present step on, and returns the surprise of each row.
// Unless it is nil, after is called when row t has been observed. The filter ends at
// the last row or, after an error, where that arose.
func (f *Filter) Run(ctx context.Context, seq ssm.Sequence, after func(t int)) ([]float64, error) {
	if err := seq.Check(f.dims); err != nil {
		return nil, err
	}
	surprises := make([]float64, seq.Len())
	for t := range surprises {
		err := ctx.Err()
		if err == nil && t > 0 {
			left := seq.Step(t - 1)
			err = f.PredictFor(left.Duration, left.Control)
		}
		if err == nil {
			surprises[t], err = f.Observe(seq.X.RawRowView(t), f.fedThrough(seq.Step(t).Control)...)
		}
		if err != nil {
			return nil, err
		}
		if after != nil {
			after(t)
		}
	}
	return surprises, nil
}
