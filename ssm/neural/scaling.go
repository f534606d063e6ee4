package neural

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
)

// Scaling holds the maps from the data's units to a model's. They are
// identities until [Model.Measure] sets them. Each has a row of shifts and a row of scales.
type Scaling struct {
	// Obs, Features (each 2×Obs) and Control (2×Control) are those of [Units].
	Obs, Features, Control *nn.Param
	// Measured is 1 once they are set, and 0 before.
	Measured *nn.Param
}

func newScaling(d ssm.Dims) *Scaling {
	identity := func(n int) *nn.Param {
		if n < 1 {
			return nil
		}
		return nn.NewStatistic(slices.Concat(make([]float64, n), slices.Repeat([]float64{1}, n)), 2, n)
	}
	return &Scaling{identity(d.Obs), identity(d.Obs), identity(d.Control), nn.NewStatistic([]float64{0})}
}

func (s *Scaling) fits(d ssm.Dims) bool {
	return s != nil && s.Measured != nil && len(standardiser(s.Obs).Shift) == d.Obs &&
		len(standardiser(s.Features).Shift) == d.Obs && len(standardiser(s.Control).Shift) == d.Control
}

// Units are a model's maps from the data.
type Units struct {
	// Obs and Control give what the model's parts see.
	Obs, Control nn.Standardiser
	// Features gives the observations as an encoder reads them, which is centred
	// even where Obs must leave them alone.
	Features nn.Standardiser
}

// Units returns a copy of the maps.
func (s *Scaling) Units() Units {
	return Units{Obs: standardiser(s.Obs), Control: standardiser(s.Control), Features: standardiser(s.Features)}
}

func standardiser(p *nn.Param) nn.Standardiser {
	if p == nil {
		return nn.Standardiser{}
	}
	values := p.Values()
	return nn.Standardiser{Shift: values[:len(values)/2], Scale: values[len(values)/2:]}
}

// Measure sets the model's scaling from checked data, unless it has been set
// before: a model that is fine-tuned keeps its units. Training calls it.
func (m *Model) Measure(data ssm.Dataset) error {
	if m.Scaling.Measured.Values()[0] != 0 {
		return nil
	}
	obs, controls := make(nn.Moments, m.Dims.Obs), make(nn.Moments, m.Dims.Control)
	for i := range data.Len() {
		seq, err := data.Sequence(i)
		if err != nil {
			return fmt.Errorf("sequence %d: %w", i, err)
		}
		for t := range seq.Len() {
			obs.Add(seq.X.RawRowView(t), 1)
			if t < seq.Len()-1 || m.Dims.Feedthrough {
				controls.Add(seq.Step(t).Control, 1)
			}
		}
	}

	u := m.Scaling.Units()
	scaleObs := !m.RawUnits && !fixed(m.Emission)
	// If only the head is fixed, its noise is in the data's units, but a shift changes nothing for it.
	shiftObs := scaleObs || !m.RawUnits && learnsNetwork(m.Emission)
	for j, support := range m.Emission.Support() {
		c := obs[j]
		if c.Empty() && !fixed(m.Emission) {
			return fmt.Errorf("%w: observation column %d is missing everywhere", ssm.ErrData, j)
		}
		// A constant column gets a small scale, so that its forecasts are all but constant.
		shift, scale := c.Mean(), cmp.Or(c.StdDev(), 1e-3*math.Abs(c.Mean()), 1e-3)
		switch {
		case support != dist.Real:
			scale = max(scale, 1) // rare events must not become huge inputs
		case scaleObs:
			u.Obs.Shift[j], u.Obs.Scale[j] = shift, scale
		case shiftObs:
			u.Obs.Shift[j] = shift
		}
		u.Features.Shift[j], u.Features.Scale[j] = shift, scale
	}
	if !m.RawUnits && !fixed(m.Transition) && (shiftObs || !m.Dims.Feedthrough) {
		for j, c := range controls {
			if !c.Binary() {
				u.Control.Shift[j], u.Control.Scale[j] = c.Mean(), cmp.Or(c.StdDev(), math.Abs(c.Mean()))
			}
		}
	}
	if e, ok := m.Emission.(Starter); ok {
		e.StartAt(u.Features.Shift)
	}
	return m.Scaling.set(u)
}

func (s *Scaling) set(u Units) error {
	for p, values := range map[*nn.Param]nn.Standardiser{s.Obs: u.Obs, s.Features: u.Features, s.Control: u.Control} {
		if p != nil && p.Set(slices.Concat(values.Shift, values.Scale)) != nil {
			return fmt.Errorf("%w: the spread of a column overflows", ssm.ErrData)
		}
	}
	return s.Measured.Set([]float64{1})
}

// learnsNetwork reports whether an emission is a head on a network that is learned.
func learnsNetwork(e Emission) bool {
	switch e := e.(type) {
	case EmissionNetwork:
		return !fixed(e.Net)
	case PartialEmission:
		return learnsNetwork(e.Emission)
	}
	return false
}

// fixed reports whether some of a part's behaviour is given, and so tied to the data's units.
func fixed(part nn.Module) bool {
	params := nn.Params(part)
	return len(params) == 0 || slices.ContainsFunc(params, func(p nn.NamedParam) bool { return p.Frozen })
}
