package flow

import (
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
)

// PlanarStep is the map x + u tanh(w·x + b). It is invertible only while
// w·u > -1, so the part of u along w is adjusted to keep it so.
type PlanarStep struct {
	// Each takes the context. U and W give N numbers, and B one.
	U, W, B nn.Layer
}

// NewPlanarStep returns a step that starts as the identity, about a random hyperplane.
func NewPlanarStep(n, context int) PlanarStep {
	in := nn.In{context}
	w := nn.NewLinear(in, n).Zero()
	w.Bias.Init = nn.Uniform(math.Sqrt(3 / float64(n)))
	return PlanarStep{U: nn.NewLinear(in, n).Zero(), W: w, B: nn.NewLinear(in, 1).Zero()}
}

// plane is a step's numbers, with c = w·u. b and c are …×1.
type plane struct{ u, w, b, c *op.Node }

func dot(a, b *op.Node) *op.Node { return op.Unsqueeze(op.Sum(op.Mul(a, b), -1), -1) }

func (f PlanarStep) plane(g *nn.Graph, context *op.Node) plane {
	u, w := f.U.Apply(g, context), f.W.Apply(g, context)
	free := dot(w, u)
	c := op.Affine(dist.Scales{Min: 1e-3, Start: 1}.Apply(free), 1, -1)
	along := op.Div(op.Sub(c, free), op.Affine(dot(w, w), 1, 1e-12))
	return plane{op.MulAdd(along, w, u), w, f.B.Apply(g, context), c}
}

// logDet returns ln(1 + c (1 - t²)) for t = tanh(w·x + b).
func (p plane) logDet(t *op.Node) *op.Node {
	return op.Squeeze(op.Log1p(op.Mul(p.c, op.Affine(op.Square(t), -1, 1))), -1)
}

// Forward implements [Flow].
func (f PlanarStep) Forward(g *nn.Graph, x, context *op.Node) (y, logDet *op.Node) {
	p := f.plane(g, context)
	t := op.Tanh(op.Add(dot(p.w, x), p.b))
	return op.MulAdd(p.u, t, x), p.logDet(t)
}

// Inverse implements [Flow]. With s = w·x + b, it solves s + c tanh(s) = w·y + b.
func (f PlanarStep) Inverse(g *nn.Graph, y, context *op.Node) (x, logDet *op.Node) {
	p := f.plane(g, context)
	t := op.Tanh(op.TanhRoot(op.Add(dot(p.w, y), p.b), p.c))
	return op.Sub(y, op.Mul(p.u, t)), op.Neg(p.logDet(t))
}
