package kernel

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

// slice returns the first row.
func (m *matrix[T]) slice() []T { return m.memory[m.first : m.first+m.cols] }

func TestVectorFunctions(t *testing.T) { property(t, checkVectors[float32], checkVectors[float64]) }

func checkVectors[T Float](t *rapid.T) {
	n := size(t, "n", 100) + rapid.SampledFrom([]int{0, 0, 0, 2 * longRow}).Draw(t, "more")
	x, y := drawSource[T](t, 1, n), drawMatrix[T](t, 1, n, dense, true)
	check := func(name string, got T, isMax bool, term func(int) float64) {
		if want, tolerance := fold[T](isMax, n, term); !near(got, want, tolerance) {
			t.Fatalf("%s = %v, want %v", name, got, want)
		}
	}
	check("Sum", Sum(x.slice()), false, func(j int) float64 { return x.at(0, j) })
	check("MaxOf", MaxOf(x.slice()), true, func(j int) float64 { return x.at(0, j) })
	check("Dot", Dot(x.slice(), y.slice()), false, func(j int) float64 { return x.at(0, j) * y.at(0, j) })

	sums := make([]T, min(n, 1+size(t, "sums", 40)))
	cols := n / max(len(sums), 1)
	SumEach(sums, x.slice()[:len(sums)*cols])
	for i, sum := range sums {
		if want, tolerance := fold[T](false, cols, func(j int) float64 { return x.at(0, i*cols+j) }); !near(sum, want, tolerance) {
			t.Fatalf("SumEach gives %v for row %d, want %v", sum, i, want)
		}
	}

	before := y.values()
	if rapid.Bool().Draw(t, "subtract") {
		SubtractScaled(y.slice(), 0.25, x.slice())
	} else {
		AddScaled(y.slice(), -0.25, x.slice())
	}
	y.check(t, func(_, j int) (float64, float64) { return before[0][j] - 0.25*x.at(0, j), 4 * epsilon[T]() })
}

func TestConvert(t *testing.T) {
	property(t, func(t *rapid.T) { checkConvert(t, Narrow) }, func(t *rapid.T) { checkConvert(t, Widen) })
}

func checkConvert[To, From Float](t *rapid.T, f func([]To, []From)) {
	n := size(t, "n", 100)
	src, dst := drawSource[From](t, 1, n), drawMatrix[To](t, 1, n, dense, true)
	f(dst.slice(), src.slice())
	dst.check(t, func(_, j int) (float64, float64) { return float64(To(src.at(0, j))), 0 })
}

func TestAdam(t *testing.T) { property(t, checkAdam[float32], checkAdam[float64]) }

func checkAdam[T Float](t *rapid.T) {
	n := size(t, "n", 100)
	draw := func(signed bool) *matrix[T] { return drawMatrix[T](t, 1, n, dense, signed) }
	w, m, v, g := draw(true), draw(true), draw(false), draw(true)
	w0, m0, v0 := w.values()[0], m.values()[0], v.values()[0]
	Adam(AdamStep{GradScale: 0.5, Beta1: 0.9, Beta2: 0.99, Rate: 0.1, Correction2: 3, Epsilon: 0.01, Decay: 0.95},
		w.slice(), m.slice(), v.slice(), g.slice())
	tolerance := 16 * epsilon[T]()
	m.check(t, func(_, j int) (float64, float64) { return 0.9*m0[j] + 0.1*0.5*g.at(0, j), tolerance })
	v.check(t, func(_, j int) (float64, float64) { return 0.99*v0[j] + 0.01*math.Pow(0.5*g.at(0, j), 2), tolerance })
	w.check(t, func(_, j int) (float64, float64) {
		return 0.95*w0[j] - 0.1*m.at(0, j)/(math.Sqrt(3*v.at(0, j))+0.01), tolerance
	})
}

func TestNothingAllocates(t *testing.T) {
	everywhere(t, testNothingAllocates[float32], testNothingAllocates[float64])
}

func testNothingAllocates[T Float](t *testing.T) {
	const n = 160
	p := precisionOf[T]()
	x, y, wide, narrow := make([]T, n*n), make([]T, n*n), make([]float64, n), make([]float32, n)
	a, b := operandOf(x, n), operandOf(y, n)
	run := func(calls []Call) func() { return func() { Run(calls, 0) } }
	for name, f := range map[string]func(){
		"Apply":     func() { Apply(Affine, []float64{1, 2}, x, y) },
		"on stack":  func() { var v [5]T; Apply(Sin, nil, v[:], v[:]); Normal(v[:], [2]uint64{}, 0); Sum(v[:]) },
		"Gemm":      func() { Gemm(3, 5, 7, x, n, false, x, n, y, n, true); Gemm(20, n, n, x, n, true, x, n, y, n, false) },
		"folds":     func() { _ = Sum(x) + Dot(x, y) + MaxOf(x) },
		"AddScaled": func() { AddScaled(y, 2, x) },
		"convert":   func() { Narrow(narrow, wide); Widen(wide, narrow) },
		"Adam":      func() { Adam(AdamStep{Epsilon: 1}, y[:n], y[n:2*n], y[2*n:3*n], x[:n]) },
		"noise":     func() { Normal(y[:37], [2]uint64{}, Uniform(y[:37], [2]uint64{}, 0)) },
		"Map":       run(Map(Cos, p, n, n, nil, a, b)),
		"Product":   run(Product{M: 20, N: n, K: n, A: a, B: a, C: b}.Plan(p)),
		"Transpose": run(Transpose(p, n, n, a, b)),
		"SumRows":   run(SumRows(p, n, n, a, b, b)),
		"SumCols":   run(SumCols(p, 1, n*n, a, b)),
	} {
		if count := testing.AllocsPerRun(3, f); count != 0 {
			t.Errorf("%s allocates %v times", name, count)
		}
	}
}

func TestMisfitsPanic(t *testing.T) {
	x := make([]float64, 6)
	for name, f := range map[string]func(){
		"operands": func() { Apply(Add, nil, x, x) },
		"params":   func() { Map(Affine, Double, 1, 6, x[:1], operandOf(x, 6), operandOf(x, 6)) },
		"Apply":    func() { Apply(Exp, nil, x, x[:5]) },
		"Dot":      func() { Dot(x, x[:5]) },
		"Narrow":   func() { Narrow(make([]float32, 5), x) },
		"Gemm":     func() { Gemm(2, 2, 3, x, 3, true, x, 2, x, 2, false) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			f()
		})
	}
}
