package mcmc

import (
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/latent/latent/sampling"
)

// Spans keep running inner products; here the criterion is computed from all momenta.
func TestSpansFollowTheUTurnCriterion(t *testing.T) {
	const dim = 3
	onward := func(momenta [][]float64) bool {
		sum := make([]float64, dim)
		for _, p := range momenta {
			floats.Add(sum, p)
		}
		return floats.Dot(sum, momenta[0]) > 0 && floats.Dot(sum, momenta[len(momenta)-1]) > 0
	}
	var build func(t *rapid.T, momenta [][]float64) (span, bool)
	build = func(t *rapid.T, momenta [][]float64) (span, bool) {
		half := len(momenta) / 2
		if half == 0 {
			s := newSpan(dim)
			copy(s.first.momentum, momenta[0])
			s.begin(floats.Dot(momenta[0], momenta[0]))
			return s, true
		}
		s, firstOK := build(t, momenta[:half])
		next, nextOK := build(t, momenta[half:])
		if !firstOK || !nextOK {
			return s, false
		}
		got, want := s.join(&next), onward(momenta) && onward(momenta[:half+1]) && onward(momenta[half-1:])
		if got != want {
			t.Fatalf("%v: got %v, want %v", momenta, got, want)
		}
		return s, got
	}
	rapid.Check(t, func(t *rapid.T) {
		src := sampling.NewStream(rapid.Uint64().Draw(t, "seed"))
		momenta := make([][]float64, 64)
		for i := range momenta {
			momenta[i] = make([]float64, dim)
			if src.Normal(momenta[i]); i > 0 {
				floats.AddScaled(momenta[i], 0.8, momenta[i-1])
			}
		}
		build(t, momenta)
	})
}
