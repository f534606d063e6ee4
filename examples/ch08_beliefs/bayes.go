package main

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/latent/latent/sampling"
)

// bayesGain estimates how much more accurate than the committee any predictor can be.
// The best one picks the answer that is more probable given the particles. That
// probability comes from weighting newly drawn beliefs by their likelihood.
func bayesGain(test []belief, draws int, src *sampling.Stream) float64 {
	// densities[i][k] is that of draw k at (i - middle) spacing.
	const middle, spacing = 200, 0.01
	beliefs, answers, densities := make([]belief, draws), make([]float64, draws), make([][]float64, 2*middle+1)
	for k := range beliefs {
		beliefs[k] = drawBelief(src)
		answers[k] = float64(beliefs[k].answer())
	}
	for i := range densities {
		for _, b := range beliefs {
			densities[i] = append(densities[i], b.density(float64(i-middle)*spacing))
		}
	}
	likelihoods := make([]float64, draws)
	evidence := func(b belief, sign float64) (above, below float64) {
		for j, z := range b.positions() {
			row := densities[min(max(middle+int(math.Round(sign*z/spacing)), 0), 2*middle)]
			if j == 0 {
				copy(likelihoods, row)
			} else {
				floats.Mul(likelihoods, row)
			}
		}
		above = floats.Dot(likelihoods, answers)
		return above, floats.Sum(likelihoods) - above
	}
	gain := 0.0
	for _, b := range test {
		// The prior is symmetric, so each draw serves again in a mirror.
		above, below := evidence(b, 1)
		mirroredBelow, mirroredAbove := evidence(b, -1)
		p := (above + mirroredAbove) / (above + below + mirroredAbove + mirroredBelow)
		if class(p > 0.5) != b.vote() {
			gain += math.Abs(2*p - 1)
		}
	}
	return gain / float64(len(test))
}
