package sets

import (
	"cmp"
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func init() { nn.Register[*DeepSet]("sets.DeepSet") }

// DeepSet is the invariant network of equations 8.7 to 8.10. It is an [nn.Layer],
// so it can stand under a density head, and an [Aggregation], so it can stand
// inside another Deep Set. A step that is nil is left out.
type DeepSet struct {
	// Embed maps each particle.
	Embed nn.Layer
	// Combine lets the particles interact.
	Combine Combiner
	// Aggregation must not be nil.
	Aggregation Aggregation
	// Process maps the aggregate. An infinite identity is no input for it, so
	// an empty population under [Max], say, gives [ErrEmpty].
	Process nn.Layer
}

// Config describes a Deep Set of perceptrons.
type Config struct {
	// In is the width of a particle and Out that of the result.
	In, Out int
	// Width is that of every layer between them, and of the aggregations. Zero means 64.
	Width int
	// Activation is ReLU unless it is set.
	Activation nn.Activation
	// Combine has the aggregation of each equivariant layer.
	Combine []Aggregation
	// Aggregation is nil for [Mean], which suits any size and any scale of the weights.
	Aggregation Aggregation
}

// New returns a Deep Set that embeds by two layers and processes by two.
func New(c Config) *DeepSet {
	width, activation := cmp.Or(c.Width, 64), cmp.Or(c.Activation, nn.ReLU)
	var layers Chain
	for _, a := range c.Combine {
		layers = append(layers, Equivariant{a, hidden(width, width, activation)})
	}
	if c.Aggregation == nil {
		c.Aggregation = Mean{}
	}
	return &DeepSet{
		Embed:   append(hidden(c.In, width, activation), hidden(width, width, activation)...),
		Combine: layers, Aggregation: c.Aggregation,
		Process: append(hidden(width, width, activation), nn.NewLinear(nn.In{width}, c.Out)),
	}
}

// hidden returns a layer that starts with He's weights and random biases. Populations
// differ far less than particles do, and with smaller weights so little of that
// reaches the output that training stalls at a constant.
func hidden(in, out int, activation nn.Activation) nn.Sequential {
	bound := 1 / math.Sqrt(float64(in))
	return nn.Sequential{&nn.Linear{
		Weights: []*nn.Param{nn.NewParam(nn.Uniform(math.Sqrt(6)*bound), in, out)}, Bias: nn.NewParam(nn.Uniform(bound), out),
	}, activation}
}

// Apply returns the result (…×Out) for particles (…×P×In) and, if they follow
// and are not nil, their weights (…×P), as in a [Batch].
func (d *DeepSet) Apply(g *nn.Graph, x ...*op.Node) *op.Node {
	switch len(x) {
	case 1:
		return d.Aggregate(g, Batch{Particles: x[0]})
	case 2:
		return d.Aggregate(g, Batch{Particles: x[0], Weights: x[1]})
	}
	panic(fmt.Errorf("%w: a Deep Set takes particles and their weights, not %d inputs", ssm.ErrShape, len(x)))
}

// Aggregate implements [Aggregation].
func (d *DeepSet) Aggregate(g *nn.Graph, b Batch) *op.Node {
	need(d.Aggregation != nil, "a Deep Set needs an aggregation")
	if d.Embed != nil {
		b = b.With(PerParticle{d.Embed}.Combine(g, b))
	}
	if d.Combine != nil {
		b = b.With(d.Combine.Combine(g, b))
	}
	a := d.Aggregation.Aggregate(g, b)
	if d.Process == nil {
		return a
	}
	if b.Weights != nil {
		finite := op.Equal(op.Scale(a, 0), g.Full(0))
		a = op.Mask(op.Require(op.Select(b.total(), g.Full(1), finite), emptyError("finite aggregate to process")), a)
	}
	return d.Process.Apply(g, a)
}
