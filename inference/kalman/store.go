package kalman

import (
	"fmt"
	"io"
	"slices"

	"github.com/latent/latent/internal/archive"
	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/ssm"
)

var storedFormat = archive.Format{Kind: "kalman filter", Version: 1}

// identity is what a filter must share with the one whose state it restores.
type identity struct {
	Dims        ssm.Dims    `json:"dims"`
	Fingerprint string      `json:"fingerprint"`
	Method      Method      `json:"method"`
	Sigma       SigmaPoints `json:"sigma"`
}

type storedFilter struct {
	Identity identity `json:"identity"`
	Step     int      `json:"step"`
	Waiting  bool     `json:"waiting"`
	LogLik   float64  `json:"loglik"`
}

func (f *Filter) identity() identity {
	id := identity{Dims: f.dims, Fingerprint: fmt.Sprintf("%T", f.model), Method: f.settings.Method}
	if m, ok := f.model.(ssm.Fingerprinter); ok {
		id.Fingerprint = m.Fingerprint()
	}
	if id.Method == Unscented {
		id.Sigma = *f.settings.Sigma
	}
	return id
}

// Save writes the filter's state as an NPZ archive. The covariance is
// factorᵀ·diag(weights)·factor.
func (f *Filter) Save(w io.Writer) error {
	n, g := f.dims.State, f.now()
	var triangle []float64
	for k := range n {
		triangle = append(triangle, g.Row(k)[:n]...)
	}
	return archive.Write(w, storedFormat, storedFilter{f.identity(), f.index, f.waiting, f.LogLik()}, []archive.Array{
		{Name: "mean", Shape: []int{n}, Float64: g.Mean[:n]},
		{Name: "factor", Shape: []int{n, n}, Float64: triangle},
		{Name: "weights", Shape: []int{n}, Float64: g.Weight},
		{Name: "reach", Shape: []int{len(f.reach())}, Float64: f.reach()},
	})
}

// Restore reads what [Filter.Save] wrote, after which the filter continues bit
// for bit as the saved one would. It returns [ssm.ErrStored] if that had another
// method or model. Models are told apart by [ssm.Fingerprinter], or else only by
// their type and sizes.
func (f *Filter) Restore(r io.Reader) error {
	stored, arrays, err := archive.Read[storedFilter](r, storedFormat)
	if err != nil {
		return err
	}
	if stored.Identity != f.identity() {
		return fmt.Errorf("%w: the state is of a filter with another model or method", ssm.ErrStored)
	}
	n := f.dims.State
	mean, triangle, weights, reach := arrays["mean"].Float64, arrays["factor"].Float64, arrays["weights"].Float64, arrays["reach"].Float64
	valid := len(mean) == n && len(triangle) == n*n && len(weights) == n && len(reach) == len(f.reach()) && stored.Step >= 0 &&
		factor.Finite(slices.Concat(mean, triangle, weights, reach)) && slices.Min(weights) >= 0
	s := snapshot{progress: progress{index: stored.Step, waiting: stored.Waiting, total: evidence{logDet: -2 * stored.LogLik}}, reach: reach}
	s.belief.Reset(n, n)
	for k := 0; valid && k < n; k++ {
		row := triangle[k*n:][:n]
		valid = slices.Equal(row[:k+1], s.belief.Row(k)[:k+1])
		copy(s.belief.Row(k), row)
	}
	if !valid {
		return fmt.Errorf("%w: the arrays are not a belief about %d states", ssm.ErrStored, n)
	}
	copy(s.belief.Mean, mean)
	copy(s.belief.Weight, weights)
	f.restore(&s)
	return nil
}
