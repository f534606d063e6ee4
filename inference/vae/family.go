package vae

import (
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
)

// family gives coordinates to the distributions that an encoder's head can
// produce, so that each example's can be kept and optimised on its own.
type family interface {
	// locate returns the coordinates of the head's distribution for raw.
	locate(g *nn.Graph, raw *op.Node) *op.Node
	// member returns the distribution at some coordinates.
	member(g *nn.Graph, at *op.Node) dist.Distribution
	// move returns the coordinates after a step, which has freedom entries.
	move(at, step *op.Node) *op.Node
	freedom() int
}

func familyOf(head dist.Head) family {
	switch h := head.(type) {
	case dist.NormalHead:
		return gaussians{head, h.N, false}
	case dist.FullNormalHead:
		return gaussians{head, h.N, true}
	}
	return headInputs{head}
}

// headInputs is any head's family, with its inputs as the coordinates.
type headInputs struct{ head dist.Head }

func (f headInputs) locate(_ *nn.Graph, raw *op.Node) *op.Node { return raw }

func (f headInputs) member(g *nn.Graph, at *op.Node) dist.Distribution { return f.head.Apply(g, at) }

func (f headInputs) move(at, step *op.Node) *op.Node { return op.Add(at, step) }

func (f headInputs) freedom() int { return f.head.Inputs() }

// gaussians has the mean and then the scales, or the whole factor L, as its
// coordinates. A step (d, s, b) gives the mean + L d and the factor L M, where M
// has exp(s/√2) on its diagonal and b below. The Fisher information of such a
// step is the identity, so the gradient with respect to it is the natural
// gradient, and no step can lose positive definiteness.
type gaussians struct {
	head dist.Head
	n    int
	full bool
}

func (f gaussians) locate(g *nn.Graph, raw *op.Node) *op.Node {
	d := f.head.Apply(g, raw)
	if f.full {
		return f.join(dist.Moments(d))
	}
	return f.join(d.Mean(), op.Broadcast(d.(dist.Normal).Scale, d.Mean().Shape()...))
}

func (f gaussians) join(mean, spread *op.Node) *op.Node {
	return op.Concat(-1, mean, op.Reshape(spread, op.Dim(mean, 0), -1))
}

func (f gaussians) split(at *op.Node) (mean, spread *op.Node) {
	parts := op.Split(at, -1, f.n, op.Dim(at, -1)-f.n)
	if f.full {
		parts[1] = op.Unflatten(parts[1], f.n)
	}
	return parts[0], parts[1]
}

func (f gaussians) member(_ *nn.Graph, at *op.Node) dist.Distribution {
	mean, spread := f.split(at)
	if f.full {
		return dist.FullNormal{Loc: mean, Lower: spread}
	}
	return dist.Normal{Loc: mean, Scale: spread}
}

func (f gaussians) move(at, step *op.Node) *op.Node {
	mean, spread := f.split(at)
	parts := op.Split(step, -1, f.n, f.n, f.freedom()-2*f.n)
	stretch := op.Exp(op.Scale(parts[1], 1/math.Sqrt2))
	if f.full {
		return f.join(op.Add(mean, op.MatVec(spread, parts[0])), op.BatchMatMul(spread, op.FillLower(stretch, parts[2])))
	}
	return f.join(op.MulAdd(spread, parts[0], mean), op.Mul(spread, stretch))
}

func (f gaussians) freedom() int {
	if f.full {
		return f.n * (f.n + 3) / 2
	}
	return 2 * f.n
}
