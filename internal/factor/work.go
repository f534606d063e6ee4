package factor

import "math"

const (
	// Epsilon is the spacing of float64 values at one.
	Epsilon = 0x1p-52
	// Cancelled is the size, relative to its terms, below which a sum is taken
	// for the round-off of an exact zero.
	Cancelled = 512 * Epsilon
	// underflow is the least variance whose reciprocal is safe to use.
	underflow = 0x1p-1020
)

// Snap returns sum, or zero if it is round-off from terms whose absolute values
// add up to scale.
func Snap(sum, scale float64) float64 {
	if math.Abs(sum) <= Cancelled*scale && !math.IsInf(sum, 0) {
		return 0
	}
	return sum
}

// Work holds the scratch memory of the operations. Its zero value is ready.
type Work struct {
	// Exact says that noiseless observations may follow. They must tell no
	// variance from a little, so variance that is only round-off is removed.
	Exact bool

	first, second, third, deviations []float64
	scaled, product, joint           Array
}

func sized(v *[]float64, n int) []float64 {
	if cap(*v) < n {
		*v = make([]float64, n)
	}
	return (*v)[:n]
}

// Absorb adds the sources s to the triangle t, which has as many columns. If t
// has columns to the right of its pivots, s keeps the part of those variables
// that is independent of the pivots; its other columns become zero.
//
// A source with a negative weight takes variance away. Absorb returns false if
// it takes more than there is.
func (w *Work) Absorb(t, s *Array) bool {
	if s.Rows == 0 {
		return true
	}
	s.mustHold(s.Rows, t.Cols)
	column, weighted := sized(&w.first, s.Rows), sized(&w.second, s.Rows)
	weights, width := s.Weight[:len(column)], Pad(t.Cols)
	for j := range t.Rows {
		added := takeColumn(column, weighted, weights, s.Data[j:], s.Stride)
		old := t.Weight[j]
		if w.Exact && old == 0 && math.Abs(added) <= Cancelled*Cancelled*t.Variance(j) && !math.IsInf(added, 0) {
			continue
		}
		total := old + added
		if total < underflow {
			if total < -underflow {
				return false
			}
			continue
		}
		t.Weight[j] = total
		if j+1 == t.Cols {
			break
		}
		// The reflection takes the pivot row l to c = (old·l + Σ weighted·row) / total,
		// and subtracts column·(ratio·l + c) / (ratio + 1) from the sources.
		inverse := 1 / total
		ratio := math.Sqrt(old * inverse)
		share := 1 / (1 + ratio)
		from := (j + 1) &^ (lanes - 1)
		row := t.Data[j*t.Stride:][:width]
		row[j] = 0
		reflect(row[from:], s.Data[from:], s.Stride, column, weighted, old, inverse, ratio*share, share)
		row[j] = 1
	}
	return true
}

// takeColumn moves a column out of data, and returns its weighted sum of squares.
func takeColumn(column, weighted, weights, data []float64, stride int) float64 {
	sum, at := 0.0, 0
	weighted, weights = weighted[:len(column)], weights[:len(column)]
	for k := range column {
		v := data[at]
		data[at] = 0
		column[k], weighted[k] = v, weights[k]*v
		sum += weights[k] * v * v
		at += stride
	}
	return sum
}

// Condition updates the triangle t for an observation of h·z with the given
// noise variance, where z are the pivots. It returns the observation's variance
// and its covariance with each variable, both from before; the latter is valid
// until the next operation. A variance of zero means that t was certain of the
// observation already, and is unchanged.
func (w *Work) Condition(t *Array, h []float64, noise float64) (covariance []float64, variance float64) {
	n := t.Rows
	loading, weighted := sized(&w.first, Pad(n)), sized(&w.second, n)
	covariance = sized(&w.third, Pad(t.Cols))
	loadings(loading, t.Data, t.Stride, n, h[:Pad(n)])
	if noise >= underflow {
		variance = downweight(t.Weight, loading, weighted, noise)
		sweep(covariance, t.Data, t.Stride, loading[:n], weighted)
		return covariance, variance
	}

	deviations := sized(&w.deviations, n)
	t.Deviations(deviations)
	scale := 0.0
	for j, d := range t.Weight {
		scale += math.Abs(h[j]) * deviations[j]
		variance += d * loading[j] * loading[j]
	}
	if variance < underflow || Snap(math.Sqrt(variance), scale) == 0 {
		return nil, 0
	}
	// The last source that the observation sees loses all of its variance.
	last := n - 1
	for last > 0 && t.Weight[last]*loading[last]*loading[last] < max(underflow, Epsilon*Epsilon*variance) {
		loading[last], weighted[last] = 0, 0
		last--
	}
	weighted[last] = t.Weight[last] * loading[last]
	variance = downweight(t.Weight[:last], loading, weighted, weighted[last]*loading[last])
	t.Weight[last], loading[last] = 0, 0
	sweep(covariance, t.Data, t.Stride, loading[:n], weighted)
	t.PinTriangle(deviations)
	return covariance, variance
}

// downweight is the scalar part of Bierman's recursion. It shrinks the weights,
// leaves the coefficients of sweep in loading and weighted, and returns the
// variance of the observation.
func downweight(weights, loading, weighted []float64, variance float64) float64 {
	loading, weighted = loading[:len(weights)], weighted[:len(weights)]
	inverse := 1 / variance
	for j := len(weights) - 1; j >= 0; j-- {
		f, before := loading[j], variance
		v := weights[j] * f
		loading[j], weighted[j] = -f*inverse, v
		variance += v * f
		inverse = 1 / variance
		weights[j] *= before * inverse
	}
	return variance
}

// Mul sets the entries of dst to the product a·b. No weights are involved.
func Mul(dst, a, b *Array) {
	dst.mustHold(a.Rows, b.Cols)
	multiply(dst.Data, dst.Stride, a.Data, a.Stride, 1, b.Data, b.Stride, a.Rows, b.Rows, Pad(b.Cols), 0)
}

// MulTriangle is [Mul] for a triangle t, of which it reads the pivots' columns.
// It gives dst the weights of t.
func MulTriangle(dst, t, b *Array) {
	dst.mustHold(t.Rows, b.Cols)
	multiply(dst.Data, dst.Stride, t.Data, t.Stride, 1, b.Data, b.Stride, t.Rows, t.Rows, Pad(b.Cols), 1)
	copy(dst.Weight, t.Weight)
}

// Combine sets dst, of Pad(b.Cols) values, to Σ coefficients[k]·(row k of b).
func Combine(dst, coefficients []float64, b *Array) {
	multiply(dst[:Pad(b.Cols)], 0, coefficients[:b.Rows], 0, 1, b.Data, b.Stride, 1, b.Rows, Pad(b.Cols), 0)
}

// Cross sets dst, a.Cols×b.Cols and row-major, to the covariance of the
// variables of a with those of b. They have the same sources, with a's weights.
func (w *Work) Cross(dst []float64, a, b *Array) {
	w.scaled.Reset(a.Rows, b.Cols)
	for k, weight := range a.Weight {
		addScaled(w.scaled.Data[k*w.scaled.Stride:][:w.scaled.Stride], weight, b.Data[k*b.Stride:])
	}
	if b.Cols == w.scaled.Stride {
		multiply(dst[:a.Cols*b.Cols], b.Cols, a.Data, 1, a.Stride, w.scaled.Data, w.scaled.Stride, a.Cols, a.Rows, b.Cols, 0)
		return
	}
	w.product.Resize(a.Cols, b.Cols)
	multiply(w.product.Data, w.product.Stride, a.Data, 1, a.Stride, w.scaled.Data, w.scaled.Stride, a.Cols, a.Rows, w.scaled.Stride, 0)
	for i := range a.Cols {
		copy(dst[i*b.Cols:], w.product.Row(i))
	}
}

// Covariance sets dst, row-major, to the covariance of the pivots of the
// triangle t. It is exactly symmetric.
func (w *Work) Covariance(dst []float64, t *Array) {
	if u := t.Unrolled(); u != nil {
		u.covariance(dst, t)
		return
	}
	n := t.Rows
	head := t.Block(0, 0, n, n)
	w.Cross(dst, &head, &head)
	for i := range n {
		for j, v := range dst[i*n:][:i] {
			dst[j*n+i] = v
		}
	}
}
