package particle

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
)

// Forecast holds possible futures, one for each particle. Step 0 of its paths is the
// step after the filter's present one. Path i of Observations was emitted by path i
// of States.
type Forecast struct {
	States, Observations *Paths
}

// Forecast draws futures of some steps, each of duration 1, from the present belief.
// It leaves the filter as it was, random stream included, so asking twice gives the
// same answer.
//
// Row 0 of u is applied now. It has a row for each step, and one more with
// feedthrough, for the last emission; it is nil without controls. In a model with
// feedback, each future reads its own observations.
func (f *Filter) Forecast(steps int, u *mat.Dense) (*Forecast, error) {
	if err := checkPaths(f.engine.particles, steps, f.dims.State+f.dims.Obs); err != nil {
		return nil, err
	}
	plan, err := f.plan(steps, u)
	if err != nil {
		return nil, err
	}
	return f.follow(plan)
}

// follow draws futures along a plan: the present step and those after it.
func (f *Filter) follow(plan []ssm.Step) (*Forecast, error) {
	e, steps := f.engine, len(plan)-1
	src := streamFor(&e.root, f.step, forForecast)
	starts := make([]int, e.particles)
	f.now.weights.probabilities(e.chances)
	if err := pick(starts, e.chances, &src); err != nil {
		return nil, atStep(f.step, err)
	}
	ahead := &Forecast{e.newPaths(steps, f.dims.State), e.newPaths(steps, f.dims.Obs)}
	if err := e.run(&pass{work: func(w *worker) error { return f.roll(w, ahead, starts, plan) }}, src); err != nil {
		return nil, err
	}
	return ahead, nil
}

// plan returns the present step and the given number after it.
func (f *Filter) plan(steps int, u *mat.Dense) ([]ssm.Step, error) {
	var rows, want int
	if u != nil {
		rows = u.RawMatrix().Rows
	}
	if f.dims.Control > 0 {
		if want = steps; f.dims.Feedthrough {
			want++
		}
	}
	if rows != want {
		return nil, fmt.Errorf("%w: a forecast of %d steps takes %d rows of controls, not %d", ssm.ErrShape, steps, want, rows)
	}
	plan := make([]ssm.Step, steps+1)
	for k := range plan {
		plan[k] = ssm.Step{Index: f.step + k, Duration: 1}
		if k < rows {
			plan[k].Control = u.RawRowView(k)
			if err := f.dims.CheckControl(plan[k].Control); err != nil {
				return nil, atStep(f.step+k, err)
			}
		}
	}
	return plan, nil
}

// roll draws the futures of one block.
func (f *Filter) roll(w *worker, ahead *Forecast, starts []int, plan []ssm.Step) error {
	z := w.parents.shaped(w.to-w.from, f.dims.State)
	vec.Gather(z, f.now.states.all, starts[w.from:w.to])
	if f.awaitsControl() {
		if err := f.dynamics.start(w, z, plan[0]); err != nil {
			return atStep(f.step, err)
		}
	}
	from, err := f.leaving(w, z, departure{plan[0], f.x})
	if err != nil {
		return atStep(f.step, err)
	}
	for k, to := range plan[1:] {
		next, x := &ahead.States.steps[k].blocks[w.block], &ahead.Observations.steps[k].blocks[w.block]
		if err = f.transit(w, next, z, from); err == nil {
			err = f.emit(w, x, next, to)
		}
		if err != nil {
			return atStep(to.Index, err)
		}
		if z, from = next, to; f.dims.Feedback {
			from.Observed = x
		}
	}
	return nil
}
