package study

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/latent/latent/sampling"
)

func TestPeakOfUniformScores(t *testing.T) {
	peak := NewPeak(floats.Span(make([]float64, 1000), 0, 1), 5, sampling.NewStream(0))
	for _, p := range []float64{0.05, 0.5, 0.95} {
		if got, want := peak.Quantile(p), 1-math.Pow(1-p, 1.0/5); math.Abs(got-want) > 0.03 {
			t.Errorf("quantile %v of the least of five is %v, want %v", p, got, want)
		}
	}
}

func TestTrialsCoverEveryPair(t *testing.T) {
	counts := map[[2]Choice]int{}
	for _, trial := range Trials(2, sampling.NewStream(0)) {
		counts[[2]Choice{trial.Equivariant, trial.Final}]++
	}
	for pair, n := range counts {
		if n != 2 || len(counts) != 36 {
			t.Errorf("%v comes %d times, among %d pairs", pair, n, len(counts))
		}
	}
}
