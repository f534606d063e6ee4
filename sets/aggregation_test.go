package sets_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
	"github.com/latent/latent/ssm"
)

var product = sets.Isomorphic{G: sets.Func(op.Exp), Inverse: sets.Func(op.Log)}

func scalars(particles, weights []float64) batch {
	return batch{[]int{1, len(particles), 1}, particles, weights}
}

func TestValuesAndGradients(t *testing.T) {
	z, w := []float64{1, 2, -7, 4}, []float64{0.5, 2, 0, 1}
	e1, e2, e4 := 0.5*math.E, 2*math.Exp(2), math.Exp(4)
	total := e1 + e2 + e4
	for name, c := range map[string]struct {
		sets.Aggregation
		x        batch
		value    float64
		gradient []float64
	}{
		"sum":        {sets.Sum{}, scalars(z, w), 8.5, w},
		"mean":       {sets.Mean{}, scalars(z, w), 8.5 / 3.5, []float64{1. / 7, 4. / 7, 0, 2. / 7}},
		"max":        {sets.Max{}, scalars(z, w), 4, []float64{0, 0, 0, 1}},
		"min":        {sets.Min{}, scalars(z, w), 1, []float64{1, 0, 0, 0}},
		"logsumexp":  {sets.LogSumExp{}, scalars(z, w), math.Log(total), []float64{e1 / total, e2 / total, 0, e4 / total}},
		"logmeanexp": {sets.LogMeanExp{}, scalars(z, w), math.Log(total / 3.5), []float64{e1 / total, e2 / total, 0, e4 / total}},
		"product":    {product, scalars(z, w), 16, []float64{8, 16, 0, 4}},

		"tied max":        {sets.Max{}, scalars([]float64{3, 1, 3, 3}, nil), 3, []float64{1. / 3, 0, 1. / 3, 1. / 3}},
		"tied with a pad": {sets.Max{}, scalars([]float64{3, 1, 3, 3}, w), 3, []float64{0.5, 0, 0, 0.5}},
		"tied min":        {sets.Min{}, scalars([]float64{0, 0}, nil), 0, []float64{0.5, 0.5}},
		"equation 8.13":   {sets.LogSumExp{}, scalars([]float64{2, 2, 2, 2}, nil), 2 + math.Log(4), []float64{0.25, 0.25, 0.25, 0.25}},
		"huge":            {sets.LogSumExp{}, scalars([]float64{1e30, 1e30, -1e30}, nil), 1e30, []float64{0.5, 0.5, 0}},
		"huge, negative":  {sets.LogSumExp{}, scalars([]float64{-1e30, 0, -2e30}, []float64{1, 0, 1}), -1e30, []float64{1, 0, 0}},
		"huge, weighted":  {sets.LogSumExp{}, scalars([]float64{1e30, 1e30, 2e30}, []float64{1, 3, 0}), 1e30, []float64{0.25, 0.75, 0}},
		"tiny weight":     {sets.LogSumExp{}, scalars([]float64{1000, 0}, []float64{1e-30, 1}), 1000 + math.Log(1e-30), []float64{1, 0}},
	} {
		for _, r := range []nn.Runtime{{}, double} {
			got := must(aggregator(c.Aggregation, r).of(c.x))
			near(t, name, slices.Concat(got...), append([]float64{c.value}, c.gradient...), 1e-5)
		}
	}
}

// The mean as equations 8.11 and 8.12 write it: g⁻¹ appends a one, and g divides by it.
func TestIsomorphismMayChangeTheWidth(t *testing.T) {
	mean := sets.Isomorphic{
		Inverse: sets.Func(func(z *op.Node) *op.Node { return op.Concat(-1, z, op.Full(z, 1, z.Shape()...)) }),
		G:       sets.Func(func(s *op.Node) *op.Node { return op.Div(op.Slice(s, -1, 0, 1), op.Slice(s, -1, 1, 2)) }),
	}
	near(t, "mean", must(aggregator(mean, double).of(scalars([]float64{1, 2, 6}, nil)))[0], []float64{3}, 1e-12)
}

func TestEmptyPopulations(t *testing.T) {
	x := batch{[]int{2, 2, width}, slices.Repeat([]float64{math.NaN()}, 4*width), []float64{0, 0, 1, 0}}
	copy(x.particles[2*width:], []float64{1, 2, 3})
	identities := map[string]float64{"sum": 0, "max": math.Inf(-1), "min": math.Inf(1), "logsumexp": math.Inf(-1), "isomorphic": 1, "product": 1}
	for _, k := range append(everyKind(), fixed("product", product)) {
		got, err := aggregator(k.make(), double).of(x)
		identity, has := identities[k.name]
		if !has && !errors.Is(err, sets.ErrEmpty) {
			t.Errorf("%s: got %v, %v; want ErrEmpty", k.name, got, err)
		}
		if has && (err != nil || got[0][0] != identity || floats.HasNaN(got[1])) {
			t.Errorf("%s: got %v, %v; want %v", k.name, got, err, identity)
		}

		_, err = aggregator(nested(sets.Mean{}, k.make()), double).of(x)
		if finite := has && !math.IsInf(identity, 0); finite != (err == nil) || !finite && !errors.Is(err, sets.ErrEmpty) {
			t.Errorf("processing %s: %v", k.name, err)
		}
		// An equivariant layer has no particle to give a result for, so its aggregation does not matter.
		if got, err := aggregator(nested(k.make(), sets.Sum{}), double).of(x); k.name != "product" && (err != nil || floats.HasNaN(slices.Concat(got...))) {
			t.Errorf("%s in an equivariant layer: %v, %v", k.name, got, err)
		}
	}
}

func TestRecurrentFollowsItsEquations(t *testing.T) {
	const steps = 3
	src := sampling.NewStream(3)
	m := normalPopulation(5, width, src).Points
	query, post := nn.NewRNN(nn.In{width}, width), nn.NewRNN(nn.In{width}, 2)
	r := &sets.Recurrent{Steps: steps, First: nn.NewParam(nn.Uniform(1), width), Query: query}
	check(nn.Init([]nn.Module{r, post}, src))
	step := func(c *nn.RNN, h, x []float64) []float64 {
		var next, hidden mat.Dense
		next.Mul(mat.NewDense(1, len(x), x), mat.NewDense(len(x), len(h), c.Input.Weights[0].Values()))
		hidden.Mul(mat.NewDense(1, len(h), h), mat.NewDense(len(h), len(h), c.Hidden.Weights[0].Values()))
		next.Apply(func(_, j int, v float64) float64 { return math.Tanh(v + hidden.At(0, j)) }, &next)
		return next.RawRowView(0)
	}
	for reduce, formula := range map[sets.Aggregation]func([]float64) float64{sets.Sum{}: floats.Sum, sets.Max{}: floats.Max, sets.LogSumExp{}: floats.LogSumExp} {
		var answers [][]float64
		for q := r.First.Values(); len(answers) < steps; q = step(query, q, answers[len(answers)-1]) {
			var scores mat.VecDense
			scores.MulVec(m, mat.NewVecDense(width, q))
			var weighted mat.Dense
			weighted.Apply(func(i, _ int, v float64) float64 {
				return v * math.Exp(scores.AtVec(i)-floats.LogSumExp(scores.RawVector().Data))
			}, m)
			answer := make([]float64, width)
			for j := range answer {
				answer[j] = formula(mat.Col(nil, j, &weighted))
			}
			answers = append(answers, answer)
		}
		x := batch{shape: []int{1, 5, width}, particles: m.RawMatrix().Data}
		r.Reduce, r.Post = reduce, nil
		near(t, "last answer", must(aggregator(r, double).of(x))[0], answers[steps-1], 1e-12)
		r.Post = sets.Reversed{Cell: post}
		want := step(post, step(post, step(post, make([]float64, 2), answers[2]), answers[1]), answers[0])
		near(t, "reversed answers", must(aggregator(r, double).of(x))[0], want, 1e-12)
	}
}

func TestEquivariantSubtractsTheAggregate(t *testing.T) {
	c := sets.Equivariant{Aggregation: sets.Max{}, Layer: sets.Func(op.Square)}
	f := newFunction(c, double, func(g *nn.Graph, b sets.Batch) op.Nodes { return op.Nodes{c.Combine(g, b)} })
	near(t, "σ(z - max z)", must(f.of(scalars([]float64{1, 4, 2}, nil)))[0], []float64{9, 0, 4}, 0)
}

func TestAnyBatchAxes(t *testing.T) {
	src := sampling.NewStream(4)
	z, w := normalPopulation(24, width, src).Points.RawMatrix().Data, make([]float64, 24)
	src.Uniform(w)
	f := aggregator(nested(sets.Max{}, sets.NewRecurrent(width, 2, sets.Sum{})), double)
	want := must(f.of(batch{[]int{6, 4, width}, z, w}))[0]
	near(t, "two axes", must(f.of(batch{[]int{2, 3, 4, width}, z, w}))[0], want, 1e-12)
	near(t, "none", must(f.of(batch{[]int{4, width}, z, w}))[0], want[:width], 1e-12)
}

func TestBadParts(t *testing.T) {
	for name, c := range map[string]struct {
		sets.Aggregation
		want error
	}{
		"no aggregation":  {&sets.DeepSet{}, ssm.ErrSettings},
		"no steps":        {sets.NewRecurrent(1, 0, sets.Sum{}), ssm.ErrSettings},
		"no cell":         {&sets.Recurrent{Steps: 2, First: nn.NewParam(nn.Uniform(1), 1)}, ssm.ErrSettings},
		"half a g":        {sets.Isomorphic{G: nn.Tanh}, ssm.ErrSettings},
		"no inner":        {&sets.DeepSet{Combine: sets.Equivariant{}, Aggregation: sets.Sum{}}, ssm.ErrSettings},
		"query too wide":  {sets.NewQuery(2, sets.Sum{}), ssm.ErrShape},
		"narrow subtract": {&sets.DeepSet{Embed: nn.NewLinear(nn.In{1}, 2), Combine: sets.Equivariant{Aggregation: sets.New(sets.Config{In: 2, Out: 1})}, Aggregation: sets.Sum{}}, ssm.ErrShape},
	} {
		if _, err := aggregator(c.Aggregation, double).of(scalars([]float64{1, 2}, nil)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
