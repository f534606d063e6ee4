package dist_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

func heads(n int) map[string]dist.Head {
	return map[string]dist.Head{
		"normal":    dist.NormalHead{N: n, Scales: dist.Scales{Min: 0.2, Start: 1}},
		"full":      dist.FullNormalHead{N: n, Scales: dist.Scales{Min: 0.3}},
		"Bernoulli": dist.BernoulliHead{N: n},
		"Poisson":   dist.PoissonHead{N: n},
		"product":   dist.ProductHead{dist.PoissonHead{N: 1}, dist.FullNormalHead{N: n, Scales: dist.Scales{Min: 0.3}}, dist.BernoulliHead{N: 2}},
	}
}

// observations returns values in the head's support, with NaN where the mask is zero.
func observations(r *rand.Rand, h dist.Head, rows int) (x, mask []float64) {
	for range rows {
		for _, s := range h.Support() {
			v, seen := []float64{r.NormFloat64(), float64(r.IntN(2)), float64(r.IntN(5))}[s], 1.0
			if r.IntN(3) == 0 {
				v, seen = math.NaN(), 0
			}
			x, mask = append(x, v), append(mask, seen)
		}
	}
	return x, mask
}

func TestGradients(t *testing.T) {
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 1))
		n, rows := 1+r.IntN(4), 1+r.IntN(3)
		raw := func(h dist.Head) graphtest.Array { return graphtest.Uniform(r, -1, 1, rows, h.Inputs()) }
		for name, h := range heads(n) {
			t.Run(name, func(t *testing.T) {
				x, mask := observations(r, h, rows)
				width := len(h.Support())
				graphtest.Check(t, func(in op.Nodes) *op.Node {
					q, p := h.Apply(nil, in[0]), h.Apply(nil, in[1])
					masked := q.LogProb(op.Const(in[0], x, rows, width), op.Const(in[0], mask, rows, width))
					return op.Concat(0, masked, dist.KL(q, p), p.LogProb(q.Mean(), nil))
				}, raw(h), raw(h))
			})
		}
		diagonal, full := heads(n)["normal"], heads(n)["full"]
		graphtest.Check(t, func(in op.Nodes) *op.Node {
			a, b := diagonal.Apply(nil, in[0]), full.Apply(nil, in[1])
			return op.Concat(0, dist.KL(a, b), dist.KL(b, a))
		}, raw(diagonal), raw(full))
	}
}

// gonumNormal returns the only distribution of a batch.
func gonumNormal(t *testing.T, d dist.Distribution) *distmv.Normal {
	mean, factor := dist.Moments(d)
	values := graphtest.Run(t, 1, mean, factor)
	var cov mat.SymDense
	cov.SymOuterK(1, mat.NewDense(len(values[0]), len(values[0]), values[1]))
	normal, ok := distmv.NewNormal(values[0], &cov, nil)
	if !ok {
		t.Fatal("the covariance is singular")
	}
	return normal
}

func TestGaussiansAgainstGonum(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 2))
		n := 1 + r.IntN(5)
		pair := []dist.Head{heads(n)[[]string{"normal", "full"}[seed%2]], heads(n)[[]string{"normal", "full"}[seed/2%2]]}
		in := graphtest.Inputs(tensor.Float64, graphtest.Uniform(r, -1, 1, 1, pair[0].Inputs()), graphtest.Uniform(r, -1, 1, 1, pair[1].Inputs()))
		q, p := dist.Shift(pair[0].Apply(nil, in[0]), op.Full(in[0], 0.5)), pair[1].Apply(nil, in[1])
		wantQ := gonumNormal(t, q)
		graphtest.Close(t, "KL", graphtest.Eval(t, dist.KL(q, p)), []float64{distmv.KullbackLeibler{}.DistNormal(wantQ, gonumNormal(t, p))}, 1e-11)

		x, mask := observations(r, pair[0], 1)
		var seen []int
		for j, m := range mask {
			if m == 1 {
				seen = append(seen, j)
			}
		}
		want := 0.0
		if len(seen) > 0 {
			marginal, _ := wantQ.MarginalNormal(seen, nil)
			want = marginal.LogProb(slices.DeleteFunc(slices.Clone(x), math.IsNaN))
		}
		graphtest.Close(t, "marginal density", graphtest.Eval(t, q.LogProb(op.Const(in[0], x, 1, n), op.Const(in[0], mask, 1, n))), []float64{want}, 1e-11)
	}
}

func TestDiscreteAgainstSums(t *testing.T) {
	in := graphtest.Inputs(tensor.Float64, graphtest.Array{Shape: []int{1}, Elements: []float64{0.7}}, graphtest.Array{Shape: []int{1}, Elements: []float64{-1.2}})
	for name, c := range map[string]struct {
		head   dist.Head
		values int
		want   func(raw float64) distuv.LogProber
	}{
		"Bernoulli": {dist.BernoulliHead{N: 1}, 2, func(raw float64) distuv.LogProber { return distuv.Bernoulli{P: 1 / (1 + math.Exp(-raw))} }},
		"Poisson":   {dist.PoissonHead{N: 1}, 140, func(raw float64) distuv.LogProber { return distuv.Poisson{Lambda: math.Exp(raw)} }},
	} {
		var x, logProbs []float64
		var kl, mean float64
		for k := range c.values {
			logProb := c.want(0.7).LogProb(float64(k))
			x, logProbs = append(x, float64(k)), append(logProbs, logProb)
			kl += math.Exp(logProb) * (logProb - c.want(-1.2).LogProb(float64(k)))
			mean += math.Exp(logProb) * float64(k)
		}
		q, p := c.head.Apply(nil, in[0]), c.head.Apply(nil, in[1])
		graphtest.AllClose(t, name, graphtest.Run(t, 1, q.LogProb(op.Const(in[0], x, c.values, 1), nil), dist.KL(q, p), q.Mean()),
			[][]float64{logProbs, {kl}, {mean}}, 1e-13)
	}
	if dist.KL(dist.Bernoulli{Logits: in[0]}, dist.Poisson{LogRate: in[1]}) != nil {
		t.Error("a closed form for different families")
	}
}

// Draws from q must average to its mean, and ln q - ln p over them to the
// closed-form KL. So must the gradient of that, if the draws are reparametrised.
func TestSamples(t *testing.T) {
	const draws = 20000
	all := heads(3)
	all["shared scale"], all["shared covariance"] = dist.NewSharedScale(3, dist.Scales{}), dist.NewSharedCovariance(3, dist.Scales{})
	for name, h := range all {
		r := rand.New(rand.NewPCG(1, 3))
		for _, p := range nn.Params(h) {
			p.Init = nn.Uniform(1)
		}
		if err := nn.Init(h, sampling.NewStream(1)); err != nil {
			t.Fatal(err)
		}
		f, err := nn.NewFunc(h, nn.Runtime{Float64: true}, func(g *nn.Graph) op.Nodes {
			raw := func() *op.Node {
				return op.Broadcast(g.Const(graphtest.Uniform(r, -1, 1, h.Inputs()).Elements, h.Inputs()), draws, h.Inputs())
			}
			qRaw := raw()
			q, p := h.Apply(g, qRaw), h.Apply(g, raw())
			x := q.Sample(g)
			excess := op.Sub(op.Sub(q.LogProb(x, nil), p.LogProb(x, nil)), dist.KL(q, p))
			errors := op.Nodes{op.Sub(x, q.Mean()), op.Unsqueeze(excess, -1)}
			if _, ok := q.(dist.Gaussian); ok {
				errors = append(errors, op.Grad(op.Sum(excess), qRaw)[0])
			}
			return op.Nodes{op.Transpose(op.Concat(-1, errors...))}
		})
		if err == nil {
			err = f.Call(sampling.NewStream(1), nil, func(out [][]float64) error {
				for column := range slices.Chunk(out[0], draws) {
					if mean, sd := stat.MeanStdDev(column, nil); !(math.Abs(mean) < 4*sd/math.Sqrt(draws)) {
						t.Errorf("%s: an error averages %g with deviation %g", name, mean, sd)
					}
				}
				return nil
			})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestFloat32KeepsItsDigits(t *testing.T) {
	like := graphtest.Inputs(tensor.Float32, graphtest.Array{Elements: []float64{0}})[0]
	for _, rate := range []float64{1e3, 1e6, 1e7} {
		count := rate + math.Round(math.Sqrt(rate))
		got := graphtest.Eval(t, dist.Poisson{LogRate: op.Full(like, math.Log(rate), 1)}.LogProb(op.Full(like, count, 1), nil))
		graphtest.Close(t, "Poisson", got, []float64{distuv.Poisson{Lambda: rate}.LogProb(count)}, 1e-3)
	}
	narrow := dist.FullNormal{Loc: op.Full(like, 0, 2), Lower: op.Const(like, []float64{1, 0, 1, 1e-5}, 2, 2)}
	got := graphtest.Eval(t, narrow.LogProb(narrow.Loc, op.Full(like, 1, 2)))
	graphtest.Close(t, "a narrow Gaussian under a mask", got, []float64{-math.Log(2 * math.Pi * 1e-5)}, 1e-6)
}

func TestScalesStartWhereAsked(t *testing.T) {
	raw := graphtest.Inputs(tensor.Float64, graphtest.Array{Shape: []int{2}, Elements: []float64{0, -1000}})[0]
	for _, start := range []float64{0.02, 1, 900} {
		graphtest.Close(t, "scales", graphtest.Eval(t, dist.Scales{Min: 0.01, Start: start}.Apply(raw)), []float64{start, 0.01}, 1e-12)
	}
}
