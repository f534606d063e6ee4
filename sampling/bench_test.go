package sampling_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling"
)

// Each benchmark reports the time for one element of a batch.
func BenchmarkBatches(b *testing.B) {
	for _, n := range []int{16, 4096} {
		src, dst, weights, indices := sampling.NewStream(0), make([]float64, n), make([]float64, n), make([]int, n)
		src.Uniform(weights)
		run := func(name string, call func()) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					call()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/element")
			})
		}
		for _, name := range slices.Sorted(maps.Keys(families)) {
			f, x := families[name], make([]float64, n)
			d := f.ours(slices.Repeat(f.params[1][:1], n), slices.Repeat(f.params[1][1:], n))
			d.Rand(x, src)
			run(name+"/Rand", func() { d.Rand(dst, src) })
			run(name+"/LogProb", func() { d.LogProb(dst, x) })
			run(name+"/LogProb of one", func() { d.LogProb(dst, x[:1]) })
		}
		normal, points := must(sampling.NewMultiNormal(someMean, someCov)), mat.NewDense(n, 3, nil)
		run("MultiNormal/Rand", func() { normal.Rand(points, src) })
		run("MultiNormal/LogProb", func() { must(0, normal.LogProb(dst, points)) })
		for _, r := range resamplers {
			run(r.String(), func() { must(0, r.Resample(indices, weights, src)) })
		}
		run("Normalize", func() { must(sampling.Normalize(dst, weights)) })
		run("NormFloat64", func() {
			for i := range dst {
				dst[i] = src.NormFloat64()
			}
		})
	}
}
