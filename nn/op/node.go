package op

import (
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/nn/internal/stock"
	"github.com/latent/latent/ssm"
)

type (
	// Node is a value in a gorgonia graph.
	Node = gorgonia.Node
	// Nodes is a list of nodes.
	Nodes = gorgonia.Nodes
)

// values are matrices in a program: each a node's value with its last axis as
// the columns and the others as the rows. A vector is a column.
type values = []*plan.Value

// rule is one application of an op: its inputs, its kernel and its gradient.
type rule struct {
	name string
	in   Nodes
	// lower appends the instructions that compute the outputs.
	lower func(b *plan.Block, in values) values
	// grad returns the gradient of each needed input, or nil for zero, given the
	// outputs y and their gradients g. Entries of g, but not all, may be nil.
	// A nil grad stops gradients.
	grad func(y, g Nodes, need []bool) Nodes
	// fixed lists the inputs that get no gradient.
	fixed []int
}

func (r *rule) differentiable(i int) bool {
	return r.grad != nil && i < len(r.in) && isFloat(r.in[i].Dtype()) && !slices.Contains(r.fixed, i)
}

// operation is the gorgonia.Op of a rule.
//
// A gorgonia node has one value. An op with several outputs is therefore a
// tuple, whose own value is a dummy, and one element node for each output.
type operation struct {
	rule
	id       uint32
	children Nodes // the rule's inputs, or for a rule without any, a node that names the graph
	node     *Node
	outputs  Nodes // the node itself, or a tuple's elements

	tuple    bool
	of       *operation // the tuple of an element
	index    int        // which output an element is, or an injection is the gradient of
	injects  bool
	loop     *scan // the loop in whose body this node stands for a carry or an input
	unpadded bool  // see Unpadded
	tape     *tapeProgram
}

var _ gorgonia.SDOp = (*operation)(nil)

// own returns n's op if it is one of this package, and otherwise an empty one.
func own(n *Node) *operation {
	if o, ok := n.Op().(*operation); ok {
		return o
	}
	return &operation{}
}

// fail reports a graph that cannot be built.
func fail(name, format string, args ...any) {
	panic(fmt.Errorf("%w: op.%s: %s", ssm.ErrShape, name, fmt.Sprintf(format, args...)))
}

// apply adds a node of the given shape, and of the type of the inputs, which must be floats.
func apply(r rule, shape []int) *Node {
	return (&operation{rule: r}).add(floatType(r.name, r.in...), shape, r.in)
}

// applyTuple adds an op with one output for each shape.
func applyTuple(r rule, shapes ...[]int) Nodes {
	dt := floatType(r.name, r.in...)
	o := newTuple(r, dt)
	for _, shape := range shapes {
		o.addElement(dt, shape)
	}
	return slices.Clone(o.outputs)
}

func newTuple(r rule, dt tensor.Dtype) *operation {
	o := &operation{rule: r, tuple: true}
	o.add(dt, nil, r.in)
	return o
}

func (o *operation) addElement(dt tensor.Dtype, shape []int) *Node {
	element := &operation{of: o, index: len(o.outputs), rule: rule{name: o.name + ".output", in: Nodes{o.node}}}
	o.outputs = append(o.outputs, element.add(dt, shape, element.in))
	return element.node
}

// add puts o into its children's graph, under a hash that no other node has:
// gorgonia and its TapeMachine take nodes with one hash for the same node.
func (o *operation) add(dt tensor.Dtype, shape []int, children Nodes) *Node {
	g := graphOf(o.name, children...)
	o.children = slices.Clone(children)
	for i, c := range children {
		if c.Graph() == nil { // a stock constant joins a graph when it is first used
			o.children[i] = g.AddNode(c)
		}
	}
	o.in = o.children[:len(o.in)]
	t, prefix := typeOf(o.name, dt, shape)
	for o.id = uint32(len(g.AllNodes())); stock.HashTaken(g, prefix, o.identity(), o.children); {
		o.id += 1 << 24
	}
	o.node = gorgonia.NewUniqueNode(gorgonia.WithType(t), gorgonia.WithOp(o),
		gorgonia.WithChildren(o.children), gorgonia.In(g), gorgonia.WithShape(shape...))
	if !o.tuple {
		o.outputs = Nodes{o.node}
	}
	return o.node
}

// typeOf returns gorgonia's type for a value, and the text with which its node's hash starts.
func typeOf(name string, dt tensor.Dtype, shape []int) (t hm.Type, hashed string) {
	if slices.ContainsFunc(shape, func(n int) bool { return n < 1 }) {
		fail(name, "shape %v is empty", shape)
	}
	t = dt
	if len(shape) > 0 {
		t = gorgonia.TensorType{Dims: len(shape), Of: dt}
	}
	return t, fmt.Sprintf("%v%v", t, tensor.Shape(shape))
}

func graphOf(name string, nodes ...*Node) (g *gorgonia.ExprGraph) {
	for _, n := range nodes {
		if g == nil {
			g = n.Graph()
		}
		if n.Graph() != nil && n.Graph() != g {
			fail(name, "the inputs are in different graphs")
		}
	}
	if g == nil {
		fail(name, "no input is in a graph")
	}
	return g
}

func isFloat(dt tensor.Dtype) bool { return dt == tensor.Float32 || dt == tensor.Float64 }

func floatType(name string, nodes ...*Node) tensor.Dtype {
	dt := nodes[0].Dtype()
	for _, n := range nodes {
		if n.Dtype() != dt || !isFloat(dt) {
			fail(name, "inputs of type %v and %v; want all float32 or all float64", dt, n.Dtype())
		}
	}
	return dt
}

func (o *operation) identity() string { return "latent" + strconv.FormatUint(uint64(o.id), 10) }

func (o *operation) Arity() int            { return len(o.children) }
func (o *operation) ReturnsPtr() bool      { return false }
func (o *operation) CallsExtern() bool     { return false }
func (o *operation) OverwritesInput() int  { return -1 }
func (o *operation) WriteHash(h hash.Hash) { _, _ = io.WriteString(h, o.identity()) }
func (o *operation) Hashcode() uint32      { return o.id }
func (o *operation) String() string        { return o.name }

// Type returns a new type each time, because gorgonia recycles it.
func (o *operation) Type() hm.Type {
	var types []hm.Type
	for _, c := range o.children {
		types = append(types, c.Type())
	}
	return hm.NewFnType(append(types, o.node.Type())...)
}

func (o *operation) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return o.node.Shape(), nil
}
