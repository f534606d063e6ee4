package flow_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/flow"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

var kinds = map[string]flow.Kind{"autoregressive": flow.Autoregressive, "coupling": flow.Coupling, "planar": flow.Planar}

// scramble makes the parameters of m start at random, far from the identity.
func scramble[M any](m M, bound float64) M {
	for _, p := range nn.Params(m) {
		p.Init = nn.Uniform(bound)
	}
	return m
}

// compile returns a function of one vector.
func compile(t *testing.T, m nn.Module, build func(g *nn.Graph, x *op.Node) op.Nodes) func(x ...float64) [][]float64 {
	t.Helper()
	if err := nn.Init(m, sampling.NewStream(1)); err != nil {
		t.Fatal(err)
	}
	f, err := nn.NewFunc(m, nn.Runtime{Float64: true}, func(g *nn.Graph) op.Nodes { return build(g, g.Data("x")) })
	if err != nil {
		t.Fatal(err)
	}
	return func(x ...float64) (outputs [][]float64) {
		load := func(b *nn.Batch) error { copy(b.Add("x", 1, len(x)), x); return nil }
		if err := f.Call(sampling.NewStream(2), load, func(out [][]float64) error {
			for _, o := range out {
				outputs = append(outputs, slices.Clone(o))
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		return outputs
	}
}

func TestLogDeterminantsAgainstNumericalJacobians(t *testing.T) {
	for name, kind := range kinds {
		for i, n := range []int{2, 3, 5, 8} {
			c := flow.Config{Kind: kind, Steps: 3, Hidden: 6, Context: i % 2 * 2, Inverted: i >= 2}
			t.Run(fmt.Sprint(name, n), func(t *testing.T) {
				f, x := scramble(flow.New(n, c), 0.8/math.Sqrt(float64(n))), make([]float64, n)
				sampling.NewStream(uint64(n)).Normal(x)
				call := compile(t, f, func(g *nn.Graph, x *op.Node) op.Nodes {
					var context *op.Node
					if c.Context > 0 {
						context = g.Const([]float64{0.3, -1}, 1, 2)
					}
					y, logDet := f.Forward(g, x, context)
					back, backLogDet := f.Inverse(g, y, context)
					return op.Nodes{y, logDet, back, op.Neg(backLogDet), op.Grad(op.Sum(logDet), x)[0]}
				})
				jacobian, out := mat.NewDense(n, n, nil), call(x...)
				fd.Jacobian(jacobian, func(y, x []float64) { copy(y, call(x...)[0]) }, x, &fd.JacobianSettings{Formula: fd.Central})
				logDet, sign := mat.LogDet(jacobian)
				if sign != 1 || math.Abs(logDet) < 1e-3 || slices.Contains(jacobian.RawMatrix().Data, 0) {
					t.Errorf("the flow is trivial, reflects, or leaves entries apart:\n%v", mat.Formatted(jacobian))
				}
				slope := fd.Gradient(nil, func(x []float64) float64 { return call(x...)[1][0] }, x, &fd.Settings{Formula: fd.Central})
				graphtest.AllClose(t, "log determinant, inverse, its log determinant, gradient", out[1:], [][]float64{{logDet}, x, {logDet}, slope}, 1e-6)
			})
		}
	}
}

func TestFlowsStartAsTheIdentity(t *testing.T) {
	for name, kind := range kinds {
		f := flow.New(3, flow.Config{Kind: kind, Context: 3})
		graphtest.AllClose(t, name, compile(t, f, func(g *nn.Graph, x *op.Node) op.Nodes {
			y, logDet := f.Forward(g, x, x)
			return op.Nodes{y, logDet}
		})(1, -2, 3), [][]float64{{1, -2, 3}, {0}}, 1e-12)
	}
}

// Left free, w·u = -9 would fold the line onto itself.
func TestPlanarStepsStayInvertible(t *testing.T) {
	f := flow.NewPlanarStep(1, 0)
	f.U.(*nn.Linear).Bias.Init, f.W.(*nn.Linear).Bias.Init = nn.Constant(-3), nn.Constant(3)
	grid := floats.Span(make([]float64, 101), -2, 2)
	out := compile(t, f, func(g *nn.Graph, x *op.Node) op.Nodes {
		y, _ := f.Forward(g, op.Transpose(x), nil)
		back, _ := f.Inverse(g, y, nil)
		return op.Nodes{y, back}
	})(grid...)
	if !slices.IsSorted(out[0]) {
		t.Error("the map is not monotone")
	}
	graphtest.Close(t, "inverse", out[1], grid, 1e-9)
}

// A draw's remembered density must be the one that the inverse gives, and a
// density: its ratio to that of a narrower Gaussian averages to one.
func TestHeadsGiveDensities(t *testing.T) {
	const draws = 5000
	for name, kind := range kinds {
		head := scramble(flow.NewHead(dist.NormalHead{N: 3, Scales: dist.Scales{Start: 1.5}}, flow.Config{Kind: kind, Hidden: 4, Context: 1}), 0.2)
		out := compile(t, head, func(g *nn.Graph, raw *op.Node) op.Nodes {
			q := dist.Shift(head.Apply(g, op.Broadcast(raw, draws, head.Inputs())), g.Full(4))
			z := q.Sample(g)
			narrow := dist.Normal{Loc: q.Mean(), Scale: g.Full(0.6)}
			return op.Nodes{q.LogProb(z, nil), q.LogProb(op.StopGradient(z), nil), op.Exp(op.Sub(narrow.LogProb(z, nil), q.LogProb(z, nil)))}
		})(0.1, 0.2, 0.3, 0, 0, 0, 1)
		graphtest.Close(t, name, out[0], out[1], 1e-9)
		expectMean(t, name, out[2], 1)
	}
}

func expectMean(t *testing.T, name string, x []float64, want float64) {
	t.Helper()
	mean, sd := stat.MeanStdDev(x, nil)
	if se := sd / math.Sqrt(float64(len(x))); !(math.Abs(mean-want) < 4*se && se < 0.05*want) {
		t.Errorf("%s: the mean is %v ± %v, want %v", name, mean, se, want)
	}
}

func TestSamplersEstimateTheNormaliser(t *testing.T) {
	const draws = 10000
	for name, s := range map[string]flow.Sampler{"Langevin": flow.NewLangevin(2, 4), "Hamiltonian": scramble(flow.NewHamiltonian(2, 2, 2), 0.1)} {
		for _, head := range []dist.Head{dist.NormalHead{N: 2}, dist.FullNormalHead{N: 2}} {
			weights := compile(t, s, func(g *nn.Graph, raw *op.Node) op.Nodes {
				law := dist.FullNormal{Loc: g.Const([]float64{0.5, 0}, 2), Lower: g.Const([]float64{0.9, 0, 0.4, 0.8}, 2, 2)}
				target := func(z *op.Node) *op.Node { return op.Affine(law.LogProb(z, nil), 1, math.Log(7)) }
				z, logQ := s.Draw(g, head.Apply(g, op.Broadcast(raw, draws, head.Inputs())), target)
				return op.Nodes{op.Exp(op.Sub(target(z), logQ))}
			})([]float64{0.2, 0.1, 0.7, 0.7, 0.2}[:head.Inputs()]...)[0]
			expectMean(t, name, weights, 7)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		build func(g *nn.Graph)
		want  error
	}{
		"one entry": {func(*nn.Graph) { flow.New(1, flow.Config{}) }, ssm.ErrSettings},
		"kind":      {func(*nn.Graph) { flow.New(2, flow.Config{Kind: 9}) }, ssm.ErrSettings},
		"counts":    {func(g *nn.Graph) { flow.NewHead(dist.PoissonHead{N: 2}, flow.Config{}).Apply(g, g.Full(0, 2)) }, ssm.ErrCapability},
		"gaps": {func(g *nn.Graph) {
			flow.Transform(g, dist.StandardNormal(g, 2), flow.Chain{}, nil).LogProb(g.Full(0, 2), g.Full(1, 2))
		}, ssm.ErrCapability},
	} {
		f, _ := nn.NewFunc(nil, nn.Runtime{}, func(g *nn.Graph) op.Nodes { c.build(g); return nil })
		if err := f.Call(nil, nil, nil); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
