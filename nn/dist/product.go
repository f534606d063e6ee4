package dist

import (
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
)

// Product is the joint distribution of independent parts, whose entries stand side by side.
type Product []Distribution

func (d Product) widths() (widths []int) {
	for _, part := range d {
		widths = append(widths, op.Dim(part.Mean(), -1))
	}
	return widths
}

func (d Product) each(f func(i int, part Distribution) *op.Node) op.Nodes {
	nodes := make(op.Nodes, len(d))
	for i, part := range d {
		nodes[i] = f(i, part)
	}
	return nodes
}

func total(terms op.Nodes) *op.Node {
	sum := terms[0]
	for _, term := range terms[1:] {
		sum = op.Add(sum, term)
	}
	return sum
}

// LogProb implements [Distribution].
func (d Product) LogProb(x, mask *op.Node) *op.Node {
	widths := d.widths()
	xs, masks := op.Split(x, -1, widths...), make(op.Nodes, len(d))
	if mask != nil {
		masks = op.Split(mask, -1, widths...)
	}
	return total(d.each(func(i int, part Distribution) *op.Node { return part.LogProb(xs[i], masks[i]) }))
}

// Sample implements [Distribution].
func (d Product) Sample(g *nn.Graph) *op.Node {
	return op.Concat(-1, d.each(func(_ int, part Distribution) *op.Node { return part.Sample(g) })...)
}

// Mean implements [Distribution].
func (d Product) Mean() *op.Node {
	return op.Concat(-1, d.each(func(_ int, part Distribution) *op.Node { return part.Mean() })...)
}

func (d Product) kl(other Distribution) *op.Node {
	p, ok := other.(Product)
	if !ok || !slices.Equal(d.widths(), p.widths()) {
		return nil
	}
	terms := d.each(func(i int, part Distribution) *op.Node { return KL(part, p[i]) })
	if slices.Contains(terms, nil) {
		return nil
	}
	return total(terms)
}
