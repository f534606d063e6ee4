package op

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/nn/internal/stock"
	"github.com/latent/latent/ssm"
)

// scan is the op behind Scan and behind its gradient, which is a scan too.
//
// The body is built in the graph around it, so that it can use outside nodes
// freely. Its carries and inputs are nodes that stand for a value at the
// current step; the body is whatever is computed from those. A TapeMachine,
// which runs every node, thus also computes the first step once on its own.
type scan struct {
	steps   int
	reverse bool
	open    bool  // the body is being built
	start   int64 // no older node depends on the body's carries and inputs

	carries, inputs []binding
	next, captured  Nodes
	results         []result

	inside map[*Node]bool // for the nodes looked at: whether they differ from step to step
	tuple  *operation
}

// binding says that a node of the body takes its values from a node outside.
type binding struct{ node, source *Node }

// result is an output of a scan: what becomes of a node's values.
type result struct {
	kind  resultKind
	node  *Node
	carry int // which carry, for the last value
}

type resultKind int

const (
	last resultKind = iota
	stacked
	summed
)

func newScan(g *gorgonia.ExprGraph, steps int, reverse bool) *scan {
	nodes := g.AllNodes()
	return &scan{steps: steps, reverse: reverse, open: true, start: nodes[len(nodes)-1].ID() + 1, inside: map[*Node]bool{}}
}

// standIn returns a node of the body that takes its values from source.
func (s *scan) standIn(source *Node, shape []int) binding {
	o := &operation{loop: s, rule: rule{name: "Scan.step", in: Nodes{source}, lower: func(b *plan.Block, in values) values {
		return values{b.Reshape(in[0], 1, in[0].Rows*in[0].Cols).Columns(0, size(shape))}
	}}}
	s.inside[o.add(source.Dtype(), shape, o.in)] = true
	return binding{o.node, o.in[0]}
}

func (s *scan) addCarry(init *Node) *Node {
	floatType("Scan", init)
	s.carries = append(s.carries, s.standIn(init, init.Shape()))
	return s.carries[len(s.carries)-1].node
}

func (s *scan) addInput(seq *Node) *Node {
	if seq.Dims() == 0 || Dim(seq, 0) != s.steps {
		fail("Scan", "an input has shape %v, want %d steps", seq.Shape(), s.steps)
	}
	s.inputs = append(s.inputs, s.standIn(seq, seq.Shape()[1:]))
	return s.inputs[len(s.inputs)-1].node
}

// close finds the body and adds the scan's node. The gradient of a scan gives
// that scan as forward, and reads the nodes of its body as further inputs.
func (s *scan) close(next, outputs Nodes, forward *scan) {
	s.open, s.next = false, next
	var visit func(n *Node) bool
	visit = func(n *Node) bool {
		inside, seen := s.inside[n]
		switch {
		case seen:
		case forward != nil && forward.holds(n):
			inside = true
			s.inputs = append(s.inputs, binding{n, forward.history(n)})
		case n.ID() >= s.start && own(n).loop == nil:
			r := ruleOf(n)
			if r == nil {
				break
			}
			inside = stock.Describe(n).Random()
			for _, in := range r.in {
				inside = visit(in) || inside
			}
			if inside {
				s.capture(r.in...)
			}
		}
		s.inside[n] = inside
		return inside
	}
	for _, root := range slices.Concat(next, outputs) {
		if root != nil && !visit(root) {
			s.capture(root)
		}
	}
	_, sources := s.arguments()
	dt := sources[0].Dtype()
	if i := slices.IndexFunc(sources, func(n *Node) bool { return isFloat(n.Dtype()) }); i >= 0 {
		dt = sources[i].Dtype()
	}
	s.tuple = newTuple(rule{name: "Scan", in: sources, lower: s.lower, grad: s.grad}, dt)
}

func (s *scan) capture(nodes ...*Node) {
	for _, n := range nodes {
		if !s.inside[n] && !slices.Contains(s.captured, n) {
			s.captured = append(s.captured, n)
		}
	}
}

// arguments returns the nodes from which the body is computed, and for each the scan's input.
func (s *scan) arguments() (nodes, sources Nodes) {
	for _, b := range slices.Concat(s.carries, s.inputs) {
		nodes, sources = append(nodes, b.node), append(sources, b.source)
	}
	return append(nodes, s.captured...), append(sources, s.captured...)
}

// holds reports whether n is a node of the body, which may be an output of a
// tuple that the body itself does not read.
func (s *scan) holds(n *Node) bool {
	return s.inside[n] || own(n).of != nil && s.inside[own(n).of.node]
}

// history returns the values of a node of the body at all steps.
func (s *scan) history(n *Node) *Node {
	if i := slices.IndexFunc(s.inputs, func(b binding) bool { return b.node == n }); i >= 0 {
		return s.inputs[i].source
	}
	return s.output(result{kind: stacked, node: n})
}

// output returns the node of a result, which it adds to the scan if need be.
func (s *scan) output(r result) *Node {
	if i := slices.Index(s.results, r); i >= 0 {
		return s.tuple.outputs[i]
	}
	shape := r.node.Shape()
	if r.kind == stacked {
		shape = slices.Insert(shape, 0, s.steps)
	}
	s.results = append(s.results, r)
	return s.tuple.addElement(r.node.Dtype(), shape)
}

func (s *scan) lower(b *plan.Block, in values) (out values) {
	loop, body := b.Loop(s.steps, s.reverse), lowered{}
	nodes, _ := s.arguments()
	for i, n := range nodes {
		switch rows, cols := matrixShape(n.Shape()); {
		case i < len(s.carries):
			body[n] = loop.Carry(in[i])
		case i < len(s.carries)+len(s.inputs):
			body[n] = loop.Slice(in[i], rows, cols)
		default:
			body[n] = loop.Capture(in[i])
		}
	}
	roots := slices.Clone(s.next)
	for _, r := range s.results {
		roots = append(roots, r.node)
	}
	body.lower(&loop.Body, roots)

	var final values
	for i, n := range s.next {
		final = append(final, loop.Next(i, body[n]))
	}
	for _, r := range s.results {
		switch r.kind {
		case last:
			out = append(out, final[r.carry])
		case stacked:
			out = append(out, loop.Stack(body[r.node]))
		case summed:
			out = append(out, loop.Sum(body[r.node]))
		}
	}
	loop.End()
	return out
}

// grad builds the scan that runs the body's gradient the other way. It carries
// the gradients of the carries, stacks those of the inputs and sums those of the captured nodes.
func (s *scan) grad(_, g Nodes, need []bool) Nodes {
	for n, inside := range s.inside {
		if inside && stock.Describe(n).Stateful() {
			panic(fmt.Errorf("%w: gorgonia's %v remembers one evaluation only, so it has no gradient inside a Scan", ssm.ErrCapability, n.Op()))
		}
	}
	back := newScan(s.tuple.node.Graph(), s.steps, !s.reverse)
	var outputs, seeds Nodes
	lastGrads := make(Nodes, len(s.next))
	for i, r := range s.results[:len(g)] {
		switch {
		case g[i] == nil:
		case r.kind == last:
			lastGrads[r.carry] = g[i]
		case r.kind == stacked:
			outputs, seeds = append(outputs, r.node), append(seeds, back.addInput(g[i]))
		default:
			outputs, seeds = append(outputs, r.node), append(seeds, g[i])
		}
	}
	nodes, sources := s.arguments()
	carries := len(s.carries)
	for i, init := range orZeros(lastGrads, sources[:carries]) {
		outputs, seeds = append(outputs, s.next[i]), append(seeds, back.addCarry(init))
	}
	wrt := slices.Clone(nodes)
	for i := carries; i < len(wrt); i++ {
		if !need[i] {
			wrt[i] = nil
		}
	}
	grads := backprop(outputs, seeds, wrt, func(n *Node) bool { return slices.Contains(nodes, n) })
	copy(grads, orZeros(grads, sources[:carries]))
	back.close(slices.Clone(grads[:carries]), grads[carries:], s)

	for i, d := range grads {
		switch {
		case d == nil:
		case i < carries:
			grads[i] = back.output(result{last, d, i})
		case i < carries+len(s.inputs):
			grads[i] = back.output(result{kind: stacked, node: d})
		default:
			grads[i] = back.output(result{kind: summed, node: d})
		}
	}
	return grads
}
