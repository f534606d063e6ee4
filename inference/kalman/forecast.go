package kalman

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/ssm"
)

// Forecast holds the distributions of the coming steps. Row 0 is the step after
// the filter's present one.
type Forecast struct {
	States, Observations Marginals
}

// Forecast looks some steps ahead, each of duration 1, and leaves the filter as
// it was. Row 0 of u is applied now. It has a row for each step, and one more
// with feedthrough, for the last emission; it is nil without controls.
func (f *Filter) Forecast(steps int, u *mat.Dense) (*Forecast, error) {
	if steps < 1 {
		return nil, fmt.Errorf("%w: a forecast of %d steps", ssm.ErrSettings, steps)
	}
	return f.ForecastFor(slices.Repeat([]float64{1}, steps), u)
}

// ForecastFor is [Filter.Forecast] for steps of the given durations.
func (f *Filter) ForecastFor(durations []float64, u *mat.Dense) (*Forecast, error) {
	steps := len(durations)
	if steps == 0 {
		return nil, fmt.Errorf("%w: a forecast of no steps", ssm.ErrSettings)
	}
	rows, want := 0, 0
	if u != nil {
		rows = u.RawMatrix().Rows
	}
	if f.dims.Feedthrough {
		want = steps + 1
	} else if f.dims.Control > 0 {
		want = steps
	}
	if rows != want {
		return nil, fmt.Errorf("%w: %d rows of controls for a forecast that needs %d", ssm.ErrShape, rows, want)
	}

	saved := f.snapshot()
	defer f.restore(&saved)
	observations := f.newEmitter(steps)
	result := &Forecast{newMarginals(steps, f.dims.State), observations.Marginals}
	controls := ssm.Sequence{U: u}
	for k := range steps {
		if err := f.PredictFor(durations[k], controlAt(controls, k)); err != nil {
			return nil, err
		}
		if err := observations.expect(k, f.emissionStep(controls, k+1).Control); err != nil {
			return nil, err
		}
		result.States.set(k, f.now(), &f.work)
	}
	return result, nil
}

// snapshot is all of a filter's state.
type snapshot struct {
	progress
	belief   factor.Gaussian
	residual factor.Array
	reach    []float64
}

func (f *Filter) snapshot() snapshot {
	s := snapshot{progress: f.progress, reach: slices.Clone(f.reach())}
	s.belief.Set(f.now())
	s.residual.Set(&f.residual)
	return s
}

func (f *Filter) restore(s *snapshot) {
	f.progress = s.progress
	f.now().Set(&s.belief)
	f.residual.Set(&s.residual)
	copy(f.reach(), s.reach)
}
