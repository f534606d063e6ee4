package sets_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

const width = 3

type kind struct {
	name string
	make func() sets.Aggregation
}

func fixed(name string, a sets.Aggregation) kind {
	return kind{name, func() sets.Aggregation { return a }}
}

// euclidean is the sum under which squares add up.
var euclidean = sets.Isomorphic{
	G:       sets.Func(func(x *op.Node) *op.Node { return op.Sqrt(op.Affine(x, 1, 1)) }),
	Inverse: sets.Func(op.Square),
}

var simple = []kind{
	fixed("sum", sets.Sum{}), fixed("mean", sets.Mean{}), fixed("max", sets.Max{}), fixed("min", sets.Min{}),
	fixed("logsumexp", sets.LogSumExp{}), fixed("logmeanexp", sets.LogMeanExp{}), fixed("isomorphic", euclidean),
}

func nested(combine, aggregation sets.Aggregation) *sets.DeepSet {
	return sets.New(sets.Config{In: width, Out: width, Width: width, Activation: nn.Tanh, Combine: []sets.Aggregation{combine}, Aggregation: aggregation})
}

// everyKind has each simple aggregation, alone and in each learnable one, and some that go deeper.
func everyKind() []kind {
	kinds := slices.Clone(simple)
	for _, k := range simple {
		kinds = append(kinds,
			kind{"query " + k.name, func() sets.Aggregation { return sets.NewQuery(width, k.make()) }},
			kind{"recurrent " + k.name, func() sets.Aggregation {
				r := sets.NewRecurrent(width, 2, k.make())
				r.Reduce = k.make()
				return r
			}})
	}
	return append(kinds,
		kind{"read-process-write", func() sets.Aggregation { return sets.NewReadProcessWrite(width, 3) }},
		kind{"nested", func() sets.Aggregation { return nested(sets.Mean{}, sets.Max{}) }},
		kind{"replaced", func() sets.Aggregation {
			return &sets.Recurrent{
				Steps: 2, First: nn.NewParam(nn.Uniform(1), 4), Query: nn.NewGRU(nn.In{width}, 4),
				Attention: nn.NewMLP(nn.In{width, 4}, nn.Tanh, 5, width), Normalise: sets.PerParticle{Layer: nn.Sigmoid},
				Reduce: nested(sets.Min{}, sets.NewQuery(width, sets.Sum{})), Post: nn.NewLinear(nn.In{width, width}, width),
			}
		}})
}

func near(t interface{ Fatalf(string, ...any) }, what string, got, want []float64, tol float64) {
	if !floats.EqualApprox(got, want, tol) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// checkProperties evaluates a part on one population, and on a batch that holds it
// shuffled, padded with rubbish and with its copies merged into weights, beside another.
// Aggregates, combined particles and the parameters' gradients must agree.
func checkProperties(t interface{ Fatalf(string, ...any) }, c sets.Combiner, a sets.Aggregation, trials int, src *sampling.Stream) {
	const distinct, slots = 4, 7
	parts := []nn.Module{c, a}
	f := newFunction(parts, double, func(g *nn.Graph, b sets.Batch) op.Nodes {
		combined := c.Combine(g, b)
		y := op.Slice(a.Aggregate(g, b.With(combined)), 0, 0, 1)
		var params op.Nodes
		for _, p := range nn.Params(parts) {
			params = append(params, g.Param(p.Param))
		}
		return append(op.Nodes{combined, y}, op.Grad(op.Sum(op.Sin(y)), params...)...)
	})
	for range trials {
		points := normalPopulation(distinct, width, src).Points
		plain := batch{shape: []int{1, distinct + 1, width}, particles: slices.Concat(points.RawMatrix().Data, points.RawRowView(0))}
		padded := batch{[]int{2, slots, width}, make([]float64, 2*slots*width), make([]float64, 2*slots)}
		src.Normal(padded.particles[slots*width:])
		src.Uniform(padded.weights[slots : slots+1+src.IntN(slots)])
		places := []int{0, 1, 2, 3, 4, 5, 6}
		src.Shuffle(places)
		for i, place := range places {
			row := []float64{math.NaN(), math.Inf(2*src.IntN(2) - 1), 1e300}
			if i < distinct {
				row, padded.weights[place] = points.RawRowView(i), 1
			}
			copy(padded.particles[place*width:], row)
		}
		padded.weights[places[0]] = 2

		want, got := must(f.of(plain)), must(f.of(padded))
		for i, place := range places[:distinct] {
			near(t, "combined particle", got[0][place*width:][:width], want[0][i*width:][:width], 1e-9)
		}
		for i := 1; i < len(want); i++ {
			near(t, fmt.Sprint("aggregate, then gradient ", i-1), got[i], want[i], 1e-9)
		}

		order := []int{0, 1, 2, 3, 4}
		src.Shuffle(order)
		shuffled := batch{shape: plain.shape}
		for _, i := range order {
			shuffled.particles = append(shuffled.particles, plain.particles[i*width:][:width]...)
		}
		got = must(f.of(shuffled))
		near(t, "aggregate after a shuffle", got[1], want[1], 1e-9)
		for place, i := range order {
			near(t, "particle after a shuffle", got[0][place*width:][:width], want[0][i*width:][:width], 1e-9)
		}
	}
}

func TestEveryCombinationIsInvariantEquivariantAndIgnoresPadding(t *testing.T) {
	kinds := everyKind()
	for i, inner := range kinds {
		for j, outer := range kinds {
			if testing.Short() && (i+1)%len(kinds) != j {
				continue
			}
			t.Run(inner.name+"/"+outer.name, func(t *testing.T) {
				checkProperties(t, sets.NewEquivariant(inner.make(), width, width, nn.Tanh), outer.make(), 5, sampling.NewStream(uint64(i*len(kinds)+j)))
			})
		}
	}
}

// anyAggregation draws a tree of parts.
func anyAggregation(t *rapid.T, depth int) sets.Aggregation {
	if depth == 0 {
		return rapid.SampledFrom(simple).Draw(t, "simple").make()
	}
	inner := func() sets.Aggregation { return anyAggregation(t, rapid.IntRange(0, depth-1).Draw(t, "depth")) }
	if rapid.Bool().Draw(t, "nested") {
		return &sets.DeepSet{Embed: nn.NewLinear(nn.In{width}, width), Combine: anyCombiner(t, inner()), Aggregation: inner(), Process: nn.Tanh}
	}
	r := sets.NewRecurrent(width, rapid.IntRange(1, 2).Draw(t, "steps"), inner())
	r.Normalise = rapid.SampledFrom([]sets.Combiner{sets.Softmax{}, sets.Relative{}, sets.Equivariant{Aggregation: sets.Mean{}}}).Draw(t, "normalise")
	return r
}

func anyCombiner(t *rapid.T, a sets.Aggregation) sets.Combiner {
	return rapid.SampledFrom([]sets.Combiner{
		sets.NewEquivariant(a, width, width, nn.Tanh),
		sets.Contextual{Aggregation: a, Layer: nn.NewMLP(nn.In{width, width}, nn.Tanh, 4, width)},
		sets.Chain{sets.Softmax{}, sets.Equivariant{Aggregation: a}},
	}).Draw(t, "combiner")
}

func TestRandomTreesHaveTheProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkProperties(t, anyCombiner(t, anyAggregation(t, 0)), anyAggregation(t, 2), 2, sampling.NewStream(rapid.Uint64().Draw(t, "seed")))
	})
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	src := sampling.NewStream(2)
	for _, k := range everyKind() {
		f := aggregator(nested(k.make(), k.make()), double)
		x := batch{[]int{2, 4, width}, normalPopulation(8, width, src).Points.RawMatrix().Data, []float64{0.5, 0, 2, 1, 0.1, 0.3, 0.2, 0}}
		want := fd.Gradient(nil, func(z []float64) float64 { return floats.Sum(must(f.of(batch{x.shape, z, x.weights}))[0]) },
			x.particles, &fd.Settings{Formula: fd.Central})
		near(t, k.name, must(f.of(x))[1], want, 1e-7)
	}
}
