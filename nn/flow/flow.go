package flow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func init() {
	nn.Register[Chain]("flow.Chain")
	nn.Register[Inverted]("flow.Inverted")
	nn.Register[*AffineStep]("flow.AffineStep")
	nn.Register[PlanarStep]("flow.PlanarStep")
	nn.Register[Head]("flow.Head")
	nn.Register[*Langevin]("flow.Langevin")
	nn.Register[*Hamiltonian]("flow.Hamiltonian")
}

// Flow is an invertible map of vectors (…×N), which may depend on a context
// (…×any width, or nil). Each method returns the image of its argument, and
// ln |det| (…) of its own Jacobian there.
type Flow interface {
	Forward(g *nn.Graph, x, context *op.Node) (y, logDet *op.Node)
	Inverse(g *nn.Graph, y, context *op.Node) (x, logDet *op.Node)
}

// Kind is a family of flows.
type Kind int

// The families.
const (
	// Autoregressive scales and shifts each entry by a function of those before
	// it: the inverse autoregressive flow of Kingma et al. (2016). Inverted, it is
	// the masked autoregressive flow of Papamakarios et al. (2017).
	Autoregressive Kind = iota
	// Coupling scales and shifts half of the entries by a function of the others (Dinh et al. 2017).
	Coupling
	// Planar bends space about a hyperplane (Rezende and Mohamed 2015). It alone works for N = 1.
	Planar
)

// Config sizes a flow. The zero value is a good default.
type Config struct {
	Kind Kind
	// Steps is the number of maps, one after the other. Zero means 2, or 8 planar ones.
	Steps int
	// Hidden is the width of a step's hidden layer; planar steps have none. Zero means 4 N, but at least 32.
	Hidden int
	// Context is the width of the context. Without one, a posterior's flow is the same for all data.
	Context int
	// Inverted swaps the flow's directions, so that scoring any point is the fast one.
	Inverted bool
}

// New returns a flow of n entries that starts as the identity. It panics if c is out of range.
func New(n int, c Config) Flow {
	if n < 1 || n == 1 && c.Kind != Planar || c.Kind < 0 || c.Kind > Planar || min(c.Steps, c.Hidden, c.Context) < 0 {
		panic(fmt.Errorf("%w: a flow of %d entries with %+v; only a planar one can have a single entry", ssm.ErrSettings, n, c))
	}
	var chain Chain
	if c.Kind == Planar {
		for range cmp.Or(c.Steps, 8) {
			chain = append(chain, NewPlanarStep(n, c.Context))
		}
	} else {
		for step := range cmp.Or(c.Steps, 2) {
			chain = append(chain, NewAffineStep(c.Kind.ranks(n, step), c.Context, cmp.Or(c.Hidden, max(4*n, 32))))
		}
	}
	if c.Inverted {
		return Inverted{chain}
	}
	return chain
}

// ranks returns the ranks of an affine step. They alternate, so that each entry comes to depend on all.
func (k Kind) ranks(n, step int) []int {
	ranks := make([]int, n)
	for i := range ranks {
		switch {
		case k == Coupling:
			ranks[i] = (i + step) % 2
		case step%2 == 0:
			ranks[i] = i
		default:
			ranks[i] = n - 1 - i
		}
	}
	return ranks
}

// Chain is flows that follow each other.
type Chain []Flow

// Forward implements [Flow].
func (c Chain) Forward(g *nn.Graph, x, context *op.Node) (y, logDet *op.Node) {
	logDet = op.Full(x, 0, x.Shape()[:x.Dims()-1]...)
	for _, f := range c {
		var own *op.Node
		x, own = f.Forward(g, x, context)
		logDet = op.Add(logDet, own)
	}
	return x, logDet
}

// Inverse implements [Flow].
func (c Chain) Inverse(g *nn.Graph, y, context *op.Node) (x, logDet *op.Node) {
	var back Chain
	for _, f := range slices.Backward(c) {
		back = append(back, Inverted{f})
	}
	return back.Forward(g, y, context)
}

// Inverted is a flow run backwards.
type Inverted struct{ Flow Flow }

// Forward implements [Flow].
func (f Inverted) Forward(g *nn.Graph, x, context *op.Node) (y, logDet *op.Node) {
	return f.Flow.Inverse(g, x, context)
}

// Inverse implements [Flow].
func (f Inverted) Inverse(g *nn.Graph, y, context *op.Node) (x, logDet *op.Node) {
	return f.Flow.Forward(g, y, context)
}
