package sampling

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling/vec"
)

// Proposal is a distribution to draw an importance sample from. [MultiNormal] is one.
type Proposal interface {
	// Dim returns the length of a point.
	Dim() int
	// Rand fills each row of dst with a draw.
	Rand(dst *mat.Dense, src *Stream)
	// LogProb sets dst[i] to the normalised log density at row i of x.
	LogProb(dst []float64, x *mat.Dense) error
}

// Importance draws n points from proposal and weights them to stand for the
// distribution whose density is proportional to exp(logTarget). The proposal must
// cover the target's support. The exponential of logNormalizer is an unbiased
// estimate of the integral of exp(logTarget).
func Importance(n int, logTarget func(x []float64) float64, proposal Proposal, src *Stream) (sample Weighted, logNormalizer float64, err error) {
	if n < 1 || proposal.Dim() < 1 {
		return Weighted{}, 0, fmt.Errorf("%w: %d points of length %d", ErrArgument, n, proposal.Dim())
	}
	points, weights := mat.NewDense(n, proposal.Dim(), nil), make([]float64, n)
	proposal.Rand(points, src)
	if err := proposal.LogProb(weights, points); err != nil {
		return Weighted{}, 0, err
	}
	for i, logProb := range weights {
		weights[i] = logTarget(points.RawRowView(i)) - logProb
	}
	logSum, err := Normalize(weights, weights)
	if err != nil {
		return Weighted{}, 0, err
	}
	return Weighted{Points: points, Weights: weights}, logSum - math.Log(float64(n)), nil
}

// Box is the uniform distribution on the points between Min and Max, which have
// one length. It is a [Proposal].
type Box struct{ Min, Max []float64 }

// Dim returns the length of a point.
func (b Box) Dim() int { return len(b.Min) }

// Rand fills each row of dst with a draw, or with NaN if the lengths do not agree.
func (b Box) Rand(dst *mat.Dense, src *Stream) {
	for i := range dst.RawMatrix().Rows {
		row := dst.RawRowView(i)
		if len(row) != len(b.Min) || len(row) != len(b.Max) {
			vec.Fill(row, math.NaN())
			continue
		}
		for j, low := range b.Min {
			row[j] = low + src.Float64()*(b.Max[j]-low)
		}
	}
}

// LogProb sets dst[i] to the log density at row i of x.
func (b Box) LogProb(dst []float64, x *mat.Dense) error {
	if rows, n := x.Dims(); rows != len(dst) || n != len(b.Min) || n != len(b.Max) {
		return fmt.Errorf("%w: %d×%d points for %d densities, in a box whose Min has %d entries and whose Max has %d",
			ErrArgument, rows, n, len(dst), len(b.Min), len(b.Max))
	}
	inside := 0.0
	for j, low := range b.Min {
		if width := b.Max[j] - low; !(width > 0) || math.IsInf(width, 1) {
			return fmt.Errorf("%w: side %d of the box runs from %v to %v", ErrArgument, j, low, b.Max[j])
		}
		inside -= math.Log(b.Max[j] - low)
	}
	for i := range dst {
		dst[i] = inside
		for j, v := range x.RawRowView(i) {
			if !(v >= b.Min[j] && v <= b.Max[j]) {
				dst[i] += outside(v)
			}
		}
	}
	return nil
}

// Conditional is one factor of a joint distribution: that of Dim variables, given
// those of the factors before it.
type Conditional struct {
	Dim int
	// Rand fills dst with one draw, given the values of the earlier variables.
	Rand func(dst, earlier []float64, src *Stream)
}

// Ancestral returns n draws from the product of the factors, one a row, with the
// variables in the order of the factors. The columns of any one factor are draws
// from its marginal distribution.
func Ancestral(n int, factors []Conditional, src *Stream) (*mat.Dense, error) {
	dim := 0
	for k, f := range factors {
		if f.Dim < 1 || f.Rand == nil {
			return nil, fmt.Errorf("%w: factor %d needs a positive Dim and a Rand", ErrArgument, k)
		}
		dim += f.Dim
	}
	if n < 1 || dim < 1 {
		return nil, fmt.Errorf("%w: %d draws of %d variables", ErrArgument, n, dim)
	}
	draws := mat.NewDense(n, dim, nil)
	for i := range n {
		row, start := draws.RawRowView(i), 0
		for _, f := range factors {
			end := start + f.Dim
			f.Rand(row[start:end:end], row[:start:start], src)
			start = end
		}
	}
	return draws, nil
}
