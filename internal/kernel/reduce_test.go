package kernel

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// fold returns the maximum or the sum of n terms, and the error to allow.
func fold[T Float](isMax bool, n int, term func(int) float64) (total, tolerance float64) {
	total = choose(isMax, math.Inf(-1), 0)
	for i := range n {
		total = choose(isMax, max(total, term(i)), total+term(i))
		tolerance += math.Abs(term(i))
	}
	return total, choose(isMax, 0, float64(n)*epsilon[T]()*tolerance)
}

// drawSource draws a matrix that may be all negative, and may hold a NaN or an infinity.
func drawSource[T Float](t *rapid.T, rows, cols int) *matrix[T] {
	m := drawMatrix[T](t, rows, cols, drawLayout(t, repeated), true)
	if rapid.Bool().Draw(t, "negative") {
		m.each(func(i, j int) { m.set(i, j, -math.Abs(m.at(i, j))) })
	}
	if rows*cols > 0 {
		v := rapid.SampledFrom([]float64{-1, -1, math.NaN(), math.Inf(1), math.Inf(-1)}).Draw(t, "special")
		m.set(rapid.IntRange(0, rows-1).Draw(t, "i"), rapid.IntRange(0, cols-1).Draw(t, "j"), v)
	}
	return m
}

func TestReduceRows(t *testing.T) { property(t, checkReduceRows[float32], checkReduceRows[float64]) }

func checkReduceRows[T Float](t *rapid.T) {
	p := precisionOf[T]()
	rows := size(t, "rows", 60) * rapid.SampledFrom([]int{1, 1, 17}).Draw(t, "scale")
	for _, cols := range []int{1, size(t, "cols", 2*stripWidth)} {
		src, dst := drawSource[T](t, rows, cols), drawMatrix[T](t, 1, cols, dense, true)
		Run(MaxRows(p, rows, cols, src.Operand, dst.Operand), testIndex)
		dst.check(t, func(_, j int) (float64, float64) {
			return fold[T](true, rows, func(i int) float64 { return src.at(i, j) })
		})

		dst = drawMatrix[T](t, 1, cols, dense, true)
		addend, before := Operand{}, make([]float64, cols)
		if kind := rapid.SampledFrom([]string{"none", "dst", "other"}).Draw(t, "addend"); kind != "none" {
			m := choose(kind == "dst", dst, drawMatrix[T](t, 1, cols, dense, true))
			addend, before = m.Operand, m.values()[0]
		}
		Run(SumRows(p, rows, cols, src.Operand, addend, dst.Operand), testIndex)
		dst.check(t, func(_, j int) (float64, float64) {
			return fold[T](false, rows+1, func(i int) float64 { return choose(i == rows, before[j], src.at(i, j)) })
		})
	}
}

func TestReduceCols(t *testing.T) { property(t, checkReduceCols[float32], checkReduceCols[float64]) }

func checkReduceCols[T Float](t *rapid.T) {
	rows := rapid.IntRange(0, 13).Draw(t, "rows")
	cols := size(t, "cols", 100) + rapid.SampledFrom([]int{0, 0, 0, longRow}).Draw(t, "more")
	src := drawSource[T](t, rows, cols)
	for _, isMax := range []bool{false, true} {
		dst := drawMatrix[T](t, rows, 1, drawLayout(t, padded), true)
		Run(choose(isMax, MaxCols, SumCols)(precisionOf[T](), rows, cols, src.Operand, dst.Operand), testIndex)
		dst.check(t, func(i, _ int) (float64, float64) {
			return fold[T](isMax, cols, func(j int) float64 { return src.at(i, j) })
		})
	}
}

func TestLongSumsStayAccurate(t *testing.T) {
	everywhere(t, testLongSums[float32], testLongSums[float64])
}

// testLongSums adds equal terms, whose rounding errors do not cancel. A plain loop is off by 1% in float32.
func testLongSums[T Float](t *testing.T) {
	const n = 3 << 19
	x, p := slices.Repeat([]T{0.1}, n), precisionOf[T]()
	check := func(name string, got T, want float64) {
		if !near(got, want, 400*epsilon[T]()*want) {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
	term := float64(x[0])
	check("Sum", Sum(x), n*term)
	check("Dot", Dot(x, x), n*term*term)
	sums := make([]T, 32)
	for _, width := range []int{1, 3, 32} {
		Run(SumRows(p, n/width, width, operandOf(x, width), Operand{}, operandOf(sums, 0)), 0)
		check("SumRows", sums[width-1], float64(n/width)*term)
		Run(SumCols(p, width, n/width, operandOf(x, n/width), operandOf(sums, 1)), 0)
		check("SumCols", sums[width-1], float64(n/width)*term)
	}
}
