package sampling

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/sampling/vec"
)

// MultiNormal is a multivariate normal distribution that draws and scores many
// points at once, one a row. It is a [Proposal], and is safe for concurrent use.
type MultiNormal struct {
	mean []float64
	rank int
	// Standard normal rows times root are residuals, and residuals times whiten are
	// standard normal. The rows of root from rank on are zero.
	root, whiten *mat.Dense
	logPeak      float64
}

// NewMultiNormal returns N(mean, cov). The covariance must be positive
// semidefinite; if it is singular, the distribution has no density.
func NewMultiNormal(mean []float64, cov *mat.SymDense) (*MultiNormal, error) {
	n := len(mean)
	if n == 0 || cov == nil || cov.SymmetricDim() != n {
		return nil, fmt.Errorf("%w: a mean of length %d needs a covariance of that size", ErrArgument, n)
	}
	if !factor.Finite(mean) {
		return nil, fmt.Errorf("%w: the mean is not finite", ErrArgument)
	}
	var noise factor.Noise
	if !noise.Factorise(cov.RawSymmetric()) {
		return nil, fmt.Errorf("%w: the covariance is not positive semidefinite", ErrArgument)
	}
	d := &MultiNormal{mean: slices.Clone(mean), root: mat.NewDense(n, n, nil)}
	for k, variance := range noise.Weight {
		if variance > 0 {
			vec.Affine(d.root.RawRowView(d.rank), noise.Row(k)[:n], math.Sqrt(variance), 0)
			d.logPeak -= logRootTwoPi + 0.5*math.Log(variance)
			d.rank++
		}
	}
	if d.rank == n {
		d.whiten = mat.NewDense(n, n, nil)
		deviations := make([]float64, n)
		vec.Sqrt(deviations, noise.Weight)
		for i := range n {
			row := d.whiten.RawRowView(i)
			row[i] = 1
			noise.Whiten(row)
			vec.Div(row, row, deviations)
		}
	}
	return d, nil
}

// Dim returns the length of a point.
func (d *MultiNormal) Dim() int { return len(d.mean) }

// Rand fills each row of dst with a draw.
func (d *MultiNormal) Rand(dst *mat.Dense, src *Stream) {
	rows := dst.RawMatrix().Rows
	s := vec.Borrow(rows * d.Dim())
	defer s.Release()
	src.Normal(s.Data)
	standard := vec.View(s.Data, rows)
	d.colour(dst, &standard)
}

// colour turns standard normal rows into rows that have the distribution d.
func (d *MultiNormal) colour(dst, standard *mat.Dense) {
	vec.Product(dst, standard, d.root)
	vec.AddToRows(dst, dst, 1, d.mean)
}

// LogProb sets dst[i] to the log density at row i of x.
func (d *MultiNormal) LogProb(dst []float64, x *mat.Dense) error {
	rows, n := x.Dims()
	if rows != len(dst) || n != d.Dim() {
		return fmt.Errorf("%w: the points are %d×%d, want %d×%d", ErrArgument, rows, n, len(dst), d.Dim())
	}
	if d.whiten == nil {
		return fmt.Errorf("%w: a singular normal distribution has no density", ErrArgument)
	}
	s := vec.Borrow(2 * rows * n)
	defer s.Release()
	residuals, white := vec.View(s.Data[:rows*n], rows), vec.View(s.Data[rows*n:], rows)
	vec.AddToRows(&residuals, x, -1, d.mean)
	vec.Product(&white, &residuals, d.whiten)
	for i := range dst {
		sum := 0.0
		for _, v := range s.Data[(rows+i)*n:][:n] {
			sum += v * v
		}
		dst[i] = d.logPeak - 0.5*sum
	}
	return nil
}
