package kernel

import (
	"fmt"
	"slices"
	"testing"
	"unsafe"
)

// filled returns n positive numbers that start on a cache line.
func filled[T Float](n int) []T {
	x := make([]T, n+16)
	x = x[-uintptr(unsafe.Pointer(&x[0]))%64/unsafe.Sizeof(x[0]):][:n]
	Uniform(x, [2]uint64{uint64(n)}, 0)
	return x
}

func matrixOf[T Float](rows, cols int) Operand { return operandOf(filled[T](rows*cols), cols) }

func inBoth(b *testing.B, single, double func(*testing.B)) {
	b.Helper()
	b.Run("float32", single)
	b.Run("float64", double)
}

func perElement(b *testing.B, name string, n int, f func()) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			f()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/element")
	})
}

func BenchmarkProduct(b *testing.B) { inBoth(b, benchmarkProduct[float32], benchmarkProduct[float64]) }

func benchmarkProduct[T Float](b *testing.B) {
	for _, g := range []Product{
		{M: 16, N: 8, K: 8}, {M: 16, N: 8, K: 32}, {M: 16, N: 32, K: 8}, {M: 16, N: 32, K: 32}, {M: 16, N: 96, K: 32},
		{M: 16, N: 28, K: 32}, {M: 16, N: 3, K: 32}, {M: 1, N: 128, K: 128}, {M: 1600, N: 1, K: 32}, {M: 1600, N: 32, K: 32},
		{M: 1000, N: 2, K: 2}, {M: 1000, N: 4, K: 4}, {M: 64, N: 128, K: 128}, {M: 50, N: 512, K: 784}, {M: 50, N: 784, K: 512}, {M: 512, N: 512, K: 512},
		{M: 32, N: 32, K: 16, TransA: true}, {M: 32, N: 1, K: 1600, TransA: true}, {M: 32, N: 96, K: 6400, TransA: true},
		{M: 128, N: 128, K: 6400, TransA: true}, {M: 512, N: 784, K: 50, TransA: true}, {M: 784, N: 512, K: 50, TransA: true},
		{M: 512, N: 512, K: 512, TransA: true},
	} {
		b.Run(fmt.Sprintf("%dx%dx%d%s", g.M, g.N, g.K, choose(g.TransA, "T", "")), func(b *testing.B) {
			g.A = choose(g.TransA, matrixOf[T](g.K, g.M), matrixOf[T](g.M, g.K))
			g.B, g.C, g.Addend = matrixOf[T](g.K, g.N), matrixOf[T](g.M, g.N), operandOf(filled[T](g.N), 0)
			if g.TransA {
				g.Addend = g.C // as for the gradient of a weight
			}
			calls := g.Plan(precisionOf[T]())
			for b.Loop() {
				Run(calls, 0)
			}
			b.ReportMetric(2*float64(g.M*g.N*g.K)*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
		})
	}
}

func BenchmarkMap(b *testing.B) { inBoth(b, benchmarkMap[float32], benchmarkMap[float64]) }

func benchmarkMap[T Float](b *testing.B) {
	run := func(f Func, rows, cols, stride int) {
		inputs, outputs := f.Arity()
		var operands []Operand
		for range inputs + outputs {
			operands = append(operands, matrixOf[T](rows, stride))
		}
		calls := Map(f, precisionOf[T](), rows, cols, []float64{1, 2}, operands...)
		perElement(b, fmt.Sprintf("%v/%dx%dof%d", f, rows, cols, stride), rows*cols, func() { Run(calls, 0) })
	}
	for _, f := range []Func{Add, Exp, Log, Sin, Tanh, Sigmoid, Softplus, GRU, GRUGrad, NormalLogProb, NormalKL, NormalKLGrad, BernoulliLogProb} {
		run(f, 16, 32, 32)
	}
	for _, f := range []Func{Add, Softplus, NormalKL} {
		for _, shape := range [][3]int{{1, 8, 8}, {16, 8, 8}, {16, 8, 16}, {16, 3, 6}, {16, 1, 2}, {16, 16, 32}, {16, 28, 56}} {
			run(f, shape[0], shape[1], shape[2])
		}
	}
}

func BenchmarkCallOverhead(b *testing.B) {
	const n = 100
	x, y := matrixOf[float32](1, 8), matrixOf[float32](1, 8)
	calls := slices.Repeat(Map(Add, Single, 1, 8, nil, x, x, y), n)
	perElement(b, "float32", n, func() { Run(calls, 0) })
}

func BenchmarkRearrange(b *testing.B) {
	inBoth(b, benchmarkRearrange[float32], benchmarkRearrange[float64])
}

func benchmarkRearrange[T Float](b *testing.B) {
	p := precisionOf[T]()
	for _, shape := range [][2]int{{16, 8}, {32, 96}, {1600, 1}, {1600, 2}, {1600, 8}, {1600, 32}, {784, 512}} {
		rows, cols := shape[0], shape[1]
		src, dst := matrixOf[T](rows, cols), filled[T](rows*cols)
		run := func(name string, calls []Call) {
			perElement(b, fmt.Sprintf("%s/%dx%d", name, rows, cols), rows*cols, func() { Run(calls, 0) })
		}
		run("SumRows", SumRows(p, rows, cols, src, Operand{}, operandOf(dst, 0)))
		run("SumCols", SumCols(p, rows, cols, src, operandOf(dst, 1)))
		run("Spread", Spread(p, rows, cols, matrixOf[T](rows, 1), operandOf(dst, cols)))
		run("Transpose", Transpose(p, rows, cols, src, operandOf(dst, rows)))
	}
}

func BenchmarkImmediate(b *testing.B) {
	inBoth(b, benchmarkImmediate[float32], benchmarkImmediate[float64])
}

func benchmarkImmediate[T Float](b *testing.B) {
	for _, n := range []int{4, 100, 4096} {
		w, m, v, g := filled[T](n), filled[T](n), filled[T](n), filled[T](n)
		run := func(name string, f func()) { perElement(b, fmt.Sprint(name, "/", n), n, f) }
		run("Normal", func() { Normal(w, [2]uint64{1, 2}, 3) })
		run("Uniform", func() { Uniform(w, [2]uint64{1, 2}, 3) })
		run("Exp", func() { Apply(Exp, nil, g, w) })
		run("Sum", func() { Sum(g) })
		run("Dot", func() { Dot(g, m) })
		run("MaxOf", func() { MaxOf(g) })
		run("Gemm", func() { Gemm(n/2, 2, 2, g, 2, false, m, 2, w, 2, false) })
		run("Adam", func() { Adam(AdamStep{1, 0.9, 0.999, 1e-3, 1, 1e-8, 1}, w, m, v, g) })
	}
}
