package dist_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

func softplus(x float64) float64 { return math.Log1p(math.Exp(x)) }

type scalarLaw interface {
	LogProb(x float64) float64
	CDF(x float64) float64
	Mean() float64
}

type twoNormals struct {
	weight float64
	a, b   distuv.Normal
}

func (m twoNormals) mix(a, b float64) float64  { return m.weight*a + (1-m.weight)*b }
func (m twoNormals) LogProb(x float64) float64 { return math.Log(m.mix(m.a.Prob(x), m.b.Prob(x))) }
func (m twoNormals) CDF(x float64) float64     { return m.mix(m.a.CDF(x), m.b.CDF(x)) }
func (m twoNormals) Mean() float64             { return m.mix(m.a.Mu, m.b.Mu) }

// families are heads of one entry, each with an input and the law that it must give.
var families = map[string]struct {
	head   dist.Head
	raw    []float64
	law    scalarLaw
	points []float64
}{
	"categorical": {dist.CategoricalHead{Classes: 3}, []float64{0, 1, -1}, distuv.NewCategorical([]float64{1, math.E, 1 / math.E}, nil), []float64{0, 1, 2}},
	"Beta":        {dist.BetaHead{N: 1, Min: 1}, []float64{2, -1}, distuv.Beta{Alpha: 1 + softplus(2), Beta: 1 + softplus(-1)}, []float64{0.1, 0.6, 0.9}},
	"U-shaped":    {dist.BetaHead{N: 1, Min: 0.2}, []float64{-3, -1}, distuv.Beta{Alpha: 0.2 + softplus(-3), Beta: 0.2 + softplus(-1)}, []float64{1e-3, 0.5, 0.99}},
	"t":           {dist.StudentTHead{N: 1, Scales: dist.Scales{Min: 1}}, []float64{1, 2, 0}, distuv.StudentsT{Mu: 1, Sigma: 1 + softplus(2), Nu: 5}, []float64{-9, 0, 4}},
	"fixed t":     {dist.StudentTHead{N: 1, Scales: dist.Scales{Min: 1}, Freedom: 3}, []float64{1, 2}, distuv.StudentsT{Mu: 1, Sigma: 1 + softplus(2), Nu: 3}, []float64{-9, 0, 4}},
	"mixture": {
		dist.MixtureHead{K: 2, Component: dist.NormalHead{N: 1, Scales: dist.Scales{Start: 0.5}}}, []float64{math.Log(3), 0, -2, 0, 1, 0},
		twoNormals{0.75, distuv.Normal{Mu: -2, Sigma: 0.5}, distuv.Normal{Mu: 1, Sigma: 0.5}}, []float64{-2.5, 0, 1.2},
	},
}

func TestFamiliesAgainstGonum(t *testing.T) {
	for name, f := range families {
		raw := graphtest.Array{Shape: []int{1, len(f.raw)}, Elements: f.raw}
		masked := func(in op.Nodes) *op.Node {
			x := op.Const(in[0], append(slices.Clone(f.points), math.NaN()), 4, 1)
			d := f.head.Apply(nil, in[0])
			return op.Concat(0, d.LogProb(x, op.Const(x, []float64{1, 1, 1, 0}, 4, 1)), op.Reshape(d.Mean(), 1))
		}
		want := []float64{f.law.LogProb(f.points[0]), f.law.LogProb(f.points[1]), f.law.LogProb(f.points[2]), 0, f.law.Mean()}
		graphtest.Close(t, name, graphtest.Eval(t, masked(graphtest.Inputs(tensor.Float64, raw))), want, 1e-12)
		t.Run(name, func(t *testing.T) { graphtest.Check(t, masked, raw) })
	}
}

// draw returns the outputs of a graph with noise.
func draw(t *testing.T, r nn.Runtime, build func(g *nn.Graph) op.Nodes) (outputs [][]float64) {
	t.Helper()
	f, err := nn.NewFunc(nn.Identity, r, build)
	if err == nil {
		err = f.Call(sampling.NewStream(1), nil, func(out [][]float64) error {
			for _, o := range out {
				outputs = append(outputs, slices.Clone(o))
			}
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

func TestFamiliesSampleTheirLaws(t *testing.T) {
	const draws = 10000
	for name, f := range families {
		x := draw(t, nn.Runtime{}, func(g *nn.Graph) op.Nodes {
			return op.Nodes{f.head.Apply(g, op.Broadcast(g.Const(f.raw, len(f.raw)), draws, len(f.raw))).Sample(g)}
		})[0]
		if i := slices.IndexFunc(x, func(x float64) bool { return !f.head.Support()[0].Contains(x) }); i >= 0 {
			t.Errorf("%s: drew %v", name, x[i])
		}
		slices.Sort(x)
		for _, point := range f.points {
			got, want := stat.CDF(point, stat.Empirical, x, nil), f.law.CDF(point)
			if !(math.Abs(got-want) <= 4*math.Sqrt(want*(1-want)/draws)+1e-9) {
				t.Errorf("%s: %v of the draws are at most %v, want %v", name, got, point, want)
			}
		}
	}
}

// The gradients of draws must average to those of closed-form moments.
func TestGammaDrawsAreReparametrised(t *testing.T) {
	const draws = 10000
	grads := draw(t, nn.Runtime{Float64: true}, func(g *nn.Graph) op.Nodes {
		a, b, freedom := g.Full(0.5, draws, 1), g.Full(3, draws, 1), g.Full(9, draws, 1)
		squares := op.Square(dist.StudentT{Loc: g.Full(0, draws, 1), Scale: g.Full(1), Freedom: freedom}.Sample(g))
		return op.Grad(op.Sum(op.Add(dist.Beta{Alpha: a, Beta: b}.Sample(g), squares)), a, b, freedom)
	})
	for i, want := range []float64{3 / 3.5 / 3.5, -0.5 / 3.5 / 3.5, -2.0 / 49} {
		if mean, sd := stat.MeanStdDev(grads[i], nil); !(math.Abs(mean-want) < 4*sd/math.Sqrt(draws)) {
			t.Errorf("gradient %d averages %v, want %v", i, mean, want)
		}
	}
	r := rand.New(rand.NewPCG(1, 1))
	graphtest.Check(t, func(in op.Nodes) *op.Node {
		return op.GammaQuantile(in[0], op.Const(in[0], []float64{1e-6, 0.3, 0.99}, 3))
	}, graphtest.Uniform(r, 1, 30, 4, 3))
}

func TestFamiliesKL(t *testing.T) {
	in := graphtest.Inputs(tensor.Float64, graphtest.Array{Shape: []int{1}, Elements: []float64{0}})[0]
	c := func(x ...float64) *op.Node { return op.Const(in, x, len(x)) }
	got := graphtest.Run(t, 1,
		dist.KL(dist.Beta{Alpha: c(2), Beta: c(0.5)}, dist.Beta{Alpha: c(1.5), Beta: c(4)}),
		dist.KL(dist.Categorical{Logits: c(0, math.Log(3), math.Inf(-1))}, dist.Categorical{Logits: c(5, 5, 5)}))
	graphtest.AllClose(t, "KL", got, [][]float64{
		{distuv.KullbackLeibler{}.DistBeta(distuv.Beta{Alpha: 2, Beta: 0.5}, distuv.Beta{Alpha: 1.5, Beta: 4})},
		{stat.KullbackLeibler([]float64{0.25, 0.75, 0}, []float64{1. / 3, 1. / 3, 1. / 3})},
	}, 1e-9)
}

func TestOnlyClassesHaveProbability(t *testing.T) {
	in := graphtest.Inputs(tensor.Float64, graphtest.Array{Shape: []int{3}, Elements: []float64{1, 2, 3}})[0]
	for _, x := range []float64{-1, 0.5, 3} {
		if got := graphtest.Eval(t, dist.Categorical{Logits: in}.LogProb(op.Full(in, x, 1), nil))[0]; !math.IsInf(got, -1) || dist.Classes(3).Contains(x) {
			t.Errorf("%v is taken for %v, with log probability %v", x, dist.Classes(3), got)
		}
	}
}

// A shifted mixture of correlated Gaussians, with an entry missing, is the mixture of the shifted marginals.
func TestMixtureShiftsAndMarginalises(t *testing.T) {
	head := dist.MixtureHead{K: 2, Component: dist.FullNormalHead{N: 2, Scales: dist.Scales{Start: 0.5}}}
	raw := graphtest.Inputs(tensor.Float64, graphtest.Array{Shape: []int{1, 12}, Elements: []float64{0, 0, 9, -1, 0, 0, 2, 9, 1, 0, 0, 0}})[0]
	row := func(x ...float64) *op.Node { return op.Const(raw, x, 1, 2) }
	got := dist.Shift(head.Apply(nil, raw), row(5, 3)).LogProb(row(math.NaN(), 3.2), row(0, 1))
	want := twoNormals{0.5, distuv.Normal{Mu: 2, Sigma: 0.5 * math.Sqrt(5)}, distuv.Normal{Mu: 4, Sigma: 0.5}}
	graphtest.Close(t, "log density", graphtest.Eval(t, got), []float64{want.LogProb(3.2)}, 1e-12)
}
