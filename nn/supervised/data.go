package supervised

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// Dataset is a source of inputs with their targets, which may be stored, read or drawn on demand.
type Dataset[X any] interface {
	// Len returns the number of examples.
	Len() int
	// Example returns example i, taking any randomness from src. NaN in y is a
	// missing target. It is called from several goroutines at once. Its results
	// are only read, and must not be overwritten by a later call.
	Example(i int, src *sampling.Stream) (x X, y []float64, err error)
}

// Examples is a [Dataset] in memory.
type Examples[X any] struct {
	X []X
	// Y has a row for each input.
	Y *mat.Dense
}

// Len implements [Dataset].
func (e Examples[X]) Len() int { return len(e.X) }

// Example implements [Dataset].
func (e Examples[X]) Example(i int, _ *sampling.Stream) (x X, y []float64, err error) {
	if e.Y == nil || e.Y.RawMatrix().Rows != len(e.X) {
		return x, nil, fmt.Errorf("%w: the targets need a row for each of the %d inputs", ssm.ErrShape, len(e.X))
	}
	return e.X[i], e.Y.RawRowView(i), nil
}

// Rows returns the rows of x, which it does not copy, as the examples of [Vectors].
func Rows(x *mat.Dense) [][]float64 {
	rows := make([][]float64, x.RawMatrix().Rows)
	for i := range rows {
		rows[i] = x.RawRowView(i)
	}
	return rows
}

// Labels returns classes as the targets of a [Classification].
func Labels(classes []int) *mat.Dense {
	if len(classes) == 0 {
		return &mat.Dense{}
	}
	y := mat.NewDense(len(classes), 1, nil)
	for i, class := range classes {
		y.Set(i, 0, float64(class))
	}
	return y
}

// Generated is a [Dataset] that simulates or augments. Training gets new draws
// at every step, and validation the same ones each time.
type Generated[X any] struct {
	// Size is the number of examples. Draw is called for each before training, to check and to measure them.
	Size int
	Draw func(i int, src *sampling.Stream) (x X, y []float64)
}

// Len implements [Dataset].
func (g Generated[X]) Len() int { return g.Size }

// Example implements [Dataset].
func (g Generated[X]) Example(i int, src *sampling.Stream) (x X, y []float64, err error) {
	x, y = g.Draw(i, src)
	return x, y, nil
}

// Collect draws each example of data once, and keeps it.
func Collect[X any](data Dataset[X], src *sampling.Stream) (Examples[X], error) {
	e := Examples[X]{X: make([]X, data.Len())}
	for i := range e.X {
		x, y, err := data.Example(i, src)
		if err != nil {
			return Examples[X]{}, fmt.Errorf("example %d: %w", i, err)
		}
		if i == 0 && len(y) > 0 {
			e.Y = mat.NewDense(len(e.X), len(y), nil)
		}
		if len(y) == 0 || len(y) != e.Y.RawMatrix().Cols {
			return Examples[X]{}, fmt.Errorf("example %d: %w: a target of %d entries", i, ssm.ErrShape, len(y))
		}
		e.X[i] = x
		e.Y.SetRow(i, y)
	}
	return e, nil
}
