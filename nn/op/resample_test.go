package op_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

func resampleRows(t graphtest.T, dt tensor.Dtype, logWeights, noise []float64, when sampling.Criterion) (ancestors, resampled []float64) {
	rows := len(noise)
	x := graphtest.Inputs(dt, graphtest.Array{Shape: []int{rows, len(logWeights) / rows}, Elements: logWeights}, graphtest.Array{Shape: []int{rows}, Elements: noise})
	a, r := op.Resample(x[0], x[1], sampling.Systematic, when)
	out := graphtest.Run(t, 2, a, r)
	return out[0], out[1]
}

func TestResampleRoundsExpectedCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		logWeights := rapid.SliceOfN(rapid.Float64Range(-1003, -997), 1, 12).Draw(t, "log weights")
		ancestors, _ := resampleRows(t, tensor.Float64, logWeights, []float64{rapid.Float64Range(0, 1).Draw(t, "noise")}, sampling.Always)
		for i, w := range logWeights {
			want := float64(len(logWeights)) * math.Exp(w-floats.LogSumExp(logWeights))
			if got := floats.Count(func(a float64) bool { return int(a) == i }, ancestors); math.Abs(float64(got)-want) > 1+1e-9 {
				t.Fatalf("particle %d has %d copies, want about %g", i, got, want)
			}
		}
	})
}

func TestResampleLeavesEvenAndInvalidPopulations(t *testing.T) {
	none := math.Inf(-1)
	logWeights := []float64{0, 0.1, 0, none, 5, none, none, none, none, 0, math.NaN(), 9}
	for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		ancestors, resampled := resampleRows(t, dt, logWeights, []float64{0.1, 0.2, 0.3, 0.4}, sampling.ESSBelow(0.5))
		if !slices.Equal(ancestors, []float64{0, 1, 2, 1, 1, 1, 0, 1, 2, 0, 1, 2}) || !slices.Equal(resampled, []float64{0, 1, 0, 0}) {
			t.Errorf("%v: ancestors %v, resampled %v", dt, ancestors, resampled)
		}
	}
}
