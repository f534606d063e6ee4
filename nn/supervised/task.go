package supervised

import (
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
)

// Task is what a network's output means: a [Regression], a [Classification] or
// a [Likelihood]. For another loss, write a [dist.Head] whose log density is its negative.
type Task interface {
	// Outputs returns the width that the network's output must have.
	Outputs() int

	// support returns the kind of each column of the target.
	support() []dist.Support
	// loss returns, for each example, what is minimised and what is reported. The
	// targets y are standardised by the given scales, and mask is zero where one is missing.
	loss(g *nn.Graph, raw, y, mask *op.Node, units nn.Standardiser) (minimised, reported *op.Node)
	// lossUnit is what takes the reported loss to the data's units, which float32 may not hold.
	lossUnit(units nn.Standardiser) float64
	// predict returns the prediction in the model's units.
	predict(g *nn.Graph, raw *op.Node) *op.Node
}

func init() {
	nn.Register[Regression]("supervised.Regression")
	nn.Register[Classification]("supervised.Classification")
	nn.Register[Likelihood]("supervised.Likelihood")
}

// Regression predicts N real numbers by least squares. Training weighs the
// columns alike, whatever their units. The reported loss is the squared error in
// the data's units, added up over the columns.
type Regression struct{ N int }

// Outputs returns N.
func (t Regression) Outputs() int { return t.N }

func (t Regression) support() []dist.Support { return make([]dist.Support, t.N) }

func (t Regression) loss(g *nn.Graph, raw, y, mask *op.Node, units nn.Standardiser) (minimised, reported *op.Node) {
	squares := op.Square(op.Mask(mask, op.Sub(raw, y)))
	shares, largest := make([]float64, t.N), slices.Max(units.Scale)
	for j, scale := range units.Scale {
		shares[j] = (scale / largest) * (scale / largest)
	}
	return op.Mean(squares, -1), op.Sum(op.Mul(squares, g.Const(shares, t.N)), -1)
}

func (Regression) lossUnit(units nn.Standardiser) float64 {
	largest := slices.Max(units.Scale)
	return largest * largest
}

func (Regression) predict(_ *nn.Graph, raw *op.Node) *op.Node { return raw }

// Likelihood predicts a distribution of the target. The loss is the negative
// log likelihood in nats, as a density in the data's units.
type Likelihood struct{ Head dist.Head }

// Outputs returns the number of the head's inputs.
func (t Likelihood) Outputs() int { return t.Head.Inputs() }

func (t Likelihood) support() []dist.Support { return t.Head.Support() }

func (t Likelihood) loss(g *nn.Graph, raw, y, mask *op.Node, units nn.Standardiser) (minimised, reported *op.Node) {
	minimised = op.Neg(t.Head.Apply(g, raw).LogProb(y, mask))
	return minimised, op.Add(minimised, op.Sum(op.Mul(mask, g.Const(units.LogScales(), len(units.Scale))), -1))
}

func (Likelihood) lossUnit(nn.Standardiser) float64 { return 1 }

func (t Likelihood) predict(g *nn.Graph, raw *op.Node) *op.Node { return t.Head.Apply(g, raw).Mean() }

// Classification predicts the probabilities of the classes 0 to Classes-1. The
// target is one column that holds the class, and the loss is the cross entropy in nats.
type Classification struct{ Classes int }

func (t Classification) likelihood() Likelihood {
	return Likelihood{dist.CategoricalHead{Classes: t.Classes}}
}

// Outputs returns the number of classes.
func (t Classification) Outputs() int { return t.Classes }

func (t Classification) support() []dist.Support { return t.likelihood().support() }

func (t Classification) loss(g *nn.Graph, raw, y, mask *op.Node, units nn.Standardiser) (minimised, reported *op.Node) {
	return t.likelihood().loss(g, raw, y, mask, units)
}

func (Classification) lossUnit(nn.Standardiser) float64 { return 1 }

func (Classification) predict(_ *nn.Graph, raw *op.Node) *op.Node { return op.Softmax(raw, -1) }

// headOf returns the head of a task that predicts a distribution, or nil.
func headOf(t Task) dist.Head {
	switch t := t.(type) {
	case Likelihood:
		return t.Head
	case Classification:
		return t.likelihood().Head
	}
	return nil
}
