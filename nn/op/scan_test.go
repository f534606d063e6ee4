package op_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
)

type (
	body    = func(carry, inputs op.Nodes) (next, outputs op.Nodes)
	scanner = func(op.Loop, body) (final, outputs op.Nodes)
)

// unroll is Scan written out step by step.
func unroll(loop op.Loop, f body) (carry, outputs op.Nodes) {
	steps := loop.Steps
	if steps == 0 {
		steps = op.Dim(loop.Inputs[0], 0)
	}
	carry = loop.Carry
	all := make([]op.Nodes, steps)
	for t := range steps {
		if loop.Reverse {
			t = steps - 1 - t
		}
		var inputs op.Nodes
		for _, seq := range loop.Inputs {
			inputs = append(inputs, op.Squeeze(op.Slice(seq, 0, t, t+1), 0))
		}
		carry, all[t] = f(carry, inputs)
	}
	for i := range all[0] {
		var parts op.Nodes
		for _, step := range all {
			parts = append(parts, op.Unsqueeze(step[i], 0))
		}
		outputs = append(outputs, op.Concat(0, parts...))
	}
	return carry, outputs
}

func flatten(lists ...op.Nodes) node {
	var flat op.Nodes
	for _, n := range slices.Concat(lists...) {
		flat = append(flat, op.Reshape(n, -1))
	}
	return op.Concat(0, flat...)
}

// The inputs of each loop are two sequences (T×B×N), two first carries (B×N), a weight (N×N) and a bias (N).
var loops = map[string]func(scan scanner, x op.Nodes) body{
	"recurrent network with a weight used twice": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			h := op.Tanh(op.Add(op.Add(op.MatMul(in[0], x[4]), x[5]), op.MatMul(c[0], x[4])))
			cell := op.MulAdd(op.Sigmoid(in[1]), c[1], op.Mul(h, op.Softplus(x[5])))
			return op.Nodes{h, cell}, op.Nodes{h, op.Sum(op.ReLU(op.MatMul(cell, x[4])), -1), c[0]}
		}
	},
	"carries that swap, outputs that pass through": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			return op.Nodes{c[1], c[0]}, op.Nodes{in[0], x[5], c[1], op.Mul(c[0], in[1]), op.Mul(in[1], x[2])}
		}
	},
	"one value for two carries and two outputs": func(_ scanner, _ op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			h := op.Sin(op.Add(op.Mul(c[0], c[1]), in[0]))
			return op.Nodes{h, h}, op.Nodes{h, h}
		}
	},
	"carries that forget": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			return op.Nodes{op.Exp(in[0]), x[3]}, op.Nodes{op.Mul(c[0], c[1])}
		}
	},
	"rows that mix": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			centred := op.Sub(c[0], op.Mean(op.Mul(c[1], in[0]), 0))
			weight := op.Scale(op.MatMul(op.Transpose(in[1]), op.Tanh(centred)), 1/float64(op.Dim(centred, 0)))
			return op.Nodes{op.Tanh(op.MatMul(centred, op.Add(weight, x[4]))), op.Softmax(centred, 0)}, op.Nodes{weight, op.LogSumExp(centred)}
		}
	},
	"GRU and views": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			n := op.Dim(c[0], -1)
			wide := op.MatMul(c[0], op.Concat(1, x[4], op.Neg(x[4]), op.Transpose(x[4])))
			h := op.GRU(op.Concat(-1, in[0], in[1], c[1]), wide, c[0])
			parts := op.Split(op.Tanh(wide), -1, n, n, n)
			return op.Nodes{h, parts[1]}, op.Nodes{parts[2], op.NormalLogProb(in[0], h, op.Positive(parts[0], 0.5))}
		}
	},
	"nested": func(scan scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			seq := op.Concat(0, op.Unsqueeze(in[0], 0), op.Unsqueeze(c[1], 0), op.Unsqueeze(in[1], 0))
			final, inner := scan(op.Loop{Carry: c[:1], Inputs: op.Nodes{seq}}, func(d, y op.Nodes) (next, outputs op.Nodes) {
				h := op.Tanh(op.MulAdd(y[0], c[1], op.MatMul(d[0], x[4])))
				return op.Nodes{h}, op.Nodes{op.Mul(h, x[5])}
			})
			return op.Nodes{final[0], op.Mean(inner[0], 0)}, inner
		}
	},
	"gradient in the body": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			position := op.Add(c[0], op.Scale(c[1], 0.1))
			force := op.Grad(op.Sum(op.Tanh(op.Add(op.MatMul(position, x[4]), in[0]))), position)[0]
			return op.Nodes{position, op.Sub(c[1], op.Scale(force, 0.1))}, nil
		}
	},
	"stock and user's ops": func(_ scanner, x op.Nodes) body {
		return func(c, in op.Nodes) (next, outputs op.Nodes) {
			h := must(gorgonia.Tanh(must(gorgonia.Add(must(gorgonia.Mul(c[0], x[4])), in[0]))))
			h = must(gorgonia.HadamardProd(h, gorgonia.NewConstant(constant(h, 0.5))))
			return op.Nodes{op.Sin(h), must(gorgonia.ApplyOp(sinh{}, op.Mul(h, op.Sin(c[1]))))}, op.Nodes{op.Neg(h)}
		}
	},
}

func loopInputs(r *rand.Rand, steps, rows, n int) []array {
	return []array{signed(r, steps, rows, n), signed(r, steps, rows, n), signed(r, rows, n), signed(r, rows, n),
		graphtest.Uniform(r, -1/float64(n), 1/float64(n), n, n), signed(r, n)}
}

func withGradients(y node, x op.Nodes) op.Nodes {
	return append(op.Grad(graphtest.Project(y), x...), y)
}

func TestScan(t *testing.T) {
	for name, newBody := range loops {
		trials(t, name, func(t *testing.T, r *rand.Rand) {
			reverse := r.IntN(2) == 0
			by := func(scan scanner) func(op.Nodes) node {
				return func(x op.Nodes) node {
					return flatten(scan(op.Loop{Inputs: x[:2], Carry: x[2:4], Reverse: reverse}, newBody(scan, x)))
				}
			}
			small := loopInputs(r, 1+r.IntN(5), 1+r.IntN(3), 2+r.IntN(2))
			graphtest.Check(t, by(op.Scan), small...)

			// Long enough for several chunks of steps, and a last one that is not full.
			long := loopInputs(r, 9+r.IntN(6), []int{1, 12, 24, 40}[r.IntN(4)], 2+r.IntN(9))
			x := graphtest.Inputs(tensor.Float64, long...)
			got := graphtest.Run(t, 1, withGradients(by(op.Scan)(x), x)...)
			graphtest.AllClose(t, "against the unrolled loop", got, graphtest.Run(t, 1, withGradients(by(unroll)(x), x)...), 1e-11)
		})
	}
}

func TestScanUnderStockGrad(t *testing.T) {
	trials(t, "gorgonia.Grad", func(t *testing.T, r *rand.Rand) {
		graphtest.StockGrad(t, func(x op.Nodes) node {
			return flatten(op.Scan(op.Loop{Inputs: x[:2], Carry: x[2:4]}, loops["GRU and views"](op.Scan, x)))
		}, loopInputs(r, 4, 2, 3)[:5]...)
	})
}

func TestScanOnSeveralCores(t *testing.T) {
	for name, newBody := range loops {
		x := graphtest.Inputs(tensor.Float64, loopInputs(rand.New(rand.NewPCG(1, 1)), 20, 96, 48)...)
		y := withGradients(flatten(op.Scan(op.Loop{Inputs: x[:2], Carry: x[2:4]}, newBody(op.Scan, x))), x)
		graphtest.AllClose(t, name, graphtest.Run(t, 3, y...), graphtest.Run(t, 1, y...), 1e-11)
	}
}

// Each padded sequence must give what it gives alone, even with NaN in its padding.
func TestScanLengths(t *testing.T) {
	trials(t, "padding", func(t *testing.T, r *rand.Rand) {
		const steps, rows, n = 6, 4, 3
		arrays, reverse := loopInputs(r, steps, rows, n), r.IntN(2) == 0
		lengths := []float64{steps, 1, float64(1 + r.IntN(steps)), float64(1 + r.IntN(steps))}
		for i := range arrays[0].Elements {
			if float64(i/(rows*n)) >= lengths[i/n%rows] {
				arrays[0].Elements[i] = math.NaN()
			}
		}
		x := graphtest.Inputs(tensor.Float64, arrays...)
		f := loops["recurrent network with a weight used twice"](op.Scan, x)
		final, outputs := op.Scan(op.Loop{Inputs: x[:2], Carry: x[2:4], Reverse: reverse, Lengths: op.Const(x[0], lengths, rows)}, f)

		var finals, firsts op.Nodes
		for i, length := range lengths {
			cut := func(seq node) node { return op.Slice(op.Slice(seq, 1, i, i+1), 0, 0, int(length)) }
			carry, out := unroll(op.Loop{Inputs: op.Nodes{cut(x[0]), cut(x[1])}, Reverse: reverse,
				Carry: op.Nodes{op.Slice(x[2], 0, i, i+1), op.Slice(x[3], 0, i, i+1)}}, f)
			if length < steps {
				out[0] = op.Concat(0, out[0], op.Full(x[0], 0, steps-int(length), 1, n))
			}
			finals, firsts = append(finals, carry[1]), append(firsts, out[0])
		}
		graphtest.AllClose(t, "against each sequence alone",
			graphtest.Run(t, 1, withGradients(flatten(op.Nodes{final[1], outputs[0]}), x)...),
			graphtest.Run(t, 1, withGradients(flatten(op.Nodes{op.Concat(0, finals...), op.Concat(1, firsts...)}), x)...), 1e-12)
	})
}

func TestUnpaddedInputIsSeenWhole(t *testing.T) {
	x := graphtest.Inputs(tensor.Float64, array{Shape: []int{3, 2}, Elements: []float64{1, 2, 10, 20, 100, 200}})[0]
	final, _ := op.Scan(op.Loop{Carry: op.Nodes{op.Full(x, 0, 2, 2)}, Inputs: op.Nodes{op.Unpadded(x)}, Lengths: op.Const(x, []float64{3, 1}, 2)},
		func(c, in op.Nodes) (next, outputs op.Nodes) { return op.Nodes{op.Add(c[0], in[0])}, nil })
	graphtest.Close(t, "sums", graphtest.Eval(t, final[0]), []float64{111, 222, 1, 2}, 0)
}

// Each real step takes the root of a positive number. A padded one would not, if
// it paired the last carry with the first input, or the first with the last.
func TestPaddingRepeatsARealStep(t *testing.T) {
	for reverse, inputs := range map[bool][]float64{false: {3, 0.5, math.NaN()}, true: {0.5, 3, math.NaN()}} {
		x := graphtest.Inputs(tensor.Float64, array{Shape: []int{3, 1}, Elements: inputs}, array{Shape: []int{1}, Elements: []float64{4}},
			array{Shape: []int{1}, Elements: []float64{1}})
		gradient := func(loop op.Loop) []float64 {
			loop.Carry, loop.Reverse = x[1:2], reverse
			final, _ := op.Scan(loop, func(c, in op.Nodes) (next, outputs op.Nodes) {
				inside := op.Mul(op.Sub(c[0], in[0]), op.Affine(op.Abs(op.Affine(op.Sub(c[0], in[0]), 1, -1)), -1, 2))
				return op.Nodes{op.Mul(x[2], op.Sqrt(inside))}, nil
			})
			return graphtest.Eval(t, op.Grad(final[0], x[2])[0])
		}
		graphtest.Close(t, "gradient", gradient(op.Loop{Inputs: x[:1], Lengths: op.Full(x[0], 2, 1)}),
			gradient(op.Loop{Inputs: op.Nodes{op.Slice(x[0], 0, 0, 2)}}), 1e-14)
	}
}

func TestScanGraphDoesNotGrowWithSteps(t *testing.T) {
	nodes := func(steps int) int {
		x := graphtest.Inputs(tensor.Float32, loopInputs(rand.New(rand.NewPCG(1, 1)), steps, 2, 3)...)
		withGradients(flatten(op.Scan(op.Loop{Inputs: x[:2], Carry: x[2:4]}, loops["nested"](op.Scan, x))), x)
		return len(x[0].Graph().AllNodes())
	}
	if short, long := nodes(2), nodes(1000); short != long {
		t.Errorf("%d nodes for 2 steps, %d for 1000", short, long)
	}
}

func TestNoiseInAScanIsNewAtEachStep(t *testing.T) {
	x := graphtest.Inputs(tensor.Float64, array{Shape: []int{1}, Elements: []float64{0}})
	_, out := op.Scan(op.Loop{Carry: x, Steps: 2}, func(c, _ op.Nodes) (next, outputs op.Nodes) {
		_, inner := op.Scan(op.Loop{Carry: c, Steps: 3}, func(c, _ op.Nodes) (next, outputs op.Nodes) {
			counter := op.PerStep(c[0].Graph(), nil, func(shape []int) node { return op.Const(c[0], []float64{1, 2, 3, 4, 5, 6}, shape...) })
			return c, op.Nodes{counter, gorgonia.GaussianRandomNode(c[0].Graph(), tensor.Float64, 0, 1, 2)}
		})
		return c, inner
	})
	got := graphtest.Run(t, 1, out...)
	graphtest.Close(t, "PerStep", got[0], []float64{1, 2, 3, 4, 5, 6}, 0)
	if slices.Equal(got[1][:2], got[1][2:4]) || slices.Equal(got[1][:6], got[1][6:]) {
		t.Errorf("a stock random node repeats: %v", got[1])
	}
}

func TestScanMisuse(t *testing.T) {
	x := graphtest.Inputs(tensor.Float64, loopInputs(rand.New(rand.NewPCG(1, 1)), 4, 2, 2)...)
	scan := func(loop op.Loop, f func(node) node) node {
		final, _ := op.Scan(loop, func(c, _ op.Nodes) (next, outputs op.Nodes) { return op.Nodes{f(c[0])}, nil })
		return final[0]
	}
	loop := op.Loop{Carry: x[2:3], Steps: 3}
	for want, build := range map[string]func() node{
		"used outside": func() (leak node) {
			scan(loop, func(c node) node { leak = op.Exp(c); return leak })
			return leak
		},
		"carries of shapes": func() node { return scan(loop, func(c node) node { return op.Sum(c) }) },
		"want 3 steps":      func() node { return scan(op.Loop{Carry: x[2:3], Inputs: x[:1], Steps: 3}, op.Exp) },
		"there are 2 lengths": func() node {
			return scan(op.Loop{Carry: x[2:3], Inputs: op.Nodes{op.Full(x[0], 1, 4, 3)}, Lengths: op.Full(x[0], 1, 2)}, op.Exp)
		},
		"0 steps": func() node { return scan(op.Loop{Carry: x[2:3]}, op.Exp) },
		"remembers one evaluation": func() node {
			return op.Grad(op.Sum(scan(loop, func(c node) node {
				pooled := must(gorgonia.MaxPool2D(op.Reshape(c, 1, 1, 2, 2), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
				return op.Mul(c, op.Reshape(pooled))
			})), x[2])[0]
		},
	} {
		if err := attempt(build); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}
