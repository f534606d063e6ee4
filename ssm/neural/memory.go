package neural

import (
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
)

func init() {
	nn.Register[*Hybrid]("neural.Hybrid")
	nn.Register[NoiseDriven]("neural.NoiseDriven")
	nn.Register[Static]("neural.Static")
	nn.Register[PartialEmission]("neural.PartialEmission")
}

// Hybrid is an initial distribution and a transition for a state [z, h] with a
// random part z and a deterministic part h, the memory of a recurrent cell:
//
//	h' = Cell(h, Embed(z, u, x));  z' ~ Drawn(z, h')
//
// An input of width zero is not read, so this covers the VRNN, the SRNN and the
// RSSM. The memory starts at zero, and the cell's output is the prior's context.
type Hybrid struct {
	// Start is the distribution of the first z.
	Start Initial
	// Embed reads the inputs of [TransitionIn], with z as the state. If it is nil, Cell does.
	Embed nn.Layer
	Cell  nn.Cell
	// Drawn reads the z before and the cell's new output.
	Drawn dist.Network
}

// First implements [Initial].
func (p *Hybrid) First(g *nn.Graph, step Step) Prior {
	return remembering(p.Start.First(g, step).Drawn, nn.ZeroState(g, p.Cell, step.Rows))
}

// Next implements [Transition].
func (p *Hybrid) Next(g *nn.Graph, state *op.Node, step Step) Prior {
	z, memory := splitMemory(state, p.Cell)
	x := op.Nodes{z, step.Control, step.Observed}
	if p.Embed != nil {
		x = op.Nodes{p.Embed.Apply(g, x...)}
	}
	memory = p.Cell.Step(g, memory, x...)
	return remembering(p.Drawn.Given(g, z, memory[0]), memory)
}

// remembering returns the prior of a state that is a draw followed by a cell's memory.
func remembering(drawn dist.Distribution, memory op.Nodes) Prior {
	return Prior{Drawn: drawn, Context: memory[0], State: func(z *op.Node) *op.Node { return joinMemory(z, memory) }}
}

func joinMemory(z *op.Node, memory op.Nodes) *op.Node {
	return op.Concat(-1, append(op.Nodes{z}, memory...)...)
}

func splitMemory(state *op.Node, cell nn.Cell) (z *op.Node, memory op.Nodes) {
	parts := op.Split(state, -1, append([]int{op.Dim(state, -1) - MemoryWidth(cell)}, cell.Widths()...)...)
	return parts[0], parts[1:]
}

// MemoryWidth returns how many entries of a model's state a cell takes.
func MemoryWidth(cell nn.Cell) (n int) {
	for _, width := range cell.Widths() {
		n += width
	}
	return n
}

// NoiseDriven is an initial distribution and a transition for a state [z, h] in
// which independent noise drives a recurrent cell, as in STORN:
//
//	z' ~ N(0, I);  h' = Cell(h, z', u, x)
//
// The prior's context is the cell's output before the step.
type NoiseDriven struct {
	// N is the width of z.
	N int
	// Cell reads the inputs of [TransitionIn], with z as the state.
	Cell nn.Cell
}

// First implements [Initial]. It does not read the control, which drives the step after.
func (p NoiseDriven) First(g *nn.Graph, step Step) Prior {
	return p.after(g, nn.ZeroState(g, p.Cell, step.Rows), Step{Rows: step.Rows})
}

// Next implements [Transition].
func (p NoiseDriven) Next(g *nn.Graph, state *op.Node, step Step) Prior {
	_, memory := splitMemory(state, p.Cell)
	return p.after(g, memory, step)
}

func (p NoiseDriven) after(g *nn.Graph, memory op.Nodes, step Step) Prior {
	return Prior{Drawn: dist.StandardNormal(g, step.Rows, p.N), Context: memory[0], State: func(z *op.Node) *op.Node {
		return joinMemory(z, p.Cell.Step(g, memory, z, step.Control, step.Observed))
	}}
}

// Static is an initial distribution and a transition for a state [y, z] whose
// part y ~ N(0, I) is drawn once and stays. Other parts give z, and do not see y.
type Static struct {
	// N is the width of y.
	N          int
	Initial    Initial
	Transition Transition
}

// First implements [Initial]. It draws y and then what the inner part draws.
func (p Static) First(g *nn.Graph, step Step) Prior {
	inner := p.Initial.First(g, step)
	drawn := dist.Product{dist.StandardNormal(g, step.Rows, p.N), inner.Drawn}
	return Prior{Drawn: drawn, Context: inner.Context, State: func(drawn *op.Node) *op.Node {
		y, rest := p.split(drawn)
		return op.Concat(-1, y, inner.StateOf(rest))
	}}
}

// Next implements [Transition].
func (p Static) Next(g *nn.Graph, state *op.Node, step Step) Prior {
	y, z := p.split(state)
	inner := p.Transition.Next(g, z, step)
	return Prior{Drawn: inner.Drawn, Context: inner.Context, State: func(drawn *op.Node) *op.Node {
		return op.Concat(-1, y, inner.StateOf(drawn))
	}}
}

func (p Static) split(x *op.Node) (y, rest *op.Node) {
	parts := op.Split(x, -1, p.N, op.Dim(x, -1)-p.N)
	return parts[0], parts[1]
}

// PartialEmission is an emission that reads the state's entries from From up to, but not including, To.
type PartialEmission struct {
	Emission
	From, To int
}

// Emit implements [Emission].
func (p PartialEmission) Emit(g *nn.Graph, z *op.Node, step Step) dist.Distribution {
	return p.Emission.Emit(g, op.Slice(z, -1, p.From, p.To), step)
}

// StartAt implements [Starter].
func (p PartialEmission) StartAt(means []float64) {
	if inner, ok := p.Emission.(Starter); ok {
		inner.StartAt(means)
	}
}
