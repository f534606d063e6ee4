package op

import (
	"slices"

	"gorgonia.org/gorgonia"
)

// Loop describes the loop that [Scan] runs.
type Loop struct {
	// Carry holds the values that the first step receives.
	Carry Nodes
	// Inputs are sequences, with time as their first axis. A nil one stays nil in the body.
	Inputs Nodes
	// Steps is the number of steps. Zero means the length of the inputs.
	Steps int
	// Reverse runs from the last step to the first. Outputs stay in the order of time.
	Reverse bool
	// Lengths, if not nil, holds the lengths of B sequences that are padded at
	// their ends. Inputs must then be T×B×…, unless they come from [Unpadded], and
	// carries and outputs B×…. The body must not mix the sequences.
	//
	// At a padded step a sequence's carries pass unchanged and its outputs are zero.
	// Its inputs there may hold anything: in their place the body sees the
	// sequence's first step of the loop again, or step 0 if its length is zero.
	Lengths *Node
}

// Scan runs body once for each step, and returns the carries after the last
// step and the outputs of all steps, stacked along a new first axis.
//
// body receives the carries and the step's part of each input, and returns the
// next carries and the step's outputs, of which some may be nil. It is called
// once, to build its graph, so the size of a graph does not depend on the
// number of steps. It may use any node from outside, any op, and other scans;
// what does not depend on the step is computed once. Its own nodes must not be
// used outside, and a user's own op in it must keep no state between calls.
func Scan(loop Loop, body func(carry, inputs Nodes) (next, outputs Nodes)) (final, outputs Nodes) {
	given := slices.DeleteFunc(slices.Concat(loop.Carry, loop.Inputs), func(n *Node) bool { return n == nil })
	if len(given) == 0 || slices.Contains(loop.Carry, nil) {
		fail("Scan", "want a carry or an input, and no nil carry")
	}
	if loop.Steps == 0 && len(given) > len(loop.Carry) {
		loop.Steps = Dim(given[len(loop.Carry)], 0)
	}
	if loop.Steps < 1 {
		fail("Scan", "%d steps", loop.Steps)
	}
	s := newScan(graphOf("Scan", given...), loop.Steps, loop.Reverse)
	var pad padding
	if loop.Lengths != nil {
		pad = newPadding(s, loop.Lengths)
	}
	carry, inputs := make(Nodes, len(loop.Carry)), make(Nodes, len(loop.Inputs))
	for i, init := range loop.Carry {
		carry[i] = s.addCarry(init)
	}
	for i, seq := range loop.Inputs {
		if seq != nil {
			inputs[i] = pad.input(s.addInput(seq), seq)
		}
	}
	seen := make(Nodes, len(carry))
	for i, c := range carry {
		seen[i] = pad.carry(c, loop.Carry[i])
	}

	next, outputs := body(seen, inputs)
	if slices.Contains(next, nil) || !slices.EqualFunc(next, carry, sameShape) {
		fail("Scan", "the body must return carries of shapes %v", shapes(carry))
	}
	next, outputs = slices.Clone(next), slices.Clone(outputs)
	for i := range next {
		next[i] = pad.keep(next[i], carry[i])
	}
	for i, y := range outputs {
		if y != nil {
			outputs[i] = pad.keep(y, nil)
		}
	}
	s.close(next, outputs, nil)

	for i, n := range next {
		final = append(final, s.output(result{last, n, i}))
	}
	for i, y := range outputs {
		if y != nil {
			outputs[i] = s.output(result{kind: stacked, node: y})
		}
	}
	return final, outputs
}

// Unpadded marks an input of a loop with lengths that has no row for each
// sequence, such as one that they all share. The body sees its steps as they are.
func Unpadded(seq *Node) *Node {
	if seq == nil {
		return nil
	}
	marked := identity(seq)
	own(marked).unpadded = true
	return marked
}

// PerStep returns a value of the given shape that is new at each step of every
// [Scan] whose body is being built in g. It asks source for one tensor with a
// leading axis for each of those loops. Noise gets into a loop this way.
func PerStep(g *gorgonia.ExprGraph, shape []int, source func(shape []int) *Node) *Node {
	var loops []*scan
	var steps []int
	for _, n := range g.AllNodes() {
		if o, ok := n.Op().(*operation); ok && o.loop != nil && o.loop.open && !slices.Contains(loops, o.loop) {
			loops, steps = append(loops, o.loop), append(steps, o.loop.steps)
		}
	}
	n := source(slices.Concat(steps, shape))
	for _, s := range loops {
		n = s.addInput(n)
	}
	return n
}

// padding hides the steps that lie past the end of a sequence. The zero value hides none.
//
// The results of a padded step are dropped, but must be finite, or zero times them
// would spoil a gradient. So it repeats a step that the sequence really takes.
type padding struct {
	live *Node // B: 1 for the sequences that have the current step
	last *Node // T×B: 1 at each sequence's last step; nil unless the loop is in reverse
}

func newPadding(s *scan, lengths *Node) padding {
	if lengths.Dims() != 1 {
		fail("Scan", "the lengths have shape %v, want a vector", lengths.Shape())
	}
	p := padding{live: s.addInput(StepMask(lengths, s.steps))}
	if s.reverse {
		end := Maximum(lengths, Full(lengths, 1))
		p.last = Sub(StepMask(end, s.steps), StepMask(Affine(end, 1, -1), s.steps))
	}
	return p
}

// StepMask returns a steps×B matrix that is 1 within each of the B lengths and 0 past it.
func StepMask(lengths *Node, steps int) *Node {
	times := make([]float64, steps)
	for t := range times {
		times[t] = float64(t)
	}
	return Greater(lengths, Const(lengths, times, steps, 1))
}

// keep returns x for the live sequences, and other, or zero if that is nil, for the rest.
func (p padding) keep(x, other *Node) *Node {
	if p.live == nil {
		return x
	}
	if x.Dims() == 0 || Dim(x, 0) != Dim(p.live, 0) {
		fail("Scan", "a step's carry, input or output has shape %v, but there are %d lengths", x.Shape(), Dim(p.live, 0))
	}
	if other == nil {
		return Mask(leading(p.live, x), x)
	}
	return Select(leading(p.live, x), x, other)
}

// leading returns mask with axes of length one behind its own, so that it broadcasts against x.
func leading(mask, x *Node) *Node {
	return Reshape(mask, append(mask.Shape(), padded(nil, max(x.Dims()-mask.Dims(), 0))...)...)
}

// carry returns the carry that the body sees. In reverse, padding comes first and finds it unchanged.
func (p padding) carry(c, init *Node) *Node {
	if p.live == nil || p.last != nil {
		return c
	}
	return p.keep(c, StopGradient(init))
}

// input returns the step of seq that the body sees.
func (p padding) input(x, seq *Node) *Node {
	switch {
	case p.live == nil || own(seq).unpadded || !isFloat(x.Dtype()):
		return x
	case p.last != nil && x.Dims() > 0 && Dim(x, 0) == Dim(p.live, 0):
		return p.keep(x, Sum(Mask(leading(p.last, seq), StopGradient(seq)), 0))
	}
	return p.keep(x, Squeeze(Slice(StopGradient(seq), 0, 0, 1), 0))
}
