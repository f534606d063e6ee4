package op

import (
	"slices"

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/nn/internal/stock"
)

// Grad returns the gradient of the scalar cost with respect to each of wrt,
// which may be any nodes. It is zero for one that does not affect the cost.
//
// Unlike gorgonia.Grad it leaves no state in the graph, so it may be called
// many times, on costs that contain gradients, and inside a [Scan].
func Grad(cost *Node, wrt ...*Node) Nodes {
	if size(cost.Shape()) != 1 {
		fail("Grad", "the cost has shape %v, want a scalar", cost.Shape())
	}
	return Backprop(Nodes{cost}, Nodes{Full(cost, 1, cost.Shape()...)}, wrt)
}

// Backprop returns the product of seeds with the Jacobian of outputs, with
// respect to each of wrt. Each seed has the shape of its output.
func Backprop(outputs, seeds, wrt Nodes) Nodes {
	if !slices.EqualFunc(outputs, seeds, sameShape) {
		fail("Backprop", "the seeds do not have the shapes of the outputs")
	}
	audit(outputs...)
	g := graphOf("Backprop", outputs...)
	before := len(g.AllNodes())
	// The carries and inputs of a body that is being built are its leaves.
	grads := backprop(outputs, seeds, wrt, func(n *Node) bool { return own(n).loop != nil && own(n).loop.open })
	for _, n := range g.AllNodes()[min(before, len(g.AllNodes())):] {
		stock.MarkGradient(n)
	}
	return orZeros(grads, wrt)
}

// orZeros replaces the nil entries of grads by zeros shaped like those of x.
func orZeros(grads, x Nodes) Nodes {
	full := make(Nodes, len(x))
	for i := range x {
		if full[i] = grads[i]; full[i] == nil {
			full[i] = zerosLike(x[i])
		}
	}
	return full
}

func plus(a, b *Node) *Node {
	if a == nil {
		return b
	}
	return Add(a, b)
}

// backprop is Backprop with nil for zero, among the seeds too. It treats the
// nodes for which stop is true as independent.
func backprop(outputs, seeds, wrt Nodes, stop func(*Node) bool) Nodes {
	steps := ancestry(outputs, stop)
	active := map[*Node]bool{}
	for _, n := range wrt {
		active[n] = true
	}
	needs := make([][]bool, len(steps))
	for i, s := range steps {
		if s.rule == nil {
			continue
		}
		for j, in := range s.in {
			need := active[in] && (s.differentiable(j) || own(s.node).of != nil)
			needs[i] = append(needs[i], need)
			active[s.node] = active[s.node] || need
		}
	}

	grads := map[*Node]*Node{}
	for i, n := range outputs {
		if seeds[i] != nil {
			grads[n] = plus(grads[n], seeds[i])
		}
	}
	for i, s := range slices.Backward(steps) {
		o := own(s.node)
		if !slices.Contains(needs[i], true) || o.of != nil {
			continue
		}
		y, g := Nodes{s.node}, Nodes{grads[s.node]}
		if o.outputs != nil {
			y = slices.Clone(o.outputs)
		}
		if o.tuple {
			g = make(Nodes, len(y))
			for j, element := range y {
				if !stop(element) {
					g[j] = grads[element]
				}
			}
		}
		if !slices.ContainsFunc(g, func(n *Node) bool { return n != nil }) {
			continue
		}
		for j, d := range s.grad(y, g, needs[i]) {
			if in := s.in[j]; d != nil && needs[i][j] {
				grads[in] = plus(grads[in], Reshape(d, in.Shape()...))
			}
		}
	}
	result := make(Nodes, len(wrt))
	for i, n := range wrt {
		result[i] = grads[n]
	}
	return result
}

// through returns the gradient rule of an op whose outputs equal formula(x).
func through(formula func(x Nodes) Nodes, x ...*Node) func(y, g Nodes, need []bool) Nodes {
	return func(y, g Nodes, need []bool) Nodes {
		// Fresh nodes keep the inputs apart, should one be computed from another.
		args := make(Nodes, len(x))
		for i := range x {
			args[i] = identity(x[i])
		}
		outputs := formula(args)
		seeds := make(Nodes, len(outputs))
		for i, out := range outputs {
			if g[i] != nil {
				seeds[i] = Reshape(g[i], out.Shape()...)
			}
			if o := own(out); o.of == nil && !slices.Contains(args, out) {
				o.outputs = Nodes{Reshape(y[i], out.Shape()...)} // spares computing it again
			}
		}
		wrt := slices.Clone(args)
		for i := range wrt {
			if !need[i] {
				wrt[i] = nil
			}
		}
		return backprop(outputs, seeds, wrt, func(n *Node) bool { return slices.Contains(args, n) })
	}
}

// StopGradient returns x as a constant: no gradient flows through it.
func StopGradient(x *Node) *Node {
	return apply(rule{name: "StopGradient", in: Nodes{x}, lower: unchanged}, x.Shape())
}

func identity(x *Node) *Node { return reshape(x, x.Shape()) }

func unchanged(_ *plan.Block, in values) values { return in }

// DiffWRT and SymDiff let gorgonia.Grad differentiate the op.
func (o *operation) DiffWRT(inputs int) []bool {
	wrt := make([]bool, inputs)
	for i := range wrt {
		wrt[i] = o.differentiable(i) || o.of != nil
	}
	return wrt
}

// SymDiff wraps an element's gradient in an injection, a scalar that gorgonia
// can add to those of the other elements. The tuple takes that sum apart again.
func (o *operation) SymDiff(_ Nodes, _, g *Node) (grads Nodes, err error) {
	defer parallel.Recover(&err)
	if o.of != nil {
		injection := &operation{index: o.index, injects: true, rule: rule{name: "inject",
			lower: func(b *plan.Block, _ values) values { return values{b.Fill(0, 1, 1, elementSize(g))} }}}
		return Nodes{injection.add(o.of.node.Dtype(), nil, Nodes{g})}, nil
	}
	seeds := Nodes{g}
	if o.tuple {
		seeds = make(Nodes, len(o.outputs))
		collectInjections(g, seeds)
	}
	for i, seed := range seeds {
		if seed != nil {
			seeds[i] = Reshape(seed, o.outputs[i].Shape()...)
		}
	}
	need := o.DiffWRT(len(o.in))
	grads = o.grad(slices.Clone(o.outputs), seeds, need)
	for i, in := range o.in {
		if need[i] {
			grads[i] = Reshape(orZeros(grads[i:i+1], Nodes{in})[0], in.Shape()...)
		}
	}
	return grads, nil
}

func collectInjections(sum *Node, seeds Nodes) {
	if o := own(sum); o.injects {
		seeds[o.index] = o.children[0]
		return
	}
	for _, term := range stock.Children(sum) {
		collectInjections(term, seeds)
	}
}
