package factor

// Unrolled holds straight-line versions of whole steps for one small number of
// states. They take Gaussians with no further columns, and a dst of that shape.
//
// They test for nothing on the way, and remove no round-off as [Work.Exact]
// does. False means that the result is not finite, which a variance of zero may
// cause; the general operation then has the answer.
type Unrolled struct {
	// Predict is [Work.Project] and [Work.Collect].
	Predict func(dst, src *Gaussian, slopes, noise *Array, shift []float64) bool
	// Condition is [Work.Assimilate] for one sensor with noise. Dst may be src.
	Condition func(dst, src *Gaussian, sensor []float64, y, noise float64) (miss, variance float64, ok bool)

	covariance func(dst []float64, src *Array)
	points     func(dst []float64, r *SigmaRule, src *Gaussian)

	// UnscentedPredict is [Work.Transform] and [Work.Collect], for a definite rule.
	UnscentedPredict func(dst *Gaussian, r *SigmaRule, values []float64, noise *Array) bool
	// UnscentedUpdates is indexed by the size of the observation.
	UnscentedUpdates []UnscentedUpdate
}

// UnscentedUpdate conditions src on a whole observation, given the values at the
// sigma points of a definite rule. It leaves errors and variances as
// [Work.Assimilate] does.
type UnscentedUpdate func(dst, src *Gaussian, r *SigmaRule, values []float64, noise *Array, observation, variances []float64) bool

// Unrolled returns the versions for the shape of a, or nil if there are none.
func (a *Array) Unrolled() *Unrolled {
	if a.Rows >= len(unrolled) || a.Stride != Pad(a.Rows) {
		return nil
	}
	return unrolled[a.Rows]
}
