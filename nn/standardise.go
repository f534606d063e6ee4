package nn

import (
	"math"

	"github.com/latent/latent/sampling/vec"
)

// minVectorWidth is the least width of a row that repays calls of the vector kernels.
const minVectorWidth = 32

// Standardiser is the map (x - Shift) / Scale, column by column. Its methods
// take any number of rows, one after the other, and dst may be the source.
type Standardiser struct{ Shift, Scale []float64 }

// Apply maps x to the model's units.
func (s Standardiser) Apply(dst, x []float64) {
	for n := len(s.Shift); len(x) > 0; dst, x = dst[n:], x[n:] {
		if n >= minVectorWidth {
			vec.Sub(dst[:n], x[:n], s.Shift)
			vec.Div(dst[:n], dst[:n], s.Scale)
			continue
		}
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

// Moments measures columns of data, a row at a time. Make it with one element for each column.
type Moments []Column

// Column is what [Moments] has measured of one column. It keeps running moments by
// Welford's method, in units of the largest value, so that squares neither overflow nor vanish.
type Column struct {
	weight, unit, mean, squares float64
	notBinary                   bool
}

// Add adds a row with the given weight. It skips NaN.
func (m Moments) Add(row []float64, weight float64) {
	for j, x := range row {
		if math.IsNaN(x) || weight == 0 {
			continue
		}
		c := &m[j]
		c.notBinary = c.notBinary || x != 0 && x != 1
		if size := math.Abs(x); size > c.unit {
			shrink := c.unit / size
			c.unit, c.mean, c.squares = size, c.mean*shrink, c.squares*shrink*shrink
		}
		if x != 0 {
			x /= c.unit
		}
		c.weight += weight
		delta := x - c.mean
		c.mean += delta * (weight / c.weight)
		c.squares += weight * delta * (x - c.mean)
	}
}

// Empty reports whether the column has had no value.
func (c Column) Empty() bool { return c.weight == 0 }

// Binary reports whether every value was 0 or 1.
func (c Column) Binary() bool { return !c.notBinary }

// Mean returns the weighted mean.
func (c Column) Mean() float64 { return c.mean * c.unit }

// StdDev returns the weighted standard deviation, with no correction for the size of the sample.
func (c Column) StdDev() float64 {
	if c.squares <= 0 {
		return 0
	}
	return math.Sqrt(c.squares/c.weight) * c.unit
}
