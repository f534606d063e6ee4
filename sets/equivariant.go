package sets

import (
	"fmt"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Combiner is an equivariant function: reordering the particles reorders its results in the same way.
type Combiner interface {
	// Combine returns a vector (…×P×D') for each particle. Those of the padding mean nothing.
	Combine(g *nn.Graph, b Batch) *op.Node
}

func init() {
	nn.Register[PerParticle]("sets.PerParticle")
	nn.Register[Equivariant]("sets.Equivariant")
	nn.Register[Contextual]("sets.Contextual")
	nn.Register[Chain]("sets.Chain")
	nn.Register[Softmax]("sets.Softmax")
	nn.Register[Relative]("sets.Relative")
}

// PerParticle applies a layer to each particle alone.
type PerParticle struct{ Layer nn.Layer }

// Combine implements [Combiner].
func (c PerParticle) Combine(g *nn.Graph, b Batch) *op.Node {
	if b.Weights == nil {
		return c.Layer.Apply(g, b.Particles)
	}
	// Padding outside the layer's domain would put NaN into its gradient. The mean lies inside.
	mean := op.StopGradient(Mean{}.Aggregate(g, b.inhabited()))
	return c.Layer.Apply(g, op.Select(b.column(), b.Particles, forAll(mean)))
}

// Equivariant is the layer σ(z - α(Z)) of equation 8.6.
type Equivariant struct {
	// Aggregation is α. Its result has the particles' width.
	Aggregation Aggregation
	// Layer is σ. Nil means the identity.
	Layer nn.Layer
}

// NewEquivariant returns an equivariant layer whose σ is a linear map and an activation.
func NewEquivariant(a Aggregation, in, out int, activation nn.Activation) Equivariant {
	return Equivariant{a, nn.Sequential{nn.NewLinear(nn.In{in}, out), activation}}
}

// Combine implements [Combiner].
func (c Equivariant) Combine(g *nn.Graph, b Batch) *op.Node {
	if c.Layer == nil {
		return c.subtract(g, b)
	}
	return c.Layer.Apply(g, c.subtract(g, b))
}

func (c Equivariant) subtract(g *nn.Graph, b Batch) *op.Node {
	if _, ok := c.Aggregation.(Max); ok && b.Weights == nil {
		return op.LessMax(b.Particles)
	}
	particles, aggregate := withAggregate(g, b, c.Aggregation)
	if op.Dim(aggregate, -1) != op.Dim(particles, -1) {
		panic(fmt.Errorf("%w: an equivariant layer cannot subtract an aggregate of width %d from particles of width %d; use a Contextual",
			ssm.ErrShape, op.Dim(aggregate, -1), op.Dim(particles, -1)))
	}
	return op.Sub(particles, aggregate)
}

// Contextual is the layer σ(z, α(Z)). Unlike [Equivariant] it can keep where
// the population lies, and its aggregation may have any width.
type Contextual struct {
	Aggregation Aggregation
	// Layer takes a particle and the aggregate.
	Layer nn.Layer
}

// Combine implements [Combiner].
func (c Contextual) Combine(g *nn.Graph, b Batch) *op.Node {
	particles, aggregate := withAggregate(g, b, c.Aggregation)
	return c.Layer.Apply(g, particles, aggregate)
}

// withAggregate returns the particles and their aggregate (…×1×D'), both fit for a layer to read.
func withAggregate(g *nn.Graph, b Batch, a Aggregation) (particles, aggregate *op.Node) {
	need(a != nil, "an equivariant layer needs an aggregation")
	b = b.inhabited()
	return b.Particles, forAll(a.Aggregate(g, b))
}

// Chain applies one combiner after another.
type Chain []Combiner

// Combine implements [Combiner].
func (c Chain) Combine(g *nn.Graph, b Batch) *op.Node {
	for _, step := range c {
		b = b.With(step.Combine(g, b))
	}
	return b.Particles
}

// Relative turns scores s into exp(s - max s): the best particle gets 1, however many there are.
type Relative struct{}

// Combine implements [Combiner].
func (Relative) Combine(g *nn.Graph, b Batch) *op.Node {
	return op.Exp(op.Mask(b.column(), Equivariant{Aggregation: Max{}}.Combine(g, b)))
}

// Softmax turns scores s into exp(s) / Σ w exp(s), whose [Sum] is 1.
type Softmax struct{}

// Combine implements [Combiner].
func (Softmax) Combine(g *nn.Graph, b Batch) *op.Node {
	if b.Weights == nil {
		return op.Softmax(b.Particles, across)
	}
	b = b.inhabited()
	relative := Relative{}.Combine(g, b)
	return op.Div(relative, forAll(Sum{}.Aggregate(g, b.With(relative))))
}
