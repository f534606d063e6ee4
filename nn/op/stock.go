package op

import (
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/nn/internal/stock"
)

// A translation computes a stock op's elements, in order, by the ops of this
// package. That makes it fast, and mends the values and gradients that gorgonia
// gets wrong: of SoftMax, InverseSqrt, Log2, OuterProd, Max with ties, and 4-D reductions.
type translation func(x Nodes) *Node

// translated returns the rule of a stock node.
func translated(n *Node, f translation) *rule {
	children := stock.Children(n)
	return &rule{
		name: n.Op().String(), in: children,
		grad: through(func(x Nodes) Nodes { return Nodes{f(x)} }, children...),
		lower: func(b *plan.Block, in values) values {
			scratch, l := gorgonia.NewGraph(), lowered{}
			args := make(Nodes, len(children))
			for i, c := range children {
				args[i] = Input(scratch, c.Dtype(), "x", c.Shape()...)
				l[args[i]] = in[i]
			}
			y := f(args)
			if size(y.Shape()) != size(n.Shape()) {
				fail(n.Op().String(), "gorgonia gave it shape %v, but it has shape %v", n.Shape(), y.Shape())
			}
			l.lower(b, Nodes{y})
			return values{l[y]}
		},
	}
}

// translate returns the translation of n's op, or nil if there is none.
func translate(n *Node, op stock.Op) translation {
	children := stock.Children(n)
	if op.Name == "" || op.Statement() || !isFloat(n.Dtype()) ||
		slices.ContainsFunc(children, func(c *Node) bool { return c.Dtype() != n.Dtype() }) {
		return nil
	}
	if f := stockUnary(op.Name); f != nil {
		return func(x Nodes) *Node { return f(x[0]) }
	}
	if f := stockBinary(op.Name); f != nil {
		// Gorgonia takes a vector and a column for the same shape.
		fit := func(x *Node) *Node {
			if size(x.Shape()) == 1 {
				return Reshape(x)
			}
			return Reshape(x, n.Shape()...)
		}
		return func(x Nodes) *Node { return f(fit(x[0]), fit(x[1])) }
	}
	if f := stockProduct(op); f != nil {
		return f
	}
	return stockArray(n, op)
}

func stockUnary(name string) func(*Node) *Node {
	inverse := func(x *Node) *Node { return Div(Full(x, 1), x) }
	return map[string]func(*Node) *Node{
		"abs": Abs, "sign": sign, "sin": Sin, "cos": Cos, "exp": Exp, "ln": Log, "neg": Neg, "square": Square,
		"sqrt": Sqrt, "tanh": Tanh, "sigmoid": Sigmoid, "log1p": Log1p, "expm1": Expm1, "softplus": Softplus,
		"inv": inverse, "reshapeOp": identity,
		"invSqrt": func(x *Node) *Node { return inverse(Sqrt(x)) },
		"log2":    func(x *Node) *Node { return Scale(Log(x), math.Log2E) },
		"cube":    func(x *Node) *Node { return Mul(x, Square(x)) },
	}[name]
}

func stockBinary(name string) func(a, b *Node) *Node {
	return map[string]func(a, b *Node) *Node{
		"+": Add, "-": Sub, "⊙": Mul, "÷": Div, ">": Greater, "==": Equal,
		"<":  func(a, b *Node) *Node { return Greater(b, a) },
		">=": func(a, b *Node) *Node { return Add(Greater(a, b), Equal(a, b)) },
		"<=": func(a, b *Node) *Node { return Add(Greater(b, a), Equal(a, b)) },
	}[name]
}

func stockProduct(op stock.Op) translation {
	turned := func(x *Node, turn bool) *Node {
		if turn {
			return Transpose(x)
		}
		return x
	}
	return map[string]translation{
		"matmul":      func(x Nodes) *Node { return MatMul(turned(x[0], op.TransA), turned(x[1], op.TransB)) },
		"batchmatmul": func(x Nodes) *Node { return BatchMatMul(turned(x[0], op.TransA), turned(x[1], op.TransB)) },
		"matvec":      func(x Nodes) *Node { return MatMul(Reshape(x[1], 1, -1), turned(x[0], !op.TransA)) },
		"dot":         func(x Nodes) *Node { return Sum(Mul(Reshape(x[0], -1), Reshape(x[1], -1))) },
		"outer":       func(x Nodes) *Node { return MatMul(Reshape(x[0], -1, 1), Reshape(x[1], 1, -1)) },
	}[op.Name]
}

func stockArray(n *Node, op stock.Op) translation {
	children := stock.Children(n)
	if len(children) == 0 {
		return nil
	}
	shape := children[0].Shape()
	switch {
	case op.Name == "sumOp":
		return func(x Nodes) *Node { return Sum(x[0], op.Axes...) }
	case op.Name == "maxOp":
		return func(x Nodes) *Node { return Max(x[0], op.Axes...) }
	case op.Name == "softmaxOp":
		return func(x Nodes) *Node { return Softmax(x[0], op.Axes[0]) }
	case op.Name == "logSoftmaxOp":
		return func(x Nodes) *Node { return LogSoftmax(x[0], op.Axes[0]) }
	case op.Name == "transposeOp":
		return func(x Nodes) *Node { return Transpose(x[0], op.Axes...) }
	case op.Name == "concatOp" && len(shape) > op.Axes[0]:
		return func(x Nodes) *Node { return Concat(op.Axes[0], x...) }
	case op.Name == "sliceOp" && op.Step == 1:
		return func(x Nodes) *Node { return Slice(x[0], op.Axes[0], op.From, op.To) }
	case op.Name == "sliceOp":
		axis, inner := op.Axes[0], size(shape[op.Axes[0]+1:])
		var indices []int
		for i := op.From; i < op.To; i += op.Step {
			for j := range inner {
				indices = append(indices, i*inner+j)
			}
		}
		return func(x Nodes) *Node { return pick(x[0], len(shape)-axis, indices, len(indices)) }
	case op.Name == "sizeOp" && len(shape) > op.Axes[0]:
		return func(x Nodes) *Node { return Full(x[0], float64(shape[op.Axes[0]])) }
	case op.Name == "repeatOp" && len(shape) == n.Dims() && len(shape) > op.Axes[0]:
		axis := op.Axes[0]
		outer, inner := size(shape[:axis+1]), size(shape[axis+1:])
		return func(x Nodes) *Node {
			return Broadcast(Reshape(x[0], outer, 1, inner), outer, n.Shape()[axis]/shape[axis], inner)
		}
	}
	return nil
}
