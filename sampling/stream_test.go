package sampling_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/latent/latent/sampling"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("the error is %v, want %v", err, kind)
	}
}

// follows is the Kolmogorov-Smirnov test at a level of about 1e-5. For whole numbers,
// step is 1, and otherwise 0.
func follows(t *testing.T, name string, draws []float64, cdf func(float64) float64, step float64) {
	t.Helper()
	draws = slices.Sorted(slices.Values(draws))
	n, gap := float64(len(draws)), 0.0
	for from := 0; from < len(draws); {
		x, to := draws[from], from+1
		for to < len(draws) && draws[to] == x {
			to++
		}
		gap = max(gap, float64(to)/n-cdf(x), cdf(x-step)-float64(from)/n)
		from = to
	}
	if !(gap*math.Sqrt(n) < 2.5) {
		t.Errorf("%s: the distribution function is off by %.4f in %d draws", name, gap, len(draws))
	}
}

const drawCount = 40_000

func repeat(f func(i int) float64) []float64 {
	draws := make([]float64, drawCount)
	for i := range draws {
		draws[i] = f(i)
	}
	return draws
}

func TestStreamDistributions(t *testing.T) {
	src := sampling.NewStream(0)
	batch := func(fill func([]float64)) []float64 {
		draws := make([]float64, drawCount)
		for part := range slices.Chunk(draws, 37) {
			fill(part)
		}
		return draws
	}
	narrow := func(fill func([]float32)) []float64 {
		draws := make([]float32, drawCount)
		fill(draws)
		return repeat(func(i int) float64 { return float64(draws[i]) })
	}
	normal, uniform := distuv.UnitNormal.CDF, distuv.UnitUniform.CDF
	follows(t, "Normal", batch(src.Normal), normal, 0)
	follows(t, "Normal32", narrow(src.Normal32), normal, 0)
	follows(t, "NormFloat64", repeat(func(int) float64 { return src.NormFloat64() }), normal, 0)
	follows(t, "Uniform", batch(src.Uniform), uniform, 0)
	follows(t, "Uniform32", narrow(src.Uniform32), uniform, 0)
	follows(t, "Float64", repeat(func(int) float64 { return src.Float64() }), uniform, 0)
	follows(t, "IntN", repeat(func(int) float64 { return float64(src.IntN(7)) }), func(x float64) float64 { return (x + 1) / 7 }, 1)
}

func TestRelatedStreamsAreIndependent(t *testing.T) {
	first := func(s sampling.Stream) float64 {
		var u [1]float64
		s.Uniform(u[:])
		return u[0]
	}
	parent, root := sampling.NewStream(3), sampling.NewStream(4)
	families := map[string][]float64{
		"seeds":         repeat(func(i int) float64 { return sampling.NewStream(uint64(i)).Float64() }),
		"batched seeds": repeat(func(i int) float64 { return first(*sampling.NewStream(uint64(i))) }),
		"forks":         repeat(func(i int) float64 { return first(root.Fork(uint64(i))) }),
		"forks of forks": repeat(func(i int) float64 {
			child := root.Fork(uint64(i / 200))
			return first(child.Fork(uint64(i % 200)))
		}),
		"splits":       repeat(func(int) float64 { return first(*root.Split()) }),
		"moving forks": repeat(func(int) float64 { parent.Uint64(); return first(parent.Fork(0)) }),
	}
	for name, draws := range families {
		follows(t, name, draws, distuv.UnitUniform.CDF, 0)
		for other, more := range families {
			if other == name {
				more = append(slices.Clone(draws[1:]), draws[0])
			}
			if r := stat.Correlation(draws, more, nil); math.Abs(r) > 4.5/math.Sqrt(drawCount) {
				t.Errorf("%s and %s have a correlation of %v", name, other, r)
			}
		}
	}
}

func TestForkLeavesItsParent(t *testing.T) {
	src := sampling.NewStream(1)
	before := *src
	child := src.Fork(0)
	if *src != before || src.Fork(0) != child || *src.Split() == child || *src == before {
		t.Error("a fork must be repeatable, and a split must be new")
	}
}

func TestSavedStreamContinues(t *testing.T) {
	src := sampling.NewStream(9)
	src.Normal(make([]float64, 5))
	state := must(src.MarshalBinary())
	var restored sampling.Stream
	if err := restored.UnmarshalBinary(state); err != nil || restored.Uint64() != src.Uint64() {
		t.Errorf("the restored stream differs; the error is %v", err)
	}
	wantError(t, restored.UnmarshalBinary(state[1:]), sampling.ErrArgument)
	wantError(t, restored.UnmarshalBinary(append(state, 0)), sampling.ErrArgument)
}
