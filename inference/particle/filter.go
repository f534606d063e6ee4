package particle

import (
	"fmt"
	"math"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
)

// Update describes one observation, given all that came before it.
type Update struct {
	// LogLik estimates ln p(x | past). The exponential of the sum over all
	// observations is an unbiased estimate of their likelihood.
	LogLik float64
	// ESS is the effective sample size after the observation.
	ESS float64
	// Resampled says whether the particles were resampled on their way to this step.
	Resampled bool
}

// Filter is an online particle filter. It starts at step 0 with the initial
// distribution, so observe first and predict afterwards. A step may have no
// observation or several.
//
// Unless it keeps its history, a step takes constant time and memory. After an
// error the filter is as it was. A Filter belongs to one goroutine.
type Filter struct {
	dynamics
	settings Settings
	engine   *engine
	flow     flow

	position
	spare *population
}

// position is all that changes as a filter runs.
type position struct {
	step   int
	logLik float64
	now    *population
	x      []float64 // what has been observed at this step

	// Until a step's first observation, now is only a prediction. A proposal or a
	// twist then replaces it, starting again from the population before.
	predicted bool
	before    *population
	left      departure

	past trail
}

// NewFilter returns a filter at step 0. The model must be an [ssm.EmissionScorer].
func NewFilter(model ssm.Model, s Settings) (*Filter, error) {
	f, err := newFilter(model, s)
	if err != nil {
		return nil, err
	}
	if err := f.start(f.now, make([]float64, f.dims.Control)); err != nil {
		return nil, err
	}
	return f, nil
}

// newFilter returns a filter that has yet to draw its particles.
func newFilter(model ssm.Model, s Settings) (*Filter, error) {
	f := new(Filter)
	if err := f.setModel(model); err != nil {
		return nil, err
	}
	s, err := s.withDefaults(f.dims)
	if err != nil {
		return nil, err
	}
	f.settings, f.engine = s, newEngine(s)
	f.position, f.spare = f.newPosition(), f.engine.newPopulation(f.dims.State)
	return f, nil
}

func (f *Filter) setModel(model ssm.Model) error {
	emission, err := capability[ssm.EmissionScorer](model, "a particle filter")
	if err != nil {
		return err
	}
	f.dynamics = dynamics{model, model.Dims()}
	f.flow = flow{dynamics: f.dynamics, emission: emission}
	return nil
}

func (f *Filter) newPosition() position {
	n := f.dims.State
	p := position{now: f.engine.newPopulation(n), before: f.engine.newPopulation(n), x: make([]float64, f.dims.Obs)}
	p.rewind()
	return p
}

func (p *position) rewind() {
	p.step, p.logLik, p.predicted = 0, 0, true
	p.past.records = p.past.records[:0]
	vec.Fill(p.x, math.NaN())
}

// prediction returns the flow that knows nothing of the step that it leads to.
func (f *Filter) prediction(from departure, to ssm.Step) *flow {
	fl := &f.flow
	fl.from, fl.to, fl.x, fl.proposal, fl.twister = from, f.dims.EmissionStep(to), nil, nil, nil
	return fl
}

// arrival returns the flow to a step at which x is observed.
func (f *Filter) arrival(from departure, to ssm.Step, x []float64) *flow {
	fl := f.prediction(from, to)
	fl.x, fl.proposal, fl.twister = x, f.settings.Proposal, f.settings.Twist
	return fl
}

// start makes dst a draw from the initial distribution under the control u.
func (f *Filter) start(dst *population, u []float64) error {
	_, err := f.engine.advance(dst, nil, 0, f.prediction(departure{}, ssm.Step{Control: u}))
	return err
}

// awaitsControl reports whether the particles were drawn before their control was known.
func (f *Filter) awaitsControl() bool { return f.step == 0 && f.predicted && f.dims.Feedthrough }

// redraws reports whether the next observation replaces the predicted particles.
func (f *Filter) redraws() bool {
	return f.awaitsControl() || f.predicted && (f.settings.Proposal != nil || f.settings.Twist != nil)
}

// Observe conditions the belief on x, whose NaN entries are missing. Only a model
// with feedthrough takes u, the control of this step.
//
// If no particle can explain x, the error wraps [sampling.ErrZeroWeights].
func (f *Filter) Observe(x []float64, u ...float64) (Update, error) {
	if err := f.checkObservation(x, u); err != nil {
		return Update{}, atStep(f.step, err)
	}
	fl := f.arrival(f.left, ssm.Step{Index: f.step, Control: u}, x)
	var logLik float64
	var err error
	switch {
	case f.redraws():
		logLik, err = f.redraw(fl)
	case isObserved(x):
		if logLik, err = f.engine.reweight(f.spare, f.now, f.step, fl); err == nil {
			f.now.weights, f.spare.weights = f.spare.weights, f.now.weights
		}
	}
	if err != nil {
		return Update{}, err
	}
	return f.observed(x, logLik), nil
}

func (f *Filter) checkObservation(x, u []float64) error {
	if err := f.dims.CheckObservation(x); err != nil {
		return err
	}
	if f.dims.Feedthrough {
		return f.dims.CheckControl(u)
	}
	if len(u) > 0 {
		return fmt.Errorf("%w: the model has no feedthrough, so its control goes to Predict", ssm.ErrShape)
	}
	return nil
}

// redraw replaces the particles of the present step.
func (f *Filter) redraw(fk feynmanKac) (float64, error) {
	before := f.before
	if f.step == 0 {
		before = nil
	}
	logLik, err := f.engine.advance(f.spare, before, f.step, fk)
	if err == nil {
		f.now, f.spare = f.spare, f.now
	}
	return logLik, err
}

// observed records an observation that the weights have taken in.
func (f *Filter) observed(x []float64, logLik float64) Update {
	f.predicted = false
	f.logLik += logLik
	for j, v := range x {
		if !math.IsNaN(v) {
			f.x[j] = v
		}
	}
	return Update{LogLik: logLik, ESS: f.now.weights.ess, Resampled: f.now.resampled}
}

// Predict moves the belief to the next step, with the control u.
func (f *Filter) Predict(u []float64) error { return f.PredictFor(1, u) }

// PredictFor is [Filter.Predict] for a step of the given duration.
func (f *Filter) PredictFor(duration float64, u []float64) error {
	if err := ssm.CheckDuration(duration); err != nil {
		return atStep(f.step, err)
	}
	if err := f.dims.CheckControl(u); err != nil {
		return atStep(f.step, err)
	}
	parents := f.now
	if f.awaitsControl() {
		parents = f.before
		if err := f.start(parents, u); err != nil {
			return err
		}
	}
	from := departure{ssm.Step{Index: f.step, Control: u, Duration: duration}, f.x}
	_, err := f.proceed(parents, from, f.prediction(from, ssm.Step{Index: f.step + 1}))
	return err
}

// proceed takes the filter to the next step. The parents are f.now or f.before.
func (f *Filter) proceed(parents *population, from departure, fk feynmanKac) (float64, error) {
	logLik, err := f.engine.advance(f.spare, parents, f.step+1, fk)
	if err != nil {
		return 0, err
	}
	if parents == f.now {
		f.now, f.before = f.before, f.now
	}
	f.now, f.spare = f.spare, f.now
	f.left.set(from.step, from.x)
	if f.settings.History || f.settings.Lag > 0 {
		f.past.push(f.engine.layout, f.settings, f.before, f.left)
	}
	f.step++
	f.predicted = true
	vec.Fill(f.x, math.NaN())
	return logLik, nil
}

// Belief returns a copy of the weighted particles of the present step. If the initial
// distribution reads a control, then before the first call that brings one they are
// those for a control of zero.
func (f *Filter) Belief() sampling.Weighted { return f.now.belief() }

// MeanTo is Belief().Mean() without a pass over the particles, and without
// allocation. It panics unless dst has State entries.
func (f *Filter) MeanTo(dst []float64) {
	if len(dst) != f.dims.State {
		panic(fmt.Sprintf("particle: the mean has %d entries, not %d", f.dims.State, len(dst)))
	}
	f.now.weights.mean(dst)
}

// Step returns the index of the step that the belief is about.
func (f *Filter) Step() int { return f.step }

// LogLik returns the estimated log likelihood of all the observations so far.
func (f *Filter) LogLik() float64 { return f.logLik }
