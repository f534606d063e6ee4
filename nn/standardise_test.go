package nn_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/nn"
)

func TestMomentsInAnyUnit(t *testing.T) {
	x, weights := []float64{0, 1e-300, 3, -2, 7, 5}, []float64{1, 2, 0.5, 1, 0, 4}
	mean, deviation := stat.PopMeanStdDev(x, weights)
	for _, unit := range []float64{1, 1e-200, 1e200} {
		m := make(nn.Moments, 3)
		for i, value := range x {
			m.Add([]float64{value * unit, float64(i % 2), math.NaN()}, weights[i])
		}
		if got := []float64{m[0].Mean() / unit, m[0].StdDev() / unit}; !floats.EqualApprox(got, []float64{mean, deviation}, 1e-12) {
			t.Errorf("unit %g: got %v, want %v and %v", unit, got, mean, deviation)
		}
		if m[0].Binary() || !m[1].Binary() || m[1].Empty() || !m[2].Empty() {
			t.Errorf("the kinds of the columns are wrong: %+v", m)
		}
	}
}

func TestStandardiserOnNarrowAndWideRows(t *testing.T) {
	for _, n := range []int{2, 45} {
		s := nn.Standardiser{Shift: floats.Span(make([]float64, n), -1, 1), Scale: floats.Span(make([]float64, n), 1, 3)}
		want := floats.Span(make([]float64, 3*n), -5, 5)
		x := make([]float64, len(want))
		s.Invert(x, want)
		if last := x[len(x)-1]; last != 16 {
			t.Errorf("5 in the last column stands for %v, want 16", last)
		}
		if s.Apply(x, x); !floats.EqualApprox(x, want, 1e-14) {
			t.Errorf("got %v, want %v", x, want)
		}
	}
}
