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
	Obs, Features, Control *nn.Param
	Measured               *nn.Param // 1 or 0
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
	Obs, Control Standardiser
	// Features gives the observations as an encoder reads them, which is centred
	// even where Obs must leave them alone.
	Features Standardiser
}

// Units returns a copy of the maps.
func (s *Scaling) Units() Units {
	return Units{Obs: standardiser(s.Obs), Control: standardiser(s.Control), Features: standardiser(s.Features)}
}

// Standardiser is the map (x - Shift) / Scale, column by column. Its methods
// take any number of rows, one after the other, and dst may be the source.
type Standardiser struct{ Shift, Scale []float64 }

func standardiser(p *nn.Param) Standardiser {
	if p == nil {
		return Standardiser{}
	}
	values := p.Values()
	return Standardiser{values[:len(values)/2], values[len(values)/2:]}
}

// Apply maps x to the model's units.
func (s Standardiser) Apply(dst, x []float64) {
	for n := len(s.Shift); len(x) > 0; dst, x = dst[n:], x[n:] {
		for j, shift := range s.Shift {
			dst[j] = (x[j] - shift) / s.Scale[j]
		}
	}
}

// Invert maps x back to the data's units.
func (s Standardiser) Invert(dst, x []float64) {
	for n := len(s.Shift); len(x) > 0; dst, x = dst[n:], x[n:] {
		for j, shift := range s.Shift {
			dst[j] = x[j]*s.Scale[j] + shift
		}
	}
}

// LogScales returns the logarithms of the scales. A log density in the data's
// units is less than one in the model's by their sum over the observed entries.
func (s Standardiser) LogScales() []float64 {
	logs := make([]float64, len(s.Scale))
	for j, scale := range s.Scale {
		logs[j] = math.Log(scale)
	}
	return logs
}

// Measure sets the model's scaling from checked data, unless it has been set
// before: a model that is fine-tuned keeps its units. Training calls it.
func (m *Model) Measure(data ssm.Dataset) error {
	if m.Scaling.Measured.Values()[0] != 0 {
		return nil
	}
	obs, controls := make([]column, m.Dims.Obs), make([]column, m.Dims.Control)
	for i := range data.Len() {
		seq, err := data.Sequence(i)
		if err != nil {
			return fmt.Errorf("sequence %d: %w", i, err)
		}
		for t := range seq.Len() {
			addRow(obs, seq.X.RawRowView(t))
			if t < seq.Len()-1 || m.Dims.Feedthrough {
				addRow(controls, seq.Step(t).Control)
			}
		}
	}

	u := m.Scaling.Units()
	scaleObs := !m.RawUnits && !fixed(m.Emission)
	for j, support := range m.Emission.Support() {
		c := obs[j]
		if c.count == 0 && !fixed(m.Emission) {
			return fmt.Errorf("%w: observation column %d is missing everywhere", ssm.ErrData, j)
		}
		// A constant column gets a small scale, so that its forecasts are all but constant.
		shift, scale := c.average(), cmp.Or(c.deviation(), 1e-3*math.Abs(c.average()), 1e-3)
		if support == dist.Real && scaleObs {
			u.Obs.Shift[j], u.Obs.Scale[j] = shift, scale
		} else if support != dist.Real {
			scale = max(scale, 1) // rare events must not become huge inputs
		}
		u.Features.Shift[j], u.Features.Scale[j] = shift, scale
	}
	if !m.RawUnits && !fixed(m.Transition) && (scaleObs || !m.Dims.Feedthrough) {
		for j, c := range controls {
			if c.notBinary {
				u.Control.Shift[j], u.Control.Scale[j] = c.average(), cmp.Or(c.deviation(), math.Abs(c.average()))
			}
		}
	}
	if e, ok := m.Emission.(Starter); ok {
		e.StartAt(u.Features.Shift)
	}
	return m.Scaling.set(u)
}

func (s *Scaling) set(u Units) error {
	for p, values := range map[*nn.Param]Standardiser{s.Obs: u.Obs, s.Features: u.Features, s.Control: u.Control} {
		if p != nil && p.Set(slices.Concat(values.Shift, values.Scale)) != nil {
			return fmt.Errorf("%w: the spread of a column overflows", ssm.ErrData)
		}
	}
	return s.Measured.Set([]float64{1})
}

// fixed reports whether some of a part's behaviour is given, and so tied to the data's units.
func fixed(part nn.Module) bool {
	params := nn.Params(part)
	return len(params) == 0 || slices.ContainsFunc(params, func(p nn.NamedParam) bool { return p.Frozen })
}

// column keeps running moments by Welford's method, in units of the first value
// that is not zero, so that squares neither overflow nor vanish.
type column struct {
	count, unit, mean, squares float64
	notBinary                  bool
}

func addRow(columns []column, row []float64) {
	for j, x := range row {
		if math.IsNaN(x) {
			continue
		}
		c := &columns[j]
		c.notBinary = c.notBinary || x != 0 && x != 1
		if c.unit == 0 {
			c.unit = math.Abs(x)
		}
		if x != 0 {
			x /= c.unit
		}
		c.count++
		delta := x - c.mean
		c.mean += delta / c.count
		c.squares += delta * (x - c.mean)
	}
}

func (c column) average() float64 { return c.mean * c.unit }

func (c column) deviation() float64 { return math.Sqrt(c.squares/max(c.count, 1)) * c.unit }
