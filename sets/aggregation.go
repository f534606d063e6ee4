package sets

import (
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
)

// Aggregation is an invariant function: the order of the particles, and the padding, do not matter to it.
type Aggregation interface {
	// Aggregate returns a vector (…×D') for each population.
	Aggregate(g *nn.Graph, b Batch) *op.Node
}

func init() {
	nn.Register[Sum]("sets.Sum")
	nn.Register[Mean]("sets.Mean")
	nn.Register[Max]("sets.Max")
	nn.Register[Min]("sets.Min")
	nn.Register[LogSumExp]("sets.LogSumExp")
	nn.Register[LogMeanExp]("sets.LogMeanExp")
	nn.Register[Isomorphic]("sets.Isomorphic")
}

// Sum is Σ w z. That of an empty population is zero.
type Sum struct{}

// Aggregate implements [Aggregation].
func (Sum) Aggregate(_ *nn.Graph, b Batch) *op.Node {
	if b.Weights != nil {
		return op.WeightedSum(b.Weights, b.cleared())
	}
	return op.Sum(b.Particles, across)
}

// Mean is Σ w z / Σ w. An empty population has none.
type Mean struct{}

// Aggregate implements [Aggregation].
func (Mean) Aggregate(g *nn.Graph, b Batch) *op.Node {
	if b.Weights == nil {
		return op.Mean(b.Particles, across)
	}
	return op.Div(Sum{}.Aggregate(g, b), op.Require(b.total(), emptyError("mean")))
}

// Max is the greatest value in each column, whatever its positive weight. Tied
// particles share the gradient equally. That of an empty population is -Inf.
type Max struct{}

// Aggregate implements [Aggregation].
func (Max) Aggregate(_ *nn.Graph, b Batch) *op.Node { return op.Max(b.padded(math.Inf(-1)), across) }

// Min is like [Max] for the least value. That of an empty population is +Inf.
type Min struct{}

// Aggregate implements [Aggregation].
func (Min) Aggregate(_ *nn.Graph, b Batch) *op.Node { return op.Min(b.padded(math.Inf(1)), across) }

// LogSumExp is ln Σ w exp(z). It acts like a sum on small values and like the
// maximum on large ones, where it does not overflow. That of an empty population is -Inf.
type LogSumExp struct{}

// Aggregate implements [Aggregation].
func (LogSumExp) Aggregate(g *nn.Graph, b Batch) *op.Node {
	if b.Weights == nil {
		return op.LogSumExp(b.Particles, across)
	}
	// The weights multiply the exponentials: their logarithms would be lost beside large particles.
	top := op.StopGradient(Max{}.Aggregate(g, b))
	exps := op.Exp(op.Mask(b.column(), op.Sub(b.Particles, forAll(top))))
	return op.Add(op.Log(op.WeightedSum(b.Weights, exps)), top)
}

// LogMeanExp is [LogSumExp] less ln Σ w, so it does not drift with the size of
// the population. An empty population has none.
type LogMeanExp struct{}

// Aggregate implements [Aggregation].
func (LogMeanExp) Aggregate(g *nn.Graph, b Batch) *op.Node {
	sum := LogSumExp{}.Aggregate(g, b)
	if b.Weights == nil {
		return op.Affine(sum, 1, -math.Log(float64(op.Dim(b.Particles, across))))
	}
	return op.Sub(sum, op.Log(op.Require(b.total(), emptyError("mean"))))
}

// Isomorphic is a sum in another space, g(Σ w g⁻¹(z)) (corollary 8.1): a product
// if g is exp, for instance. That of an empty population is g(0).
type Isomorphic struct {
	// G and Inverse are g and g⁻¹. They may change the width and have parameters. See [Func].
	G, Inverse nn.Layer
}

// Aggregate implements [Aggregation].
func (a Isomorphic) Aggregate(g *nn.Graph, b Batch) *op.Node {
	need(a.G != nil && a.Inverse != nil, "a sum-isomorphic aggregation needs g and its inverse")
	return a.G.Apply(g, Sum{}.Aggregate(g, b.With(PerParticle{a.Inverse}.Combine(g, b))))
}

// Func makes a layer of a function such as [op.Log]. A file cannot hold a
// function, so a model that has one is read by [nn.LoadInto].
type Func func(x *op.Node) *op.Node

// Apply returns the function of the concatenated inputs.
func (f Func) Apply(_ *nn.Graph, x ...*op.Node) *op.Node { return f(op.Concat(-1, x...)) }
