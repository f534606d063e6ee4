package stock

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
)

// Audit returns an error if gorgonia may have made g compute something other
// than what its author wrote.
//
// Gorgonia answers a request for a node with an existing one if their hashes
// agree, and does not compare their children. The request itself leaves a
// trace, an edge or a leaf listed twice. Such a node is refused unless the
// second request cannot have been for anything else.
func Audit(g *gorgonia.ExprGraph) error {
	a := auditor{nodes: g.AllNodes(), parents: field[map[*gorgonia.Node]gorgonia.Nodes](g, "to")}
	seen := map[*gorgonia.Node]bool{}
	for _, n := range field[gorgonia.Nodes](g, "leaves") {
		if seen[n] && Describe(n).Random() {
			return errors.New("gorgonia merged two random nodes of one shape; draw noise with nn.Graph.Normal")
		}
		if seen[n] && n.Op() == nil {
			return fmt.Errorf("gorgonia merged two inputs of shape %v named %q; name them apart, or use op.Input",
				n.Shape(), field[string](n, "name"))
		}
		seen[n] = true
	}
	for _, n := range a.nodes {
		for _, check := range [...]func(*gorgonia.Node, Op) string{a.merged, a.rewritten, a.miscomputed} {
			if fault := check(n, Describe(n)); fault != "" {
				return fmt.Errorf("%v of shape %v: %s", n.Op(), n.Shape(), fault)
			}
		}
	}
	if a.differentiatedTwice() {
		return errors.New("gorgonia.Grad ran twice on one graph, which gives stale gradients; use op.Grad")
	}
	return nil
}

type auditor struct {
	nodes   gorgonia.Nodes
	parents map[*gorgonia.Node]gorgonia.Nodes // one entry for each request
}

func count(nodes gorgonia.Nodes, n *gorgonia.Node) (c int) {
	for _, m := range nodes {
		if m == n {
			c++
		}
	}
	return c
}

// readers returns how often n is read outside gradients.
func (a auditor) readers(n *gorgonia.Node) int {
	return len(slices.DeleteFunc(slices.Clone(a.parents[n]), isGradient))
}

func (a auditor) merged(n *gorgonia.Node, op Op) string {
	children := Children(n)
	if op.Name == "constantTensor" && a.readers(n) > 1 && elided(n.Value()) {
		return "gorgonia merges large constants that differ only in the middle; use op.Const"
	}
	if op.Constant() && slices.ContainsFunc(a.parents[n], func(p *gorgonia.Node) bool {
		return isFloat(n) && isFloat(p) && p.Dtype() != n.Dtype() && Describe(p).Name != "dtConvOp"
	}) {
		return "gorgonia merged a float32 and a float64 constant of one value; use op.Const"
	}
	if len(children) == 0 || count(a.parents[children[0]], n) <= count(children, children[0]) {
		return ""
	}
	switch {
	case op.Bounded && children[0].Shape()[op.Axes[0]] > 256, op.Name == "sliceIncrOp" && slices.Max(children[0].Shape()) > 256:
		return "gorgonia merges slices whose bounds differ by a multiple of 256; use op.Slice"
	case op.Name == "softmaxOp" || op.Name == "logSoftmaxOp":
		return "gorgonia merges SoftMax and LogSoftMax of one input; use op.Softmax and op.LogSoftmax"
	case op.Name == "dropoutOp":
		return "gorgonia merges all dropouts of one input; use nn.Dropout"
	case !op.fullyHashed():
		return "gorgonia merges two of these on one input whatever their settings; build it once, or pass one input through op.Add"
	case collides(n, a.nodes):
		return "gorgonia may have merged this node with another whose hash collides; " +
			"use the ops of package op, and build a repeated expression once"
	}
	return ""
}

// elided reports whether v's printed form, which gorgonia hashes, leaves elements out.
func elided(v gorgonia.Value) bool {
	text := fmt.Sprint(v)
	return strings.Contains(text, "...") || strings.Contains(text, ".\n.")
}

func isFloat(n *gorgonia.Node) bool {
	return n.Type() != nil && (n.Dtype() == gorgonia.Float32 || n.Dtype() == gorgonia.Float64)
}

// rewritten finds the damage that gorgonia.Log does to the node that it is given.
func (a auditor) rewritten(n *gorgonia.Node, op Op) string {
	if slices.ContainsFunc(Children(n), func(c *gorgonia.Node) bool { return c.Graph() != n.Graph() || c.ID() >= n.ID() }) {
		return "gorgonia.Log(1 + x) has destroyed the sum, which is also read here; use op.Log1p"
	}
	if op.Name == "logSoftmaxOp" && a.readers(n) > 1 {
		return "gorgonia.Log changes a SoftMax for all of its readers; use op.Softmax and op.LogSoftmax"
	}
	return ""
}

func (auditor) miscomputed(n *gorgonia.Node, op Op) string {
	if n.Deriv() != nil && slices.Contains([]string{"invSqrt", "log2", "outer", "maxOp", "avgPoolOp"}, op.Name) {
		return "gorgonia.Grad gets its gradient wrong; use op.Grad"
	}
	// gorgonia.LogSumExp builds ln(Σ exp(x - max) + max).
	for _, name := range []string{"ln", "+", "sumOp", "exp", "-"} {
		if Describe(n).Name != name {
			return ""
		}
		if children := Children(n); name == "+" && Describe(children[1]).Name != "maxOp" {
			return ""
		}
		n = Children(n)[0]
	}
	return "gorgonia.LogSumExp computes a wrong value; use op.LogSumExp"
}

// differentiatedTwice reports whether gorgonia.Grad has left gradients for two
// costs, or for a node that is younger than another node's gradient.
func (a auditor) differentiatedTwice() bool {
	costs, gradientSeen := 0, false
	hasGradient := func(n *gorgonia.Node) bool { return n.Deriv() != nil }
	for _, n := range a.nodes {
		if hasGradient(n) && gradientSeen {
			return true
		}
		if hasGradient(n) && Describe(n.Deriv()).Constant() && !slices.ContainsFunc(a.parents[n], hasGradient) {
			costs++
		}
		gradientSeen = gradientSeen || len(n.DerivOf()) > 0 && isGradient(n) && len(Children(n)) > 0
	}
	return costs > 1
}
