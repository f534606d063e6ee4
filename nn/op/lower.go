package op

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/nn/internal/stock"
	"github.com/latent/latent/ssm"
)

// ruleOf returns the rule that computes n, or nil for an input or a constant.
func ruleOf(n *Node) *rule {
	if o, ok := n.Op().(*operation); ok {
		return &o.rule
	}
	described := stock.Describe(n)
	if n.Op() == nil || described.Constant() {
		return nil
	}
	if f := translate(n, described); f != nil {
		return translated(n, f)
	}
	return foreign(n, described)
}

// step is a node with the rule that computes it.
type step struct {
	node *Node
	*rule
}

// ancestry returns roots and all that they are computed from, each after its
// inputs. It does not go beyond the nodes for which stop is true, and gives those no rule.
func ancestry(roots Nodes, stop func(*Node) bool) []step {
	var steps []step
	seen := map[*Node]bool{}
	for todo := slices.Clone(roots); len(todo) > 0; {
		n := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if seen[n] {
			continue
		}
		seen[n] = true
		s := step{node: n}
		if !stop(n) {
			if own(n).loop != nil {
				fail("Scan", "a node of the body is used outside it; return it as an output")
			}
			if s.rule = ruleOf(n); s.rule != nil {
				todo = append(todo, s.in...)
			}
		}
		steps = append(steps, s)
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.node.ID(), b.node.ID()) })
	return steps
}

// lowered maps nodes to their values in one block.
type lowered map[*Node]*plan.Value

// lower appends what computes roots from the nodes that l has. It adds to l,
// and returns, the inputs and constants that l lacked.
func (l lowered) lower(b *plan.Block, roots Nodes) (leaves Nodes) {
	tuples := map[*operation]values{}
	for _, s := range ancestry(roots, func(n *Node) bool { return l[n] != nil }) {
		n, o := s.node, own(s.node)
		switch {
		case l[n] != nil:
		case s.rule == nil:
			l[n], leaves = newValue(n), append(leaves, n)
		case o.of != nil:
			l[n] = shaped(b, tuples[o.of][o.index], n.Shape())
		case o.tuple:
			tuples[o] = s.lower(b, l.values(s.in))
		default:
			l[n] = shaped(b, s.lower(b, l.values(s.in))[0], n.Shape())
		}
	}
	return leaves
}

func (l lowered) values(nodes Nodes) values {
	vs := make(values, len(nodes))
	for i, n := range nodes {
		vs[i] = l[n]
	}
	return vs
}

func matrixShape(shape []int) (rows, cols int) {
	if len(shape) < 2 {
		return size(shape), 1
	}
	return size(shape[:len(shape)-1]), shape[len(shape)-1]
}

func newValue(n *Node) *plan.Value {
	rows, cols := matrixShape(n.Shape())
	return plan.NewValue(rows, cols, elementSize(n))
}

func shaped(b *plan.Block, v *plan.Value, shape []int) *plan.Value {
	rows, cols := matrixShape(shape)
	return b.Reshape(v, rows, cols)
}

// Lower appends to b the instructions that compute outputs. It returns the
// values of the outputs, and of the inputs and constants that they read.
// It is the link to package vm, and of no use elsewhere.
func Lower(b *plan.Block, outputs Nodes) (out []*plan.Value, leaves map[*Node]*plan.Value, err error) {
	defer parallel.Recover(&err)
	audit(outputs...)
	l := lowered{}
	leaves = lowered{}
	for _, n := range l.lower(b, outputs) {
		leaves[n] = l[n]
	}
	return l.values(outputs), leaves, nil
}

// audit panics if gorgonia may have corrupted the graph of nodes.
func audit(nodes ...*Node) {
	if err := stock.Audit(graphOf("Grad", nodes...)); err != nil {
		panic(fmt.Errorf("%w: unsafe graph: %w", ssm.ErrSettings, err))
	}
}
