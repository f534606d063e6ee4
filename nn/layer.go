package nn

import (
	"fmt"
	"math"

	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Layer is a function with parameters. It works on the last axis of its
// inputs; the axes before it are the batch, and broadcast.
type Layer interface {
	Apply(g *Graph, x ...*op.Node) *op.Node
}

// In lists the widths of a layer's inputs. A layer of several inputs equals one
// of their concatenation but is faster. An input of width zero is not read.
type In []int

func init() {
	Register[*Linear]("nn.Linear")
	Register[*MLP]("nn.MLP")
	Register[Sequential]("nn.Sequential")
	Register[Sum]("nn.Sum")
	Register[Scaled]("nn.Scaled")
	Register[Activation]("nn.Activation")
	Register[Dropout]("nn.Dropout")
}

// Linear is the affine map Σ x[i] Weights[i] + Bias.
type Linear struct {
	Weights []*Param // in[i]×out; nil for an input of width zero
	Bias    *Param   // out; nil for none
}

// NewLinear returns a linear layer whose weights start uniform within ±1/√(total
// width of the inputs), and whose bias starts at zero.
func NewLinear(in In, out int) *Linear {
	total := 0
	for _, n := range in {
		total += n
	}
	l := &Linear{Weights: make([]*Param, len(in)), Bias: NewParam(Constant(0), out)}
	for i, n := range in {
		if n != 0 {
			l.Weights[i] = NewParam(Uniform(1/math.Sqrt(float64(total))), n, out)
		}
	}
	return l
}

// Zero makes the weights start at zero, and returns l. Inside a loop over time
// it keeps an untrained layer from making the state grow without bound.
func (l *Linear) Zero() *Linear {
	for _, w := range l.Weights {
		if w != nil {
			w.Init = Constant(0)
		}
	}
	return l
}

// Apply returns the map of x. A nil input counts as zeros, and at the end needs no place among the weights.
func (l *Linear) Apply(g *Graph, x ...*op.Node) (y *op.Node) {
	for len(x) > len(l.Weights) && x[len(x)-1] == nil {
		x = x[:len(x)-1]
	}
	if len(x) != len(l.Weights) {
		panic(fmt.Errorf("%w: a linear layer of %d inputs got %d", ssm.ErrShape, len(l.Weights), len(x)))
	}
	if l.Bias != nil {
		y = g.Param(l.Bias)
	}
	// The first input comes last, because it is most often the recurrent one:
	// a loop computes the sum of the others for many steps at once.
	for i := len(x) - 1; i >= 0; i-- {
		if x[i] != nil && l.Weights[i] != nil {
			y = plus(y, op.MatMul(x[i], g.Param(l.Weights[i])))
		}
	}
	return y
}

func plus(a, b *op.Node) *op.Node {
	if a == nil {
		return b
	}
	return op.Add(a, b)
}

// Activation is an element-wise layer. The zero value is the identity.
type Activation string

// The activations.
const (
	Identity Activation = ""
	ReLU     Activation = "relu"
	ELU      Activation = "elu"
	Tanh     Activation = "tanh"
	Sigmoid  Activation = "sigmoid"
	Softsign Activation = "softsign"
	Softplus Activation = "softplus"
)

var activations = map[Activation]func(*op.Node) *op.Node{
	Identity: func(x *op.Node) *op.Node { return x },
	ReLU:     op.ReLU, ELU: op.ELU, Tanh: op.Tanh, Sigmoid: op.Sigmoid, Softsign: op.Softsign, Softplus: op.Softplus,
}

// Apply returns the activation of the concatenated inputs.
func (a Activation) Apply(_ *Graph, x ...*op.Node) *op.Node {
	f, ok := activations[a]
	if !ok {
		panic(fmt.Errorf("%w: unknown activation %q", ssm.ErrSettings, string(a)))
	}
	return f(op.Concat(-1, x...))
}

// Dropout is a layer that, during training, zeroes each element with this
// probability and scales the others up to keep the mean.
type Dropout float64

// Apply returns the concatenated inputs with some elements dropped.
func (d Dropout) Apply(g *Graph, x ...*op.Node) *op.Node {
	if !(d >= 0 && d < 1) {
		panic(fmt.Errorf("%w: dropout %v is not in [0, 1)", ssm.ErrSettings, float64(d)))
	}
	y := op.Concat(-1, x...)
	if d == 0 || !g.Training() {
		return y
	}
	keep := op.Greater(g.Uniform(y.Shape()...), g.Full(float64(d)))
	return op.Mul(y, op.Scale(keep, 1/(1-float64(d))))
}

// MLP is a multi-layer perceptron: linear layers with an activation and dropout
// between them, and none after the last.
type MLP struct {
	Layers     []*Linear
	Activation Activation
	Dropout    Dropout
}

// NewMLP returns a perceptron whose layers have the given output widths.
func NewMLP(in In, activation Activation, widths ...int) *MLP {
	if len(widths) == 0 {
		panic(fmt.Errorf("%w: a perceptron needs the width of its output", ssm.ErrShape))
	}
	m := &MLP{Activation: activation}
	for _, out := range widths {
		m.Layers, in = append(m.Layers, NewLinear(in, out)), In{out}
	}
	return m
}

// Apply returns the last layer's output.
func (m *MLP) Apply(g *Graph, x ...*op.Node) *op.Node {
	y := m.Layers[0].Apply(g, x...)
	for _, l := range m.Layers[1:] {
		y = l.Apply(g, m.Dropout.Apply(g, m.Activation.Apply(g, y)))
	}
	return y
}

// Sequential is a chain of layers, of which the first takes the inputs.
type Sequential []Layer

// Apply returns the last layer's output.
func (s Sequential) Apply(g *Graph, x ...*op.Node) *op.Node {
	for _, l := range s {
		x = op.Nodes{l.Apply(g, x...)}
	}
	return op.Concat(-1, x...)
}

// Sum is the sum of layers that take the same inputs, such as a linear map and a correction to it.
type Sum []Layer

// Apply returns the sum of the layers' outputs.
func (s Sum) Apply(g *Graph, x ...*op.Node) (y *op.Node) {
	for _, l := range s {
		y = plus(y, l.Apply(g, x...))
	}
	return y
}

// Scaled is a layer times a constant. A small factor makes it start near zero and learn slowly.
type Scaled struct {
	Layer  Layer
	Factor float64
}

// Apply returns the layer's output times the factor.
func (s Scaled) Apply(g *Graph, x ...*op.Node) *op.Node {
	return op.Scale(s.Layer.Apply(g, x...), s.Factor)
}
