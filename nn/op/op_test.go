package op_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat/distuv"
	"gorgonia.org/tensor"

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/nn/vm"
	"github.com/latent/latent/ssm"
)

type (
	node  = *op.Node
	array = graphtest.Array
)

// trials runs f on several seeded random sources.
func trials(t *testing.T, name string, f func(t *testing.T, r *rand.Rand)) {
	t.Helper()
	n := 6
	if testing.Short() {
		n = 2
	}
	t.Run(name, func(t *testing.T) {
		for seed := range uint64(n) {
			f(t, rand.New(rand.NewPCG(seed, 7)))
		}
	})
}

// randomShape has small leading axes and a last one on either side of a vector's width.
func randomShape(r *rand.Rand, axes int) []int {
	shape := make([]int, axes)
	for i := range shape {
		shape[i] = 1 + r.IntN(3)
	}
	if axes > 0 {
		shape[axes-1] = 1 + r.IntN(11)
	}
	return shape
}

// shrunk returns a random shape that broadcasts to shape.
func shrunk(r *rand.Rand, shape []int) []int {
	shape = slices.Clone(shape[r.IntN(len(shape)+1)*r.IntN(2):])
	for i := range shape {
		if r.IntN(3) == 0 {
			shape[i] = 1
		}
	}
	return shape
}

func signed(r *rand.Rand, shape ...int) array { return graphtest.Uniform(r, -1.5, 1.5, shape...) }

func values(t *testing.T, f func(op.Nodes) node, arrays ...array) []float64 {
	t.Helper()
	return graphtest.Eval(t, f(graphtest.Inputs(tensor.Float64, arrays...)))
}

// positions returns the index along each axis of every element of shape.
func positions(shape []int) [][]int {
	all := [][]int{nil}
	for _, n := range shape {
		var longer [][]int
		for _, p := range all {
			for i := range n {
				longer = append(longer, append(slices.Clone(p), i))
			}
		}
		all = longer
	}
	return all
}

// offset returns where the element at position p of a broadcast result lies in an array of the given shape.
func offset(shape, p []int) (i int) {
	for axis, n := range shape {
		i = i*n + p[len(p)-len(shape)+axis]%n
	}
	return i
}

func one(f func(node) node) func(op.Nodes) node { return func(x op.Nodes) node { return f(x[0]) } }

func two(f func(a, b node) node) func(op.Nodes) node {
	return func(x op.Nodes) node { return f(x[0], x[1]) }
}

func TestUnary(t *testing.T) {
	softplus := func(x float64) float64 { return math.Log1p(math.Exp(x)) }
	for name, c := range map[string]struct {
		f    func(node) node
		want func(float64) float64
		low  float64
	}{
		"Neg":      {op.Neg, func(x float64) float64 { return -x }, -2},
		"Square":   {op.Square, func(x float64) float64 { return x * x }, -2},
		"Affine":   {func(x node) node { return op.Affine(x, 3, -1) }, func(x float64) float64 { return 3*x - 1 }, -2},
		"Abs":      {op.Abs, math.Abs, -2},
		"Sqrt":     {op.Sqrt, math.Sqrt, 0.1},
		"Pow":      {func(x node) node { return op.Pow(x, 1.5) }, func(x float64) float64 { return x * math.Sqrt(x) }, 0.1},
		"Exp":      {op.Exp, math.Exp, -2},
		"Expm1":    {op.Expm1, math.Expm1, -2},
		"Log":      {op.Log, math.Log, 0.1},
		"Log1p":    {op.Log1p, math.Log1p, -0.5},
		"Sin":      {op.Sin, math.Sin, -2},
		"Cos":      {op.Cos, math.Cos, -2},
		"Tanh":     {op.Tanh, math.Tanh, -2},
		"Sigmoid":  {op.Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, -2},
		"Softsign": {op.Softsign, func(x float64) float64 { return x / (1 + math.Abs(x)) }, -2},
		"ReLU":     {op.ReLU, func(x float64) float64 { return max(x, 0) }, -2},
		"ELU":      {op.ELU, func(x float64) float64 { return max(x, 0) + math.Expm1(min(x, 0)) }, -2},
		"Softplus": {op.Softplus, softplus, -2},
		"Positive": {func(x node) node { return op.Positive(x, 0.5) }, func(x float64) float64 { return softplus(x) + 0.5 }, -2},
		"LogGamma": {op.LogGamma, func(x float64) float64 { return math.Log(math.Gamma(x)) }, 0.3},
		"Digamma":  {op.Digamma, mathext.Digamma, 0.3},
	} {
		trials(t, name, func(t *testing.T, r *rand.Rand) {
			x := graphtest.Uniform(r, c.low, 2, randomShape(r, r.IntN(4))...)
			var want []float64
			for _, v := range x.Elements {
				want = append(want, c.want(v))
			}
			graphtest.Close(t, "value", values(t, one(c.f), x), want, 1e-13)
			graphtest.Check(t, one(c.f), x)
			graphtest.StockGrad(t, one(c.f), x)
		})
	}
}

func TestBroadcasting(t *testing.T) {
	type floats = []float64
	indicator := map[bool]float64{true: 1}
	for name, c := range map[string]struct {
		inputs int
		f      func(op.Nodes) node
		want   func(floats) float64
	}{
		"Add":     {2, two(op.Add), func(x floats) float64 { return x[0] + x[1] }},
		"Sub":     {2, two(op.Sub), func(x floats) float64 { return x[0] - x[1] }},
		"Mul":     {2, two(op.Mul), func(x floats) float64 { return x[0] * x[1] }},
		"Div":     {2, two(op.Div), func(x floats) float64 { return x[0] / x[1] }},
		"Maximum": {2, two(op.Maximum), func(x floats) float64 { return max(x[0], x[1]) }},
		"Minimum": {2, two(op.Minimum), func(x floats) float64 { return min(x[0], x[1]) }},
		"MulAdd":  {3, func(x op.Nodes) node { return op.MulAdd(x[0], x[1], x[2]) }, func(x floats) float64 { return x[0]*x[1] + x[2] }},
		"Lerp":    {3, func(x op.Nodes) node { return op.Lerp(x[0], x[1], x[2]) }, func(x floats) float64 { return x[0]*(1-x[2]) + x[1]*x[2] }},
		"Mask": {2, func(x op.Nodes) node { return op.Mask(op.Greater(x[0], x[1]), op.Add(x[0], x[1])) },
			func(x floats) float64 { return indicator[x[0] > x[1]] * (x[0] + x[1]) }},
		"Select": {3, func(x op.Nodes) node { return op.Select(op.Greater(x[0], x[2]), op.Mul(x[0], x[1]), x[2]) },
			func(x floats) float64 { return indicator[x[0] > x[2]]*x[0]*x[1] + indicator[x[0] <= x[2]]*x[2] }},
		"NormalLogProb": {3, func(x op.Nodes) node { return op.NormalLogProb(x[0], x[1], x[2]) },
			func(x floats) float64 { return distuv.Normal{Mu: x[1], Sigma: x[2]}.LogProb(x[0]) }},
		"NormalKL": {4, func(x op.Nodes) node { return op.NormalKL(x[0], x[1], x[2], x[3]) },
			func(x floats) float64 {
				return distuv.KullbackLeibler{}.DistNormal(distuv.Normal{Mu: x[0], Sigma: x[1]}, distuv.Normal{Mu: x[2], Sigma: x[3]})
			}},
		"BernoulliLogProb": {2, two(op.BernoulliLogProb),
			func(x floats) float64 { return -x[0]*math.Log1p(math.Exp(-x[1])) - (1-x[0])*math.Log1p(math.Exp(x[1])) }},
	} {
		trials(t, name, func(t *testing.T, r *rand.Rand) {
			shape := randomShape(r, 1+r.IntN(4))
			x, full := make([]array, c.inputs), r.IntN(c.inputs)
			for i := range x {
				x[i] = graphtest.Uniform(r, 0.5, 2, map[bool][]int{true: shape, false: shrunk(r, shape)}[i == full]...)
			}
			var want floats
			for _, p := range positions(shape) {
				var args floats
				for _, a := range x {
					args = append(args, a.Elements[offset(a.Shape, p)])
				}
				want = append(want, c.want(args))
			}
			graphtest.Close(t, "value", values(t, c.f, x...), want, 1e-13)
			graphtest.Check(t, c.f, x...)
			graphtest.StockGrad(t, c.f, x...)
		})
	}
}

func TestReductions(t *testing.T) {
	sum := func(x []float64, f func(float64) float64) (s float64) {
		for _, v := range x {
			s += f(v)
		}
		return s
	}
	same := func(x float64) float64 { return x }
	for name, c := range map[string]struct {
		f    func(node, ...int) node
		want func([]float64) float64
	}{
		"Sum":       {op.Sum, func(x []float64) float64 { return sum(x, same) }},
		"Mean":      {op.Mean, func(x []float64) float64 { return sum(x, same) / float64(len(x)) }},
		"Max":       {op.Max, slices.Max[[]float64]},
		"Min":       {op.Min, slices.Min[[]float64]},
		"LogSumExp": {op.LogSumExp, func(x []float64) float64 { return math.Log(sum(x, math.Exp)) }},
	} {
		trials(t, name, func(t *testing.T, r *rand.Rand) {
			for rank := 1; rank <= 4; rank++ {
				x := signed(r, randomShape(r, rank)...)
				axes, kept := r.Perm(rank)[:1+r.IntN(rank)], slices.Clone(x.Shape)
				for _, a := range axes {
					kept[a] = 1
				}
				groups := make([][]float64, len(positions(kept)))
				for i, p := range positions(x.Shape) {
					groups[offset(kept, p)] = append(groups[offset(kept, p)], x.Elements[i])
				}
				var want []float64
				for _, g := range groups {
					want = append(want, c.want(g))
				}
				f := one(func(x node) node { return c.f(x, axes...) })
				graphtest.Close(t, "value", values(t, f, x), want, 1e-13)
				graphtest.Check(t, f, x)
			}
		})
	}
}

func TestRearranging(t *testing.T) {
	trials(t, "Transpose", func(t *testing.T, r *rand.Rand) {
		for rank := 2; rank <= 4; rank++ {
			x, axes := signed(r, randomShape(r, rank)...), r.Perm(rank)
			moved := func(s []int) (m []int) {
				for _, a := range axes {
					m = append(m, s[a])
				}
				return m
			}
			want := make([]float64, len(x.Elements))
			for i, p := range positions(x.Shape) {
				want[offset(moved(x.Shape), moved(p))] = x.Elements[i]
			}
			f := one(func(x node) node { return op.Transpose(x, axes...) })
			graphtest.Close(t, "value", values(t, f, x), want, 0)
			graphtest.Check(t, f, x)
		}
	})
	trials(t, "Slice, Concat and CumSum", func(t *testing.T, r *rand.Rand) {
		for axis := range 3 {
			x := signed(r, randomShape(r, 3)...)
			n := x.Shape[axis]
			by := r.IntN(n)
			var rolled, sums []float64
			for _, p := range positions(x.Shape) {
				i, total := p[axis], 0.0
				for p[axis] = 0; p[axis] <= i; p[axis]++ {
					total += x.Elements[offset(x.Shape, p)]
				}
				p[axis] = i + by
				rolled, sums = append(rolled, x.Elements[offset(x.Shape, p)]), append(sums, total)
			}
			roll := one(func(x node) node { return op.Concat(axis, op.Slice(x, axis, by, n), op.Split(x, axis, by, n-by)[0]) })
			graphtest.Close(t, "roll", values(t, roll, x), rolled, 0)
			graphtest.Check(t, roll, x)
			graphtest.StockGrad(t, roll, x)
			cumSum := one(func(x node) node { return op.CumSum(x, axis) })
			graphtest.Close(t, "CumSum", values(t, cumSum, x), sums, 1e-14)
			graphtest.Check(t, cumSum, x)
		}
	})
	trials(t, "Gather", func(t *testing.T, r *rand.Rand) {
		x := signed(r, randomShape(r, 3)...)
		batch, rows, width, picks := x.Shape[0], x.Shape[1], x.Shape[2], 1+r.IntN(5)
		var indices, want []float64
		for i := range batch * picks {
			row := r.IntN(rows)
			indices, want = append(indices, float64(row)), append(want, x.Elements[(i/picks*rows+row)*width:][:width]...)
		}
		f := one(func(x node) node { return op.Gather(x, op.Const(x, indices, batch, picks)) })
		graphtest.Close(t, "value", values(t, f, x), want, 0)
		graphtest.Check(t, f, x)
	})
	x := array{Shape: []int{3, 3}, Elements: []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}}
	for name, c := range map[string]struct {
		f    func(node) node
		want []float64
	}{
		"Tril":      {op.Tril, []float64{1, 0, 0, 4, 5, 0, 7, 8, 9}},
		"Diag":      {func(x node) node { return op.Diag(op.Diagonal(x)) }, []float64{1, 0, 0, 0, 5, 0, 0, 0, 9}},
		"FillLower": {func(x node) node { return op.FillLower(op.Slice(x, 0, 0, 1), op.Slice(x, 0, 2, 3)) }, []float64{1, 0, 0, 7, 2, 0, 8, 9, 3}},
		"Broadcast": {func(x node) node { return op.Broadcast(op.Unsqueeze(op.Diagonal(x), 1), 3, 2) }, []float64{1, 1, 5, 5, 9, 9}},
	} {
		graphtest.Close(t, name, values(t, one(c.f), x), c.want, 0)
		graphtest.Check(t, one(c.f), x)
	}
}

// matrix returns matrix i of a stack.
func matrix(a array, i int) *mat.Dense {
	rows, cols := a.Shape[len(a.Shape)-2], a.Shape[len(a.Shape)-1]
	return mat.NewDense(rows, cols, a.Elements[i*rows*cols%len(a.Elements):][:rows*cols])
}

func TestLinearAlgebra(t *testing.T) {
	perMatrix := func(t *testing.T, f func(op.Nodes) node, want func(dst *mat.Dense, i int), x ...array) {
		t.Helper()
		var all []float64
		for i := range x[0].Shape[0] {
			var m mat.Dense
			want(&m, i)
			all = append(all, m.RawMatrix().Data...)
		}
		graphtest.Close(t, "value", values(t, f, x...), all, 1e-12)
		graphtest.Check(t, f, x...)
		graphtest.StockGrad(t, f, x...)
	}
	trials(t, "products", func(t *testing.T, r *rand.Rand) {
		batch, m, k, n := 1+r.IntN(3), 1+r.IntN(7), 1+r.IntN(9), 1+r.IntN(9)
		a := signed(r, batch, m, k)
		for _, b := range []array{signed(r, k, n), signed(r, batch, k, n), signed(r, 1, k, n)} {
			perMatrix(t, two(op.BatchMatMul), func(dst *mat.Dense, i int) { dst.Mul(matrix(a, i), matrix(b, i)) }, a, b)
		}
		graphtest.Check(t, two(op.MatMul), signed(r, k), signed(r, k, n))
		graphtest.Check(t, func(x op.Nodes) node { return op.ReLU(op.Add(op.MatMul(x[0], x[1]), x[2])) }, a, signed(r, k, n), signed(r, n))
	})
	trials(t, "triangles", func(t *testing.T, r *rand.Rand) {
		batch, n := 1+r.IntN(3), 1+r.IntN(5)
		a, b := graphtest.Uniform(r, -0.3, 0.3, batch, n, n), signed(r, batch, n, 1+r.IntN(3))
		for i := range batch * n {
			a.Elements[i*n+i%n] += 2
		}
		lower := func(i int) *mat.TriDense { return mat.NewTriDense(n, mat.Lower, matrix(a, i).RawMatrix().Data) }
		solve := func(dst *mat.Dense, l mat.Matrix, i int) {
			if err := dst.Solve(mat.DenseCopyOf(l), matrix(b, i)); err != nil {
				t.Fatal(err)
			}
		}
		perMatrix(t, two(op.SolveLower), func(dst *mat.Dense, i int) { solve(dst, lower(i), i) }, a, b)
		perMatrix(t, two(op.SolveLowerT), func(dst *mat.Dense, i int) { solve(dst, lower(i).T(), i) }, a, b)
		wide := one(func(a node) node { return op.Concat(-1, a, op.Sin(a)) })
		gram := func(x op.Nodes) node { return op.GramFactor(wide(x)) }
		graphtest.Close(t, "GramFactor", values(t, gram, a),
			values(t, func(x op.Nodes) node { return op.Cholesky(op.BatchMatMul(wide(x), op.Transpose(wide(x)))) }, a), 1e-13)
		graphtest.Check(t, gram, a)
		perMatrix(t, one(op.Cholesky), func(dst *mat.Dense, i int) {
			var sym mat.Dense
			sym.Add(matrix(a, i), matrix(a, i).T())
			sym.Scale(0.5, &sym)
			var c mat.Cholesky
			c.Factorize(mat.NewSymDense(n, sym.RawMatrix().Data))
			dst.CloneFrom(c.RawU().T())
		}, a)
	})
}

// Matrices of this size are transposed, picked and reduced by other code than small ones.
func TestLargeTriangles(t *testing.T) {
	const batch, n = 3, 29
	r := rand.New(rand.NewPCG(1, 1))
	a, b := graphtest.Uniform(r, -0.05, 0.05, batch, n, n), signed(r, batch, n, n+2)
	for i := range batch * n {
		a.Elements[i*n+i%n] += 2
	}
	var transposes, lowers, solutions, identities []float64
	for i := range batch {
		lower := mat.DenseCopyOf(mat.NewTriDense(n, mat.Lower, matrix(a, i).RawMatrix().Data))
		var solution mat.Dense
		if err := solution.Solve(lower, matrix(b, i)); err != nil {
			t.Fatal(err)
		}
		transposes = append(transposes, mat.DenseCopyOf(matrix(b, i).T()).RawMatrix().Data...)
		lowers, solutions = append(lowers, lower.RawMatrix().Data...), append(solutions, solution.RawMatrix().Data...)
		identities = append(identities, mat.DenseCopyOf(mat.NewDiagDense(n, slices.Repeat([]float64{1}, n))).RawMatrix().Data...)
	}
	square := func(x node) node { return op.BatchMatMul(x, op.Transpose(x)) }
	graphtest.Close(t, "Transpose", values(t, one(func(x node) node { return op.Transpose(x) }), b), transposes, 0)
	graphtest.Close(t, "Tril", values(t, one(op.Tril), a), lowers, 0)
	graphtest.Close(t, "SolveLower", values(t, two(op.SolveLower), a, b), solutions, 1e-13)
	graphtest.Close(t, "GramFactor", values(t, one(func(x node) node { return op.GramFactor(op.Tril(x)) }), a), lowers, 1e-13)
	graphtest.Close(t, "CholeskyOfInverse", values(t, one(func(x node) node {
		return op.BatchMatMul(square(op.CholeskyOfInverse(square(x))), square(x))
	}), a), identities, 1e-13)
}

// The gradient of a wide layer on a small batch is computed transposed.
func TestWideLayerOnASmallBatch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	x, w, g := signed(r, 9, 50), signed(r, 50, 37), signed(r, 9, 37)
	var want mat.Dense
	want.Mul(matrix(g, 0), matrix(w, 0).T())
	graphtest.Close(t, "gradient", values(t, func(x op.Nodes) node {
		return op.Backprop(op.Nodes{op.MatMul(x[0], x[1])}, x[2:], x[:1])[0]
	}, x, w, g), want.RawMatrix().Data, 1e-13)
}

func TestGRU(t *testing.T) {
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	trials(t, "cell", func(t *testing.T, r *rand.Rand) {
		rows, n := 1+r.IntN(3), 1+r.IntN(10)
		x := []array{signed(r, rows, 3*n), signed(r, rows, 3*n), signed(r, rows, n)}
		var want []float64
		for k, h := range x[2].Elements {
			in, hid := x[0].Elements[k/n*3*n+k%n:], x[1].Elements[k/n*3*n+k%n:]
			reset, update := sigmoid(in[0]+hid[0]), sigmoid(in[n]+hid[n])
			want = append(want, (1-update)*math.Tanh(in[2*n]+reset*hid[2*n])+update*h)
		}
		f := func(x op.Nodes) node { return op.GRU(x[0], x[1], x[2]) }
		graphtest.Close(t, "value", values(t, f, x...), want, 1e-13)
		graphtest.Check(t, f, x...)
		graphtest.StockGrad(t, f, x...)
	})
}

func TestSoftmaxAtTheEdges(t *testing.T) {
	inf := math.Inf(1)
	x := graphtest.Inputs(tensor.Float32, array{Shape: []int{4, 2}, Elements: []float64{200, 0, 1e30, 1e30, -inf, -inf, -inf, 3}})[0]
	lse := op.LogSumExp(x, 1)
	got := graphtest.Run(t, 1, op.Softmax(x, 1), op.Backprop(op.Nodes{lse}, op.Nodes{op.Full(x, 1, 4)}, op.Nodes{x})[0], lse)
	weights := []float64{1, 0, 0.5, 0.5, 0, 0, 0, 1}
	graphtest.AllClose(t, "softmax and gradient", got, [][]float64{weights, weights}, 1e-6)
	if want := []float64{200, float64(float32(1e30)), -inf, 3}; !slices.Equal(got[2], want) {
		t.Errorf("LogSumExp is %v, want %v", got[2], want)
	}
	trials(t, "gradients", func(t *testing.T, r *rand.Rand) {
		axis := r.IntN(3)
		graphtest.Check(t, one(func(x node) node { return op.Add(op.Softmax(x, axis), op.LogSoftmax(x, axis)) }), signed(r, randomShape(r, 3)...))
	})
}

func TestTiesShareTheGradient(t *testing.T) {
	x := graphtest.Inputs(tensor.Float64, array{Shape: []int{3}, Elements: []float64{2, 1, 2}})[0]
	graphtest.Close(t, "Max", graphtest.Eval(t, op.Grad(op.Max(x), x)[0]), []float64{0.5, 0, 0.5}, 0)
	graphtest.Close(t, "Maximum", graphtest.Eval(t, op.Grad(op.Sum(op.Maximum(x, x)), x)[0]), []float64{1, 1, 1}, 0)
}

func TestStopGradient(t *testing.T) {
	x := graphtest.Inputs(tensor.Float64, array{Shape: []int{2}, Elements: []float64{2, 3}})[0]
	graphtest.Close(t, "gradient", graphtest.Eval(t, op.Grad(op.Sum(op.Mul(x, op.StopGradient(x))), x)[0]), []float64{2, 3}, 0)
}

func TestPoissonQuantile(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, rate := range []float64{0.01, 1, 30, 70, 5000} {
		p := graphtest.Uniform(r, 0, 1, 200)
		counts := values(t, one(func(p node) node { return op.PoissonQuantile(op.Full(p, rate), p) }), p)
		for i, k := range counts {
			if d := (distuv.Poisson{Lambda: rate}); d.CDF(k) < p.Elements[i] || d.CDF(k-1) >= p.Elements[i] {
				t.Fatalf("rate %v: quantile %v is %v", rate, p.Elements[i], k)
			}
		}
	}
}

// attempt builds and runs a node, and returns the first error or panic.
func attempt(build func() node) (err error) {
	defer parallel.Recover(&err)
	m, err := vm.New(op.Nodes{build()}, vm.Settings{})
	if err != nil {
		return err
	}
	return m.RunAll()
}

func TestBadInput(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	x := graphtest.Inputs(tensor.Float64, signed(r, 2, 3), signed(r, 2))
	a, v := x[0], x[1]
	for name, c := range map[string]struct {
		build func() node
		want  error
	}{
		"broadcast":    {func() node { return op.Add(a, v) }, ssm.ErrShape},
		"product":      {func() node { return op.MatMul(a, a) }, ssm.ErrShape},
		"axis":         {func() node { return op.Sum(a, 2) }, ssm.ErrShape},
		"reshape":      {func() node { return op.Reshape(a, 4, -1) }, ssm.ErrShape},
		"empty":        {func() node { return op.Full(a, 1, 0, 2) }, ssm.ErrShape},
		"split":        {func() node { return op.Split(a, 1, 4, -1)[0] }, ssm.ErrShape},
		"other graph":  {func() node { return op.Add(v, graphtest.Inputs(tensor.Float64, signed(r, 2))[0]) }, ssm.ErrShape},
		"other type":   {func() node { return op.Add(v, op.Input(v.Graph(), tensor.Float32, "y", 2)) }, ssm.ErrShape},
		"vector cost":  {func() node { return op.Grad(v, v)[0] }, ssm.ErrShape},
		"indefinite":   {func() node { return op.Cholesky(op.Const(a, []float64{1, 2, 2, 1}, 2, 2)) }, ssm.ErrNumerical},
		"index":        {func() node { return op.Gather(a, op.Full(a, 2, 1)) }, ssm.ErrData},
		"missing data": {func() node { return op.Neg(op.Input(v.Graph(), tensor.Float64, "y", 2)) }, ssm.ErrData},
	} {
		if err := attempt(c.build); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
