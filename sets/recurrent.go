package sets

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func init() {
	nn.Register[*Recurrent]("sets.Recurrent")
	nn.Register[Dot]("sets.Dot")
	nn.Register[Reversed]("sets.Reversed")
}

// Recurrent is a learnable aggregation that puts a series of queries q to the
// particles m, each chosen in view of the last answer a (equations 8.14 to 8.18):
//
//	q[t] = Query(q[t-1], a[t-1])
//	w[t] = Normalise(Attention(m, q[t]))
//	a[t] = Reduce(w[t] m)
//	a    = Post(a[1], …, a[T])
//
// An empty population has none.
type Recurrent struct {
	// Steps is T.
	Steps int
	// First is the first query.
	First *nn.Param
	// Query reads an answer, and the first part of its state is the query. One step needs none.
	Query nn.Cell
	// Attention scores particles (…×P×D) against a query (…×1×Q). It gives one
	// score a particle or one a column. Nil means [Dot]; an [nn.MLP] of two inputs is additive attention.
	Attention nn.Layer
	// Normalise turns the scores into factors. Nil means [Softmax].
	Normalise Combiner
	// Reduce aggregates the particles times their factors. Nil means [Sum].
	Reduce Aggregation
	// Post takes the T answers as its inputs. Nil returns the last.
	Post nn.Layer
}

// NewQuery returns the aggregation of a single learned query, for particles of the
// given width. Its scores are inner products over √width. It normalises them by [Softmax]
// for a sum, and otherwise by [Relative], since a softmax's factors vanish as the population grows.
func NewQuery(width int, reduce Aggregation) *Recurrent {
	scale := 1 / math.Sqrt(float64(width))
	r := &Recurrent{Steps: 1, First: nn.NewParam(nn.Uniform(scale), width), Attention: Dot{scale}, Reduce: reduce}
	if _, sum := reduce.(Sum); !sum && reduce != nil {
		r.Normalise = Relative{}
	}
	return r
}

// NewReadProcessWrite returns the aggregation of Vinyals et al. (equations 8.1 to 8.5):
// an LSTM asks, each answer is an average under a softmax, and the last one is the result.
func NewReadProcessWrite(width, steps int) *Recurrent {
	r := NewQuery(width, Sum{})
	r.Steps, r.Query, r.Attention = steps, nn.NewLSTM(nn.In{width}, width), Dot{}
	return r
}

// NewRecurrent is like [NewQuery] for several queries: one LSTM asks, and another
// reads the answers in reverse. reduce keeps the width, and so does the result.
// A [LogSumExp] becomes a [LogMeanExp], since the logarithm of the population's
// size would saturate both LSTMs and stop them learning.
func NewRecurrent(width, steps int, reduce Aggregation) *Recurrent {
	if _, ok := reduce.(LogSumExp); ok {
		reduce = LogMeanExp{}
	}
	r := NewQuery(width, reduce)
	r.Steps, r.Query, r.Post = steps, nn.NewLSTM(nn.In{width}, width), Reversed{nn.NewLSTM(nn.In{width}, width)}
	return r
}

// Aggregate implements [Aggregation].
func (r *Recurrent) Aggregate(g *nn.Graph, b Batch) *op.Node {
	need(r.Steps > 0 && r.First != nil, "a recurrent aggregation needs a step and a first query")
	need(r.Steps == 1 || r.Query != nil, "a recurrent aggregation of several steps needs a Query")
	if b.Weights != nil {
		b = b.reweighted(op.Mask(op.Require(b.total(), emptyError("answer to a query")), b.Weights))
	}
	query := g.Param(r.First)
	shape := b.Particles.Shape()
	state := op.Nodes{op.Broadcast(query, slices.Concat(shape[:len(shape)-2], query.Shape())...)}
	answers := op.Nodes{r.answer(g, b, state[0])}
	if r.Steps > 1 {
		state = append(state, zeroState(g, r.Query, state[0])[1:]...)
	}
	for t := 1; t < r.Steps; t++ {
		state = r.Query.Step(g, state, answers[t-1])
		answers = append(answers, r.answer(g, b, state[0]))
	}
	if r.Post == nil {
		return answers[r.Steps-1]
	}
	return r.Post.Apply(g, answers...)
}

func (r *Recurrent) answer(g *nn.Graph, b Batch, query *op.Node) *op.Node {
	attention, normalise, reduce := r.Attention, r.Normalise, r.Reduce
	if attention == nil {
		attention = Dot{}
	}
	if normalise == nil {
		normalise = Softmax{}
	}
	if reduce == nil {
		reduce = Sum{}
	}
	factors := normalise.Combine(g, b.With(attention.Apply(g, b.Particles, forAll(query))))
	factors = op.Mask(b.column(), factors)
	if _, ok := reduce.(Sum); ok && op.Dim(factors, -1) == 1 { // the factors are just more weights
		weights := op.Squeeze(factors, -1)
		if b.Weights != nil {
			weights = op.Mul(weights, b.Weights)
		}
		return op.WeightedSum(weights, b.Particles)
	}
	scaled := op.Mul(factors, b.Particles)
	return reduce.Aggregate(g, Batch{scaled, b.Weights, scaled})
}

// zeroState returns a cell's state of zeros for the batch of x (…×N).
func zeroState(g *nn.Graph, c nn.Cell, x *op.Node) (state op.Nodes) {
	for _, width := range c.Widths() {
		state = append(state, g.Full(0, slices.Concat(x.Shape()[:x.Dims()-1], []int{width})...))
	}
	return state
}

// Dot is the attention that scores a particle by its inner product with the query.
type Dot struct {
	// Scale multiplies the scores. Zero means 1.
	Scale float64
}

// Apply returns the scores (…×P×1) of particles (…×P×D) against a query (…×1×D).
func (d Dot) Apply(_ *nn.Graph, x ...*op.Node) *op.Node {
	if len(x) != 2 {
		panic(fmt.Errorf("%w: attention takes particles and a query, not %d inputs", ssm.ErrShape, len(x)))
	}
	return op.Unsqueeze(op.RowDots(x[0], op.Scale(op.Squeeze(x[1], across), cmp.Or(d.Scale, 1))), -1)
}

// Reversed is the layer that runs a cell over its inputs from the last to the
// first. It favours the early answers, which the forward recurrence forgets.
type Reversed struct{ Cell nn.Cell }

// Apply returns the cell's output after the first input.
func (r Reversed) Apply(g *nn.Graph, x ...*op.Node) *op.Node {
	state := zeroState(g, r.Cell, x[0])
	for _, input := range slices.Backward(x) {
		state = r.Cell.Step(g, state, input)
	}
	return state[0]
}
