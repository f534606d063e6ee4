// Package stock holds all that this library knows of gorgonia's unexported
// parts: which of its own ops a node applies, and the bookkeeping of a graph
// that shows where two nodes were merged. The tests of package op pin both to the
// gorgonia version in go.mod.
package stock

import (
	"hash/fnv"
	"reflect"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// field reads an unexported field of a graph or a node. A wrong name or type panics.
func field[F any, S gorgonia.Node | gorgonia.ExprGraph](s *S, name string) F {
	f := reflect.ValueOf(s).Elem().FieldByName(name)
	return *reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Interface().(*F)
}

// Children returns n's inputs in order. ExprGraph.From does not serve: it finds
// nodes through an index that goes stale when gorgonia rewrites an expression.
func Children(n *gorgonia.Node) gorgonia.Nodes { return field[gorgonia.Nodes](n, "children") }

// HashTaken reports whether a node of g has the hash that a node with these
// parts would have. identity is an input's name, or what an op writes to a hash.
func HashTaken(g *gorgonia.ExprGraph, typeAndShape, identity string, children gorgonia.Nodes) bool {
	h := fnv.New32a()
	h.Write(append([]byte(typeAndShape+identity), byte(len(children))))
	sum := h.Sum32()
	for _, c := range children {
		sum = hashForward(sum, c.Hashcode())
	}
	_, taken := field[map[uint32]*gorgonia.Node](g, "byHash")[sum]
	return taken
}

// Op describes one of gorgonia's own ops.
type Op struct {
	// Name is the operator of an element-wise op or a product, such as "tanh",
	// "+" or "matmul", and otherwise the name of the op's type, such as "sumOp".
	Name string
	// Axes are those that the op works along, or a transpose's permutation.
	Axes []int
	// From, To and Step are a slice's. Bounded says that it was given them, and is not the ":" of nil.
	From, To, Step int
	Bounded        bool
	TransA, TransB bool
}

var (
	gorgoniaPath = reflect.TypeFor[gorgonia.Node]().PkgPath()
	productNames = []string{"matmul", "matvec", "dot", "outer", "batchmatmul"}
)

// Describe returns n's op. Its name is empty for an input and for an op from outside gorgonia.
func Describe(n *gorgonia.Node) Op {
	if n.Op() == nil {
		return Op{}
	}
	v := reflect.Indirect(reflect.ValueOf(n.Op()))
	if v.Type().PkgPath() != gorgoniaPath {
		return Op{}
	}
	op := Op{Name: v.Type().Name()}
	switch op.Name {
	case "elemBinOp", "elemUnaryOp":
		op.Name = strings.Fields(n.Op().String())[0]
	case "linAlgBinOp":
		op.Name = productNames[v.FieldByName("āBinaryOperator").Uint()]
		op.TransA, op.TransB = v.FieldByName("transA").Bool(), v.FieldByName("transB").Bool()
	case "sumOp", "maxOp", "repeatOp":
		op.Axes = ints(v.FieldByName("along"))
	case "concatOp", "sizeOp":
		op.Axes = ints(v.FieldByName("axis"))
	case "transposeOp":
		op.Axes = ints(v.FieldByName("pattern"))
	case "softmaxOp":
		op.Axes = ints(v.FieldByName("axis"))
		if v.FieldByName("isLog").Bool() {
			op.Name = "logSoftmaxOp"
		}
	case "sliceOp":
		op.Axes = ints(v.FieldByName("along"))
		op.To, op.Step = Children(n)[0].Shape()[op.Axes[0]], 1
		if s, ok := v.FieldByName("Slice").Interface().(tensor.Slice); ok {
			op.From, op.To, op.Step, op.Bounded = s.Start(), min(s.End(), op.To), max(s.Step(), 1), true
		}
	}
	return op
}

func ints(v reflect.Value) []int {
	if v.CanInt() {
		return []int{int(v.Int())}
	}
	s := make([]int, v.Len())
	for i := range s {
		s[i] = int(v.Index(i).Int())
	}
	return s
}

// Constant reports whether the op is a constant, whose node holds its value.
func (op Op) Constant() bool { return op.Name == "constantScalar" || op.Name == "constantTensor" }

// Random reports whether the op draws random numbers.
func (op Op) Random() bool { return op.Name == "randomOp" || op.Name == "dropoutOp" }

// Statement reports whether the op acts and has no value, as Read and Set do.
func (op Op) Statement() bool { return op.Name == "readOp" || op.Name == "letOp" }

// Undifferentiable reports whether the op's SymDiff method must not be used. That
// of average pooling is wrong, and those of the ops that compute gradients are
// wrong, zero, or inherited from the op that they are the gradient of.
func (op Op) Undifferentiable() bool {
	return op.Name == "avgPoolOp" || op.Name == "sliceIncrOp" || strings.HasSuffix(op.Name, "DiffOp")
}

// fullyHashed reports whether the op's hash is known to cover all of its settings.
// An op from outside gorgonia answers for its own.
func (op Op) fullyHashed() bool {
	switch op.Name {
	case "sumOp", "maxOp", "repeatOp", "sizeOp", "transposeOp", "concatOp", "reshapeOp", "sliceOp", "sliceIncrOp", "dtConvOp":
		return true
	}
	return !strings.HasSuffix(op.Name, "Op")
}

// Stateful reports whether the op's gradient reads what its last evaluation left behind.
func (op Op) Stateful() bool {
	switch op.Name {
	case "maxPoolOp", "BatchNormOp", "GroupNormOp", "ctcLossOp", "yoloOp":
		return true
	}
	return false
}

// gradientGroup is the group in which gorgonia puts the nodes of a gradient.
const gradientGroup = "gradients"

// MarkGradient records that n belongs to a gradient.
func MarkGradient(n *gorgonia.Node) { gorgonia.WithGroupName(gradientGroup)(n) }

func isGradient(n *gorgonia.Node) bool { return field[string](n, "group") == gradientGroup }
