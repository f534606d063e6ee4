package sets

import (
	"fmt"
	"slices"

	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// ErrEmpty means that a population without particles reached something that has
// no value for it. It wraps [ssm.ErrData].
var ErrEmpty = fmt.Errorf("%w: the population is empty", ssm.ErrData)

// Batch is some populations in a graph. The axes before the last two are the batch.
type Batch struct {
	// Particles is …×P×D.
	Particles *op.Node
	// Weights (…×P) says how many times each particle counts; none is negative. A
	// particle of weight zero is padding, and may hold anything. Nil means all ones.
	Weights *op.Node

	// safe, if it is Particles, says that their padding is finite already.
	safe *op.Node
}

// With returns other particles (…×P×D') with the same weights.
func (b Batch) With(particles *op.Node) Batch { return Batch{Particles: particles, Weights: b.Weights} }

// The axis of the particles.
const across = -2

// column returns the weights as …×P×1, or nil.
func (b Batch) column() *op.Node {
	if b.Weights == nil {
		return nil
	}
	if shape := b.Particles.Shape(); len(shape) < 2 || !slices.Equal(b.Weights.Shape(), shape[:len(shape)-1]) {
		panic(fmt.Errorf("%w: particles of shape %v with weights of shape %v; want …×P×D and …×P", ssm.ErrShape, shape, b.Weights.Shape()))
	}
	return op.Unsqueeze(b.Weights, -1)
}

// total returns each population's weight (…×1). The batch has weights.
func (b Batch) total() *op.Node { return op.Sum(b.column(), across) }

// cleared returns the particles with finite padding.
func (b Batch) cleared() *op.Node {
	if w := b.column(); b.safe != b.Particles {
		return op.Mask(w, b.Particles)
	}
	return b.Particles
}

// reweighted returns the cleared particles with other weights.
func (b Batch) reweighted(weights *op.Node) Batch {
	particles := b.cleared()
	return Batch{particles, weights, particles}
}

// padded returns the particles with x in the place of the padding.
func (b Batch) padded(x float64) *op.Node {
	if b.Weights == nil {
		return b.Particles
	}
	return op.Select(b.column(), b.Particles, op.Full(b.Particles, x, op.Dim(b.Particles, -1)))
}

// inhabited gives the padding of each empty population a weight, so that every
// aggregation has a value. It serves results that only the particles will read.
func (b Batch) inhabited() Batch {
	if b.Weights == nil {
		return b
	}
	return b.reweighted(op.Select(b.total(), b.Weights, op.Full(b.Weights, 1)))
}

// need panics unless a part is complete.
func need(ok bool, message string) {
	if !ok {
		panic(fmt.Errorf("%w: %s", ssm.ErrSettings, message))
	}
}

func emptyError(what string) error { return fmt.Errorf("%w, so it has no %s", ErrEmpty, what) }

// forAll returns a value for each population (…×D) in a shape that broadcasts over its particles.
func forAll(x *op.Node) *op.Node { return op.Unsqueeze(x, across) }
