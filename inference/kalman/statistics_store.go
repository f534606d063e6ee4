package kalman

import (
	"fmt"
	"io"
	"slices"

	"github.com/latent/latent/internal/archive"
	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/ssm"
)

var (
	statisticsFormat = archive.Format{Kind: "em statistics", Version: 1}
	partFolders      = [partCount]string{"initial/", "transition/", "emission/"}
)

type storedStatistics struct {
	Fingerprint string         `json:"fingerprint"`
	LogLik      float64        `json:"loglik"`
	Observed    int            `json:"observed"`
	Steps       [partCount]int `json:"steps"`
	// Varied is about each part's state matrix, control matrix, offset and covariance.
	Varied [partCount][4]bool `json:"varied"`
}

// variables returns the rows and columns of the triangle that are not padding.
func (r *regression) variables() (at []int) {
	for j := range r.triangle.Cols {
		if j < r.states || j >= r.noiseAt() {
			at = append(at, j)
		}
	}
	return at
}

// Save writes the statistics, but not their model, as an NPZ archive. For each part,
// factorᵀ·diag(weights)·factor is the sum of the second moments of the state, the
// part's noise, the control and the constant one.
func (s *Statistics) Save(w io.Writer) error {
	if s.model == nil {
		return errNoModel
	}
	stored := storedStatistics{Fingerprint: s.model.Fingerprint(), LogLik: s.logLik, Observed: s.observed}
	var arrays []archive.Array
	for i, r := range s.parts {
		stored.Steps[i], stored.Varied[i] = r.count, [4]bool{r.varied.state, r.varied.control, r.varied.offset, r.varied.cov}
		var triangle, weights []float64
		at := r.variables()
		for _, k := range at {
			weights = append(weights, r.triangle.Weight[k])
			for _, j := range at {
				triangle = append(triangle, r.triangle.Row(k)[j])
			}
		}
		if !factor.Finite(weights) || !factor.Finite(triangle) {
			return inPart(partNames[i], errNotFinite)
		}
		arrays = append(arrays,
			archive.Array{Name: partFolders[i] + "factor", Shape: []int{len(at), len(at)}, Float64: triangle},
			archive.Array{Name: partFolders[i] + "weights", Shape: []int{len(at)}, Float64: weights})
	}
	return archive.Write(w, statisticsFormat, stored, arrays)
}

// LoadStatistics reads what [Statistics.Save] wrote. It returns [ssm.ErrStored]
// unless the E step ran under the given model.
func LoadStatistics(r io.Reader, model *ssm.LinearGaussian) (*Statistics, error) {
	if model == nil {
		return nil, errNoModel
	}
	stored, arrays, err := archive.Read[storedStatistics](r, statisticsFormat)
	if err != nil {
		return nil, err
	}
	if stored.Fingerprint != model.Fingerprint() {
		return nil, fmt.Errorf("%w: the statistics are of another model", ssm.ErrStored)
	}
	s := newStatistics(model)
	s.logLik, s.observed = stored.LogLik, stored.Observed
	for i := range s.parts {
		part, v := &s.parts[i], stored.Varied[i]
		part.count, part.varied = stored.Steps[i], terms{state: v[0], control: v[1], offset: v[2], cov: v[3]}
		at, triangle, weights := part.variables(), arrays[partFolders[i]+"factor"].Float64, arrays[partFolders[i]+"weights"].Float64
		n := len(at)
		if part.count < 0 || len(weights) != n || len(triangle) != n*n || !factor.Finite(slices.Concat(triangle, weights)) || slices.Min(weights) < 0 {
			return nil, fmt.Errorf("%w: the arrays are not statistics of the %s", ssm.ErrStored, partNames[i])
		}
		for row, k := range at {
			part.triangle.Weight[k] = weights[row]
			for col := row + 1; col < n; col++ {
				part.triangle.Row(k)[at[col]] = triangle[row*n+col]
			}
		}
	}
	return s, nil
}
