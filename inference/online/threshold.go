package online

import (
	"fmt"
	"math"
	"slices"

	"github.com/latent/latent/ssm"
)

// Threshold returns the surprise above which to raise an alarm, so that about the
// given share of normal readings raise one. The surprises must be those of normal
// data that the model was not trained on, from the filter that will be used.
// For readings of several entries, of which some may be missing, use [Calibrate].
//
// Of n surprises it is the one with the rank ⌈(n+1)(1-rate)⌉, which a further one from
// the same distribution exceeds with a probability of at most rate. So it needs
// 1/rate - 1 of them, and the rate that results varies by about 1/√(n·rate) of itself,
// or more where alarms come in runs. It leaves out -Inf, the mark of an empty reading.
func Threshold(surprises []float64, rate float64) (float64, error) {
	if err := checkRate(rate); err != nil {
		return 0, err
	}
	if i := slices.IndexFunc(surprises, math.IsNaN); i >= 0 {
		return 0, fmt.Errorf("%w: surprise %d is NaN", ssm.ErrData, i)
	}
	sorted := slices.DeleteFunc(slices.Clone(surprises), func(v float64) bool { return math.IsInf(v, -1) })
	slices.Sort(sorted)
	n := len(sorted)
	// The factor undoes the rounding of a rate such as 1/49, times 49.
	above := min(n, int(float64(n+1)*rate*(1+0x1p-50)))
	if above < 1 {
		return 0, fmt.Errorf("%w: %d surprises are too few for a rate of %v, which needs %.0f", ssm.ErrData, n, rate, math.Ceil(1/rate-1))
	}
	if threshold := sorted[n-above]; !math.IsInf(threshold, 1) {
		return threshold, nil
	}
	return 0, fmt.Errorf("%w: more than %v of the normal readings are impossible under the model", ssm.ErrData, rate)
}

func checkRate(rate float64) error {
	if !(rate > 0 && rate < 1) {
		return fmt.Errorf("%w: the rate of false alarms is %v, want it between 0 and 1", ssm.ErrSettings, rate)
	}
	return nil
}
