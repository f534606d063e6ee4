package nn

import (
	"fmt"
	"slices"

	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Cell is one step of a recurrent network.
type Cell interface {
	// Widths returns the widths of the parts of the state. The first part is the output.
	Widths() []int
	// Step returns the next state.
	Step(g *Graph, state op.Nodes, x ...*op.Node) op.Nodes
}

func init() {
	Register[*RNN]("nn.RNN")
	Register[*GRU]("nn.GRU")
	Register[*LSTM]("nn.LSTM")
}

// RNN is the cell h' = f(Input(x) + Hidden(h)).
type RNN struct {
	Input, Hidden *Linear
	Activation    Activation
}

// NewRNN returns a plain recurrent cell with a tanh activation.
func NewRNN(in In, width int) *RNN {
	return &RNN{NewLinear(in, width), unbiased(width, width), Tanh}
}

func unbiased(in, out int) *Linear { return &Linear{Weights: NewLinear(In{in}, out).Weights} }

func stateWidth(hidden *Linear) int { return hidden.Weights[0].shape[0] }

// Widths returns the width of h.
func (c *RNN) Widths() []int { return []int{stateWidth(c.Hidden)} }

// Step returns the next h.
func (c *RNN) Step(g *Graph, state op.Nodes, x ...*op.Node) op.Nodes {
	return op.Nodes{c.Activation.Apply(g, op.Add(c.Input.Apply(g, x...), c.Hidden.Apply(g, state[0])))}
}

// GRU is a gated recurrent unit, in the form of [op.GRU].
type GRU struct{ Input, Hidden *Linear }

// NewGRU returns a gated recurrent unit.
func NewGRU(in In, width int) *GRU {
	return &GRU{NewLinear(in, 3*width), NewLinear(In{width}, 3*width)}
}

// Widths returns the width of h.
func (c *GRU) Widths() []int { return []int{stateWidth(c.Hidden)} }

// Step returns the next h.
func (c *GRU) Step(g *Graph, state op.Nodes, x ...*op.Node) op.Nodes {
	hidden := c.Hidden.Apply(g, state[0])
	return op.Nodes{op.GRU(op.Broadcast(c.Input.Apply(g, x...), hidden.Shape()...), hidden, state[0])}
}

// LSTM is a long short-term memory cell. Its linear maps give the input, forget
// and output gates and the candidate, in that order. The forget gate has a
// constant bias of one, so that a new cell remembers.
type LSTM struct{ Input, Hidden *Linear }

// NewLSTM returns a long short-term memory cell.
func NewLSTM(in In, width int) *LSTM { return &LSTM{NewLinear(in, 4*width), unbiased(width, 4*width)} }

// Widths returns the widths of the output h and of the memory c.
func (c *LSTM) Widths() []int { return []int{stateWidth(c.Hidden), stateWidth(c.Hidden)} }

// Step returns the next h and c.
func (c *LSTM) Step(g *Graph, state op.Nodes, x ...*op.Node) op.Nodes {
	n := stateWidth(c.Hidden)
	gates := op.Split(op.Add(c.Input.Apply(g, x...), c.Hidden.Apply(g, state[0])), -1, n, n, n, n)
	memory := op.MulAdd(op.Sigmoid(op.Affine(gates[1], 1, 1)), state[1], op.Mul(op.Sigmoid(gates[0]), op.Tanh(gates[3])))
	return op.Nodes{op.Mul(op.Sigmoid(gates[2]), op.Tanh(memory)), memory}
}

// ZeroState returns the state of zeros that a cell starts from, for a batch of the given number of rows.
func ZeroState(g *Graph, cell Cell, rows int) (state op.Nodes) {
	for _, width := range cell.Widths() {
		state = append(state, g.Full(0, rows, width))
	}
	return state
}

// Recurrent runs cells over sequences from a state of zeros: forward in time,
// backward, or with both cells in both directions.
type Recurrent struct {
	Forward, Backward Cell
}

// Width returns the width of the output.
func (r Recurrent) Width() (n int) {
	for _, c := range []Cell{r.Forward, r.Backward} {
		if c != nil {
			n += c.Widths()[0]
		}
	}
	return n
}

// Apply returns the outputs (T×B×Width) for sequences x (each T×B×N, or nil),
// the forward cell's first. lengths is as in [op.Loop], and may be nil.
func (r Recurrent) Apply(g *Graph, lengths *op.Node, x ...*op.Node) *op.Node {
	first := slices.IndexFunc(x, func(n *op.Node) bool { return n != nil })
	if first < 0 {
		panic(fmt.Errorf("%w: a recurrent network has no input", ssm.ErrShape))
	}
	var outputs op.Nodes
	for i, cell := range []Cell{r.Forward, r.Backward} {
		if cell == nil {
			continue
		}
		loop := op.Loop{Carry: ZeroState(g, cell, op.Dim(x[first], 1)), Inputs: x, Reverse: i == 1, Lengths: lengths}
		_, h := op.Scan(loop, func(state, x op.Nodes) (next, outputs op.Nodes) {
			next = cell.Step(g, state, x...)
			return next, next[:1]
		})
		outputs = append(outputs, h[0])
	}
	return op.Concat(-1, outputs...)
}
