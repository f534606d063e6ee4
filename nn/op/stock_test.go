package op_test

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
)

var must = G.Must

func constant(like node, x float64) G.Value {
	if like.Dtype() == tensor.Float32 {
		return G.NewF32(float32(x))
	}
	return G.NewF64(x)
}

// sinh is an op as a user would write it. It fails on arguments above 100.
type sinh struct{}

var errTooLarge = errors.New("too large")

func (sinh) Arity() int                                       { return 1 }
func (sinh) Type() hm.Type                                    { return hm.NewFnType(hm.TypeVariable('a'), hm.TypeVariable('a')) }
func (sinh) InferShape(d ...G.DimSizer) (tensor.Shape, error) { return d[0].(tensor.Shape), nil }
func (sinh) ReturnsPtr() bool                                 { return false }
func (sinh) CallsExtern() bool                                { return false }
func (sinh) OverwritesInput() int                             { return -1 }
func (sinh) WriteHash(h hash.Hash)                            { h.Write([]byte("sinh")) }
func (sinh) Hashcode() uint32                                 { return 0x51f4 }
func (sinh) String() string                                   { return "sinh" }
func (sinh) DiffWRT(int) []bool                               { return []bool{true} }

func (sinh) Do(x ...G.Value) (G.Value, error) {
	y := x[0].(*tensor.Dense).Clone().(*tensor.Dense)
	for i := range y.Len() {
		switch v := y.Get(i).(type) {
		case float32:
			y.Set(i, float32(math.Sinh(float64(v))))
		case float64:
			if v > 100 {
				return nil, errTooLarge
			}
			y.Set(i, math.Sinh(v))
		}
	}
	return y, nil
}

func (sinh) SymDiff(_ G.Nodes, y, g node) (G.Nodes, error) {
	return G.Nodes{op.Mul(g, op.Sqrt(op.Affine(op.Square(y), 1, 1)))}, nil
}

// Stock ops must give what the same formula gives in this package's ops, whose
// values the other tests pin. Several of them do not on gorgonia's own machine.
func TestStockOps(t *testing.T) {
	type pair struct{ stock, ours func(op.Nodes) node }
	unary := func(f func(node) (node, error), ours func(node) node) pair {
		return pair{one(func(x node) node { return must(f(x)) }), one(ours)}
	}
	binary := func(f func(a, b node) (node, error), ours func(a, b node) node) pair {
		return pair{two(func(a, b node) node { return must(f(a, b)) }), two(ours)}
	}
	compare := func(f func(a, b node, retSame bool) (node, error), ours func(a, b node) node) pair {
		return binary(func(a, b node) (node, error) { return f(a, b, true) }, ours)
	}
	power := func(p float64) func(node) node { return func(x node) node { return op.Pow(x, p) } }
	less := func(a, b node) node { return op.Greater(b, a) }
	// The inputs have shapes 3×4, 3×4, 4, 3 and 2×3×4×2.
	for name, c := range map[string]pair{
		"Abs": unary(G.Abs, op.Abs), "Sin": unary(G.Sin, op.Sin), "Cos": unary(G.Cos, op.Cos), "Exp": unary(G.Exp, op.Exp),
		"Log": unary(G.Log, op.Log), "Neg": unary(G.Neg, op.Neg), "Square": unary(G.Square, op.Square),
		"Sqrt": unary(G.Sqrt, op.Sqrt), "Tanh": unary(G.Tanh, op.Tanh), "Sigmoid": unary(G.Sigmoid, op.Sigmoid),
		"Log1p": unary(G.Log1p, op.Log1p), "Expm1": unary(G.Expm1, op.Expm1), "Softplus": unary(G.Softplus, op.Softplus),
		"Inverse": unary(G.Inverse, power(-1)), "InverseSqrt": unary(G.InverseSqrt, power(-0.5)), "Cube": unary(G.Cube, power(3)),
		"Rectify": unary(G.Rectify, op.ReLU),
		"Log2":    unary(G.Log2, func(x node) node { return op.Scale(op.Log(x), 1/math.Ln2) }),
		"Add":     binary(G.Add, op.Add), "Sub": binary(G.Sub, op.Sub), "Prod": binary(G.HadamardProd, op.Mul), "Div": binary(G.HadamardDiv, op.Div),
		"Pow": binary(G.Pow, func(a, b node) node { return op.Exp(op.Mul(op.Log(a), b)) }),
		"Gt":  compare(G.Gt, op.Greater), "Gte": compare(G.Gte, op.Greater), "Lt": compare(G.Lt, less), "Lte": compare(G.Lte, less),
		"Eq": compare(G.Eq, op.Equal),
		"Mul": binary(func(a, b node) (node, error) { return G.Mul(a, must(G.Transpose(b))) },
			func(a, b node) node { return op.MatMul(a, op.Transpose(b)) }),
		"MatVec": {func(x op.Nodes) node { return must(G.Mul(x[0], x[2])) }, func(x op.Nodes) node { return op.Sum(op.Mul(x[0], x[2]), 1) }},
		"VecMat": {func(x op.Nodes) node { return must(G.Mul(x[3], x[0])) }, func(x op.Nodes) node { return op.MatMul(x[3], x[0]) }},
		"Dot":    {func(x op.Nodes) node { return must(G.Mul(x[2], x[2])) }, func(x op.Nodes) node { return op.Sum(op.Square(x[2])) }},
		"Outer": {func(x op.Nodes) node { return must(G.OuterProd(x[3], x[2])) },
			func(x op.Nodes) node { return op.Mul(op.Unsqueeze(x[3], 1), x[2]) }},
		"BatchedMatMul": {func(x op.Nodes) node { return must(G.BatchedMatMul(x[4], x[4], true, false)) },
			func(x op.Nodes) node { return op.BatchMatMul(op.Transpose(x[4]), x[4]) }},
		"Sum4":  {func(x op.Nodes) node { return must(G.Sum(x[4], 2)) }, func(x op.Nodes) node { return op.Sum(x[4], 2) }},
		"Mean4": {func(x op.Nodes) node { return must(G.Mean(x[4], 2)) }, func(x op.Nodes) node { return op.Mean(x[4], 2) }},
		"Max4":  {func(x op.Nodes) node { return must(G.Max(x[4], 2)) }, func(x op.Nodes) node { return op.Max(x[4], 2) }},
		"Broadcast4": {func(x op.Nodes) node { return must(G.BroadcastHadamardProd(x[4], op.Sum(x[4], 2), nil, []byte{2})) },
			func(x op.Nodes) node { return op.Mul(x[4], op.Unsqueeze(op.Sum(x[4], 2), 2)) }},
		"Broadcast": {func(x op.Nodes) node { return must(G.BroadcastAdd(x[0], x[2], nil, []byte{0})) },
			func(x op.Nodes) node { return op.Add(x[0], x[2]) }},
		"SoftMax":    {func(x op.Nodes) node { return must(G.SoftMax(x[0])) }, func(x op.Nodes) node { return op.Softmax(x[0], 1) }},
		"LogSoftMax": {func(x op.Nodes) node { return must(G.LogSoftMax(x[0], 0)) }, func(x op.Nodes) node { return op.LogSoftmax(x[0], 0) }},
		"Concat":     binary(func(a, b node) (node, error) { return G.Concat(1, a, b) }, func(a, b node) node { return op.Concat(1, a, b) }),
		"Slice": {func(x op.Nodes) node { return must(G.Slice(x[4], G.S(1), nil, G.S(1, 3))) },
			func(x op.Nodes) node { return op.Squeeze(op.Slice(op.Slice(x[4], 0, 1, 2), 2, 1, 3), 0) }},
		"SliceStep": {func(x op.Nodes) node { return must(G.Slice(x[0], nil, G.S(0, 4, 2))) },
			func(x op.Nodes) node { return op.Concat(1, op.Slice(x[0], 1, 0, 1), op.Slice(x[0], 1, 2, 3)) }},
		"Reshape": unary(func(x node) (node, error) { return G.Reshape(x, tensor.Shape{2, 6}) }, func(x node) node { return op.Reshape(x, 2, 6) }),
		"user's op": unary(func(x node) (node, error) { return G.ApplyOp(sinh{}, x) },
			func(x node) node { return op.Scale(op.Sub(op.Exp(x), op.Exp(op.Neg(x))), 0.5) }),
	} {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(3, 4))
			var arrays []array
			for _, shape := range [][]int{{3, 4}, {3, 4}, {4}, {3}, {2, 3, 4, 2}} {
				arrays = append(arrays, graphtest.Uniform(r, 0.5, 2, shape...))
			}
			x := graphtest.Inputs(tensor.Float64, arrays...)
			graphtest.AllClose(t, "value and gradients", graphtest.Run(t, 1, withGradients(c.stock(x), x)...),
				graphtest.Run(t, 1, withGradients(c.ours(x), x)...), 1e-12)
			graphtest.Derivatives(t, c.stock, arrays...)
		})
	}
}

func TestStockConvolution(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	x := graphtest.Inputs(tensor.Float64, signed(r, 1, 1, 3, 3), signed(r, 1, 1, 2, 2))
	var want node
	for _, p := range positions([]int{2, 2}) {
		cut := func(n node, length int) node {
			return op.Slice(op.Slice(n, 2, p[0], p[0]+length), 3, p[1], p[1]+length)
		}
		if term := op.Mul(cut(x[0], 2), cut(x[1], 1)); want == nil {
			want = term
		} else {
			want = op.Add(want, term)
		}
	}
	got := must(G.Conv2d(x[0], x[1], tensor.Shape{2, 2}, []int{0, 0}, []int{1, 1}, []int{1, 1}))
	graphtest.AllClose(t, "Conv2d", graphtest.Run(t, 1, withGradients(got, x)...), graphtest.Run(t, 1, withGradients(want, x)...), 1e-12)
}

// These run by their own Do and SymDiff methods, and have no second derivatives.
func TestStockOpsWithoutKernels(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	x := graphtest.Inputs(tensor.Float64, signed(r, 3, 4), signed(r, 1, 1, 2, 2))
	indices := G.NodeFromAny(x[0].Graph(), tensor.New(tensor.WithBacking([]int{2, 0, 2})), G.WithName("indices"))
	got := op.Nodes{must(G.ByIndices(x[0], indices, 0)), must(G.MaxPool2D(x[1], tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))}
	want := op.Nodes{op.Gather(x[0], op.Const(x[0], []float64{2, 0, 2}, 3)), op.Max(x[1])}
	graphtest.AllClose(t, "ByIndices and MaxPool2D", graphtest.Run(t, 1, withGradients(flatten(got), x)...),
		graphtest.Run(t, 1, withGradients(flatten(want), x)...), 1e-12)
}

func TestTrapsRuledOut(t *testing.T) {
	x := graphtest.Inputs(tensor.Float32, array{Shape: []int{2, 2}, Elements: []float64{200, 0, 1, 1}}, array{Shape: []int{2}, Elements: []float64{1, 2}})
	a, v := x[0], x[1]
	ones := op.Full(v, 1, 2)
	square := op.Square(v)
	first := op.Grad(op.Sum(square), v)[0]
	for name, c := range map[string]struct {
		got  node
		want []float64
	}{
		"SoftMax overflow":    {must(G.SoftMax(a)), []float64{1, 0, 0.5, 0.5}},
		"Max with ties":       {op.Grad(op.Sum(must(G.Max(a, 1))), a)[0], []float64{1, 0, 0.5, 0.5}},
		"a second gradient":   {op.Add(first, op.Grad(op.Sum(op.Scale(square, 10)), v)[0]), []float64{22, 44}},
		"a repeated output":   {op.Backprop(op.Nodes{square, square}, op.Nodes{ones, ones}, op.Nodes{v})[0], []float64{4, 8}},
		"an unused parameter": {op.Grad(op.Sum(v), a)[0], []float64{0, 0, 0, 0}},
		"an input is kept":    {op.Add(op.Reshape(must(G.Neg(must(G.Reshape(v, tensor.Shape{1, 2})))), 2), v), []float64{0, 0}},
		"a repeated sum":      {op.Add(must(G.Add(v, square)), must(G.Add(v, square))), []float64{4, 12}},
	} {
		graphtest.Close(t, name, graphtest.Eval(t, c.got), c.want, 1e-6)
	}
}

// collidingInputs returns two inputs with different names and one hash.
func collidingInputs(g *G.ExprGraph) (a, b node) {
	seen := map[uint32]string{}
	for i := 0; ; i++ {
		name := fmt.Sprint("x", i*7919)
		h := fnv.New32a()
		h.Write([]byte("Vector float64(2)" + name + "\x00"))
		if other, ok := seen[h.Sum32()]; ok {
			input := func(name string, v float64) node {
				return G.NewVector(g, G.Float64, G.WithShape(2), G.WithName(name), G.WithInit(G.ValuesOf(v)))
			}
			return input(other, 1), input(name, 2)
		}
		seen[h.Sum32()] = name
	}
}

func TestHashCollisions(t *testing.T) {
	a, b := collidingInputs(G.NewGraph())
	if a.Hashcode() != b.Hashcode() {
		t.Fatal("the inputs do not collide")
	}
	sum := op.Sum(op.Add(op.Neg(a), op.Scale(op.Neg(b), 10)))
	graphtest.AllClose(t, "our ops", graphtest.Run(t, 1, append(op.Grad(sum, a, b), sum)...), [][]float64{{-1, -1}, {-10, -10}, {-42}}, 0)

	for name, f := range map[string]func(x, other node) node{
		"unary":  func(x, _ node) node { return must(G.Neg(x)) },
		"binary": func(x, other node) node { return must(G.Add(other, x)) },
	} {
		a, b := collidingInputs(G.NewGraph())
		other := op.Exp(a)
		if f(a, other) != f(b, other) {
			t.Fatalf("%s: gorgonia no longer merges the nodes", name)
		}
		if err := attempt(func() node { return f(b, other) }); err == nil || !strings.Contains(err.Error(), "hash collides") {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
}

// Taking columns asks for all the rows each time, which is no trap however many there are.
func TestColumnsOfManyRows(t *testing.T) {
	x := signed(rand.New(rand.NewPCG(1, 1)), 300, 2)
	want := make([]float64, 300)
	for i := range want {
		want[i] = x.Elements[2*i]*x.Elements[2*i+1] + x.Elements[2*i]
	}
	graphtest.Close(t, "value", values(t, one(func(x node) node {
		column := func(j int) node { return must(G.Slice(x, nil, G.S(j))) }
		return op.MulAdd(column(0), column(1), column(0))
	}), x), want, 1e-15)
}

func TestTrapsDetected(t *testing.T) {
	large := func(middle float64) node {
		elements := make([]float64, 300)
		elements[150] = middle
		return G.NewConstant(tensor.New(tensor.WithBacking(elements)))
	}
	stockGrad := func(cost, x node) node {
		grads, err := G.Grad(cost, x)
		if err != nil {
			t.Fatal(err)
		}
		return grads[0]
	}
	for _, c := range []struct {
		want  string
		build func(x node) node // x has 300 elements
	}{
		{"two inputs", func(x node) node {
			return op.Add(G.NewVector(x.Graph(), G.Float64, G.WithShape(2)), G.NewVector(x.Graph(), G.Float64, G.WithShape(2)))
		}},
		{"two random nodes", func(x node) node {
			return op.Add(G.GaussianRandomNode(x.Graph(), G.Float64, 0, 1, 2), G.GaussianRandomNode(x.Graph(), G.Float64, 0, 1, 2))
		}},
		{"multiple of 256", func(x node) node { return op.Add(must(G.Slice(x, G.S(0))), must(G.Slice(x, G.S(256)))) }},
		{"large constants", func(x node) node { return op.Mul(must(G.Add(x, large(1))), must(G.Sub(x, large(2)))) }},
		{"float32 and a float64", func(x node) node {
			must(G.Add(op.Input(x.Graph(), G.Float32, "y", 2), G.NewConstant(float32(2))))
			return must(G.Add(x, G.NewConstant(2.0)))
		}},
		{"SoftMax and LogSoftMax", func(x node) node { return op.Mul(must(G.SoftMax(x)), must(G.LogSoftMax(x))) }},
		{"changes a SoftMax", func(x node) node {
			p := must(G.SoftMax(x))
			return op.Mul(p, must(G.Log(p)))
		}},
		{"destroyed the sum", func(x node) node {
			stockGrad(op.Sum(x), x) // brings in gorgonia's own constant 1, which Log looks for
			sum := must(G.Add(x, G.NewConstant(1.0)))
			return op.Mul(op.Exp(sum), must(G.Log(sum)))
		}},
		{"whatever their settings", func(x node) node {
			x = op.Reshape(x, 10, 30)
			return op.Mul(must(G.Sparsemax(x, 0)), must(G.Sparsemax(x, 1)))
		}},
		{"dropouts", func(x node) node { return op.Mul(must(G.Dropout(x, 0.1)), must(G.Dropout(x, 0.5))) }},
		{"LogSumExp", func(x node) node { return must(G.LogSumExp(x, 0)) }},
		{"gets its gradient wrong", func(x node) node { return stockGrad(op.Sum(must(G.InverseSqrt(x))), x) }},
		{"ran twice", func(x node) node {
			first, second := op.Sum(op.Exp(x)), op.Sum(op.Sin(x))
			return op.Add(stockGrad(first, x), stockGrad(second, x))
		}},
		{"ran twice", func(x node) node {
			cost := op.Sum(op.Exp(x))
			stockGrad(cost, x)
			return stockGrad(op.Square(cost), x)
		}},
		{"no sound gradient", func(x node) node {
			return op.Grad(op.Sum(must(G.AveragePool2D(op.Reshape(x, 1, 3, 10, 10), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))), x)[0]
		}},
		{"has no value", func(x node) node { return G.Read(x, new(G.Value)) }},
		{errTooLarge.Error(), func(x node) node { return must(G.ApplyOp(sinh{}, op.Affine(x, 1, 200))) }},
	} {
		x := graphtest.Inputs(tensor.Float64, signed(rand.New(rand.NewPCG(1, 1)), 300))[0]
		if err := attempt(func() node { return c.build(x) }); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error that says %q", err, c.want)
		}
	}
}
