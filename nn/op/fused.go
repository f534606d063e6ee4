package op

import (
	"math"
	"slices"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
)

// The ops in this file have one kernel for their value and one for their
// gradient. Higher derivatives come from the formula that the kernels compute.

// gradientOf returns the formula for the gradients of formula's inputs. Its own
// inputs are the gradient of formula's value, and then formula's inputs.
func gradientOf(formula func(x Nodes) *Node, wrt ...int) func(Nodes) Nodes {
	return func(args Nodes) Nodes {
		g, x := args[0], args[1:]
		var inputs Nodes
		for _, i := range wrt {
			inputs = append(inputs, x[i])
		}
		return backprop(Nodes{formula(x)}, Nodes{g}, inputs, func(n *Node) bool { return slices.Contains(args, n) })
	}
}

// fused applies f. Its gradient kernel df gives the gradients of the inputs listed in wrt.
func fused(f, df kernel.Func, wrt []int, formula func(x Nodes) *Node, x ...*Node) *Node {
	r, shape := pointwise(f, nil, x...)
	byFormula := through(func(x Nodes) Nodes { return Nodes{formula(x)} }, x...)
	r.grad = func(y, g Nodes, need []bool) Nodes {
		others := slices.Clone(need)
		for _, i := range wrt {
			others[i] = false
		}
		grads := make(Nodes, len(x))
		if slices.Contains(others, true) {
			grads = byFormula(y, g, others)
		}
		args := Nodes{g[0]}
		for _, n := range x {
			args = append(args, Broadcast(n, shape...))
		}
		dr, _ := pointwise(df, nil, args...)
		dr.grad = through(gradientOf(formula, wrt...), args...)
		for j, d := range applyTuple(dr, slices.Repeat([][]int{shape}, len(wrt))...) {
			grads[wrt[j]] = sumTo(d, x[wrt[j]].Shape())
		}
		return grads
	}
	return apply(r, shape)
}

// NormalLogProb returns the log density of each element of x under a normal distribution.
func NormalLogProb(x, mean, scale *Node) *Node {
	return fused(kernel.NormalLogProb, kernel.NormalLogProbGrad, []int{1, 2}, func(x Nodes) *Node {
		return Sub(Affine(Square(Div(Sub(x[0], x[1]), x[2])), -0.5, -0.5*math.Log(2*math.Pi)), Log(x[2]))
	}, x, mean, scale)
}

// NormalKL returns KL(q ‖ p) for each element of two normal distributions.
func NormalKL(qMean, qScale, pMean, pScale *Node) *Node {
	return fused(kernel.NormalKL, kernel.NormalKLGrad, []int{0, 1, 2, 3}, func(x Nodes) *Node {
		ratio, shift := Div(x[1], x[3]), Div(Sub(x[0], x[2]), x[3])
		return Sub(Affine(Add(Square(ratio), Square(shift)), 0.5, -0.5), Log(ratio))
	}, qMean, qScale, pMean, pScale)
}

// BernoulliLogProb returns the log probability of each element of x, which is 0 or 1.
func BernoulliLogProb(x, logit *Node) *Node {
	return fused(kernel.BernoulliLogProb, kernel.BernoulliLogProbGrad, []int{1}, func(x Nodes) *Node {
		return Sub(Mul(x[0], x[1]), Softplus(x[1]))
	}, x, logit)
}

// GRU returns the next state of a gated recurrent unit in state h (…×H).
// input and hidden (…×3H) are the linear maps of the input and of h, each
// with its parts for the reset gate r, the update gate z and the candidate n:
//
//	r, z = σ(input + hidden);  n = tanh(input + r hidden);  h' = n + z (h - n)
func GRU(input, hidden, h *Node) *Node {
	shape := h.Shape()
	wide := withAxis(shape, axisOf("GRU", shape, -1), 3*shape[len(shape)-1])
	if len(shape) < 2 || !slices.Equal(input.Shape(), wide) || !sameShape(input, hidden) {
		fail("GRU", "shapes %v, %v and %v; want …×3H, …×3H and …×H", input.Shape(), hidden.Shape(), shape)
	}
	r := rule{name: "GRU", in: Nodes{input, hidden, h}, lower: func(b *plan.Block, in values) values {
		// The gradient reads the hidden part of the candidate. A copy lets a loop
		// keep that third of hidden alone.
		hn := b.Dense(in[1].Columns(2*in[2].Cols, 3*in[2].Cols))
		return append(b.Map(kernel.GRU, nil, slices.Concat(thirds(in[0]), thirds(in[1]), in[2:])...), hn)
	}}
	r.grad = func(y, g Nodes, _ []bool) Nodes {
		args := Nodes{g[0], input, hidden, h}
		byFormula := through(gradientOf(gruFormula, 0, 1, 2), args...)
		return applyTuple(rule{
			name: "GRUGrad", in: slices.Concat(args, y[1:]), fixed: []int{4, 5, 6, 7}, lower: lowerGRUGrad,
			grad: func(y, g Nodes, need []bool) Nodes { return append(byFormula(y, g, need), nil, nil, nil, nil) },
		}, wide, wide, shape)
	}
	return applyTuple(r, shape, shape, shape, shape, shape)[0]
}

func gruFormula(x Nodes) *Node {
	width := x[2].Shape()[x[2].Dims()-1]
	i, h := Split(x[0], -1, width, width, width), Split(x[1], -1, width, width, width)
	r, z := Sigmoid(Add(i[0], h[0])), Sigmoid(Add(i[1], h[1]))
	return Lerp(Tanh(MulAdd(r, h[2], i[2])), x[2], z)
}

func thirds(v *plan.Value) values {
	n := v.Cols / 3
	return values{v.Columns(0, n), v.Columns(n, 2*n), v.Columns(2*n, 3*n)}
}

func lowerGRUGrad(b *plan.Block, in values) values {
	out := values{in[1].Like(), in[2].Like(), in[3].Like()}
	operands := slices.Concat(in[:1], in[4:], in[3:4]) // g, r, z, n, hn, h
	b.Apply(plan.Kernel{Rowwise: true, Strided: true, Cost: 64, Plan: func(in, out []plan.Matrix) []kernel.Call {
		ms := slices.Clone(in)
		for i := range 6 {
			ms = append(ms, out[i/3].Block(0, i%3*in[0].Cols, in[0].Rows, in[0].Cols))
		}
		return plan.Map(kernel.GRUGrad, nil, append(ms, out[2])...)
	}}, operands, out...)
	return out
}
