package kernel

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"
)

// The known answers are those published with Philox4x32-10.
func TestPhiloxKnownAnswers(t *testing.T) {
	for _, c := range []struct {
		key     [2]uint64
		counter uint64
		want    [4]uint32
	}{
		{[2]uint64{}, 0, [4]uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
		{[2]uint64{math.MaxUint64, math.MaxUint64}, math.MaxUint64, [4]uint32{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
		{[2]uint64{0x299f31d0a4093822, 0x0370734413198a2e}, 0x85a308d3243f6a88, [4]uint32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
	} {
		u := make([]float32, 4)
		Uniform(u, c.key, c.counter)
		for i, word := range c.want {
			if got := uint32(u[i] * (1 << 23)); got != word>>9 {
				t.Errorf("key %x: word %d starts with %x, want %x", c.key, i, got, word>>9)
			}
		}
	}
}

func TestNoiseIsOneStream(t *testing.T) { property(t, checkStream[float32], checkStream[float64]) }

// checkStream compares one draw of any length with the portable path's, made a count at a time.
func checkStream[T Float](t *rapid.T) {
	key := [2]uint64{rapid.Uint64().Draw(t, "key"), rapid.Uint64().Draw(t, "stream")}
	counter := rapid.SampledFrom([]uint64{0, 1<<32 - 5, math.MaxUint64 - 5, 0x123456789abcdef}).Draw(t, "counter")
	n, normal := size(t, "n", 300), rapid.Bool().Draw(t, "normal")
	draw := choose(normal, Normal[T], Uniform[T])
	got := drawMatrix[T](t, 1, n, dense, true)
	next := draw(got.slice(), key, counter)

	defer UsePortable(true)()
	want := make([]T, n)
	for block := range slices.Chunk(want, blockBytes/int(precisionOf[T]())) {
		counter = draw(block, key, counter)
	}
	if next != counter {
		t.Fatalf("next counter is %d, want %d", next, counter)
	}
	got.check(t, func(_, j int) (float64, float64) { return float64(want[j]), choose(normal, 16*epsilon[T](), 0) })
}

func TestNoiseDistribution(t *testing.T) {
	everywhere(t, testDistribution[float32], testDistribution[float64])
}

func testDistribution[T Float](t *testing.T) {
	const n, bins = 1 << 18, 256
	sample := func(draw func([]T, [2]uint64, uint64) uint64, key [2]uint64) []float64 {
		raw, x := make([]T, n), make([]float64, n)
		draw(raw, key, 0)
		for i, v := range raw {
			x[i] = float64(v)
		}
		return x
	}
	within := func(name string, got, want, deviation float64) {
		if math.Abs(got-want) > 4.5*deviation {
			t.Errorf("%s is %v, want %v ± %.2g", name, got, want, deviation)
		}
	}
	z, u := sample(Normal[T], [2]uint64{1, 0}), sample(Uniform[T], [2]uint64{2, 0})
	within("mean", stat.Mean(z, nil), 0, math.Sqrt(1.0/n))
	within("variance", stat.Variance(z, nil), 1, math.Sqrt(2.0/n))
	within("skewness", stat.Skew(z, nil), 0, math.Sqrt(6.0/n))
	within("kurtosis", stat.ExKurtosis(z, nil), 0, math.Sqrt(24.0/n))
	for lag := 1; lag <= 17; lag++ {
		within("autocorrelation", stat.Correlation(z[lag:], z[:n-lag], nil), 0, math.Sqrt(1.0/n))
	}
	for _, key := range [][2]uint64{{0, 0}, {1, 1}} {
		within("correlation with a nearby key", stat.Correlation(z, sample(Normal[T], key), nil), 0, math.Sqrt(1.0/n))
	}

	// Neighbours fill a 16 × 16 grid of equally likely cells evenly.
	for i, v := range z {
		z[i] = distuv.UnitNormal.CDF(v)
	}
	for _, x := range [][]float64{z, u} {
		counts := make([]float64, bins)
		for i := 0; i < n; i += 2 {
			counts[int(16*x[i])*16+int(16*x[i+1])]++
		}
		within("chi-square", stat.ChiSquare(counts, slices.Repeat([]float64{n / 2 / bins}, bins)), bins-1, math.Sqrt(2*(bins-1)))
	}
}

func TestNormalTailFrequencies(t *testing.T) {
	if testing.Short() || !hasNative {
		t.Skip("draws hundreds of millions of numbers")
	}
	t.Run("float32", testTailFrequencies[float32])
	t.Run("float64", testTailFrequencies[float64])
}

func testTailFrequencies[T Float](t *testing.T) {
	const chunk, chunks = 1 << 12, 1 << 15
	x, counter := make([]T, chunk), uint64(0)
	beyond := map[T]float64{4: 0, 4.5: 0, 5: 0}
	for range chunks {
		counter = Normal(x, [2]uint64{3, 4}, counter)
		Apply(Abs, nil, x, x)
		if MaxOf(x) <= 4 {
			continue
		}
		for _, v := range slices.DeleteFunc(x, func(v T) bool { return v <= 4 }) {
			for level := range beyond {
				beyond[level] += choose(v > level, 1.0, 0)
			}
		}
	}
	for level, count := range beyond {
		want := chunk * chunks * math.Erfc(float64(level)/math.Sqrt2)
		if math.Abs(count-want) > 4*math.Sqrt(want) {
			t.Errorf("%v numbers are beyond %v, want about %.0f", count, level, want)
		}
	}
}

// counterFor runs Philox backwards, to find the place in a stream that has the given bits.
func counterFor(x [4]uint32) (key [2]uint64, counter uint64) {
	inverse := func(m uint32) uint32 {
		y := m
		for range 4 {
			y *= 2 - m*y
		}
		return y
	}
	const m0, m1 = 0xd2511f53, 0xcd9e8d57
	for round := uint32(10); round > 0; round-- {
		x0, x2 := x[3]*inverse(m0), x[1]*inverse(m1)
		k0, k1 := (round-1)*0x9e3779b9, (round-1)*0xbb67ae85
		x = [4]uint32{x0, x[0] ^ k0 ^ uint32(uint64(x2)*m1>>32), x2, x[2] ^ k1 ^ uint32(uint64(x0)*m0>>32)}
	}
	return [2]uint64{0, uint64(x[3])<<32 | uint64(x[2])}, uint64(x[1])<<32 | uint64(x[0])
}

func TestNoiseExtremes(t *testing.T) { everywhere(t, testExtremes[float32], testExtremes[float64]) }

// testExtremes visits the rarest bits: the k-th largest radius must be the right quantile of the Rayleigh distribution.
func testExtremes[T Float](t *testing.T) {
	x := make([]T, blockBytes/int(precisionOf[T]()))
	single := precisionOf[T]() == Single
	for k := range uint32(256) {
		key, counter := counterFor([4]uint32{0, choose(single, k<<1, k), 0, 0})
		Normal(x, key, counter)
		want := math.Sqrt(-2 * math.Log(math.Ldexp(float64(k)+0.5, choose(single, -39, -64))))
		if got := math.Hypot(float64(x[0]), float64(x[1])); math.Abs(got-want) > 4*epsilon[T]()*want {
			t.Fatalf("radius %d is %v, want %v", k, got, want)
		}
	}
	for _, word := range []uint32{0, math.MaxUint32} {
		key, counter := counterFor([4]uint32{word, word, word, word})
		Uniform(x, key, counter)
		if want := choose(word == 0, epsilon[T]()/2, 1-epsilon[T]()/2); float64(x[0]) != want {
			t.Errorf("uniform from words %x is %v, want %v", word, x[0], want)
		}
		if Normal(x, key, counter); !(math.Abs(float64(Sum(x))) < 20) {
			t.Errorf("normals from words %x are %v", word, x)
		}
	}
}
