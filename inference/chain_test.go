package inference_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// denseChain returns the precision of a chain and its product with the mean.
func denseChain(steps, n int, maps, offsets, factors []float64) (*mat.Dense, *mat.VecDense) {
	size := steps * n
	residual, factor := mat.NewDense(size, size, nil), mat.NewDense(size, size, nil)
	for t := range steps {
		for i := range n {
			residual.Set(t*n+i, t*n+i, 1)
			for j := range n {
				factor.Set(t*n+i, t*n+j, factors[(t*n+i)*n+j])
				if t > 0 {
					residual.Set(t*n+i, (t-1)*n+j, -maps[(t*n+i)*n+j])
				}
			}
		}
	}
	var root, precision mat.Dense
	var white, shift mat.VecDense
	if root.Solve(factor, residual) != nil || white.SolveVec(factor, mat.NewVecDense(size, offsets)) != nil {
		panic("a factor is singular")
	}
	precision.Mul(root.T(), &root)
	shift.MulVec(root.T(), &white)
	return &precision, &shift
}

func TestChainGivenEvidenceIsTheDenseProduct(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps, n := rapid.IntRange(1, 5).Draw(t, "steps"), rapid.IntRange(1, 5).Draw(t, "n")
		rank := rapid.IntRange(0, n).Draw(t, "rank of the evidence")
		src := sampling.NewStream(rapid.Uint64().Draw(t, "seed"))
		normal := func(size int) []float64 {
			x := make([]float64, size)
			src.Normal(x)
			return x
		}
		maps, offsets, shifts := normal(steps*n*n), normal(steps*n), normal(steps*n)
		factors, precisions := make([]float64, steps*n*n), make([]float64, steps*n*n)
		for k := range factors {
			if i, j := k/n%n, k%n; i == j {
				factors[k] = 0.5 + src.Float64()
			} else if j < i {
				factors[k] = src.Float64() - 0.5
			}
		}
		wantPrecision, wantShift := denseChain(steps, n, maps, offsets, factors)
		floats.Add(wantShift.RawVector().Data, shifts)
		for s := range steps {
			own := mat.NewDense(n, n, precisions[s*n*n:][:n*n])
			for range rank {
				v := mat.NewVecDense(n, normal(n))
				own.RankOne(own, 1, v, v)
			}
			block := wantPrecision.Slice(s*n, (s+1)*n, s*n, (s+1)*n).(*mat.Dense)
			block.Add(block, own)
		}

		f := succeed(nn.NewFunc(nil, nn.Runtime{Float64: true}, func(g *nn.Graph) op.Nodes {
			prior := inference.Chain{Map: g.Const(maps, steps, 1, n, n), Offset: g.Const(offsets, steps, 1, n), Factor: g.Const(factors, steps, 1, n, n)}
			c := prior.Given(g, inference.Evidence{Precision: g.Const(precisions, steps, 1, n, n), Shift: g.Const(shifts, steps, 1, n)})
			return op.Nodes{c.Map, c.Offset, c.Factor}
		}))
		err := f.Call(nil, nil, func(y [][]float64) error {
			precision, shift := denseChain(steps, n, y[0], y[1], y[2])
			if !mat.EqualApprox(precision, wantPrecision, 1e-8) || !mat.EqualApprox(shift, wantShift, 1e-8) {
				t.Errorf("the precision and shift are\n%v\n%v\nwant\n%v\n%v", precision, shift, wantPrecision, wantShift)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

// exactFactors gives the evidence of x = z + noise, entry by entry.
type exactFactors struct {
	noise float64
	units nn.Standardiser
}

func (f exactFactors) Apply(g *nn.Graph, in ...*op.Node) *op.Node {
	x, logRoot := op.MulAdd(in[0], g.Const(f.units.Scale, 2), g.Const(f.units.Shift, 2)), g.Full(-math.Log(f.noise), in[0].Shape()...)
	logRoot = op.Sub(logRoot, op.Scale(in[1], 30)) // a missing entry says next to nothing
	return op.Concat(-1, x, logRoot, g.Full(0, op.Dim(x, 0), op.Dim(x, 1), 1))
}

// With the exact posterior, one draw's importance weight is the likelihood itself.
func TestGaussianProductOfExactFactorsIsExact(t *testing.T) {
	for name, c := range map[string]struct {
		steps          int
		step, noise    float64 // the scales of the transition and of the emission
		runtime        nn.Runtime
		errorInOneStep float64
	}{
		"short":                      {9, 0.3, 0.5, nn.Runtime{Float64: true}, 1e-10},
		"long, in float32":           {3000, 0.3, 0.5, nn.Runtime{}, 1e-5},
		"almost deterministic state": {200, 1e-3, 2, nn.Runtime{}, 1e-3},
	} {
		covariance := func(s float64) *mat.SymDense {
			return mat.NewSymDense(2, []float64{s * s, 0.4 * s * s, 0.4 * s * s, s * s})
		}
		system := check(ssm.NewLinearGaussian(ssm.LinearSystem{
			InitialMean: []float64{1, -1}, InitialCov: covariance(2),
			Transition: ssm.Affine{
				State: mat.NewDense(2, 2, []float64{0.9, 0.3, -0.2, 0.9}), Control: mat.NewDense(2, 1, []float64{0.1, -0.3}),
				Offset: []float64{0.1, 0}, Cov: covariance(c.step),
			},
			Emission: ssm.Affine{State: mat.NewDense(2, 2, []float64{1, 0, 0, 1}), Cov: mat.NewSymDense(2, []float64{c.noise * c.noise, 0, 0, c.noise * c.noise})},
		}))(t)
		src, u := sampling.NewStream(1), mat.NewDense(c.steps, 1, nil)
		src.Normal(u.RawMatrix().Data)
		seqs, _, err := ssm.SimulateMany(system, 4, c.steps, ssm.Sequence{U: u}, src)
		data := withGaps(check(seqs, err)(t))

		gen := check(neural.FromLinear(system))(t)
		q := inference.NewGaussianProduct(gen.Dims, gen.Initial, gen.Transition)
		q.Factors = exactFactors{c.noise, gen.Scaling.Units().Features}
		smoother := check(inference.NewSmoother(&inference.Model{Generative: gen, Posterior: q}, c.runtime))(t)
		want := check(kalman.LogLikAll(t.Context(), system, data, kalman.Settings{}))(t)
		for i, got := range check(smoother.LogLik(t.Context(), data, 1, src))(t) {
			if !(math.Abs(got-want[i]) < c.errorInOneStep*float64(data[i].Len())) {
				t.Errorf("%s: sequence %d has the log weight %v, want %v", name, i, got, want[i])
			}
		}
	}
}

func TestTridiagonalPosteriorsLearnTheExactOne(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for a second")
	}
	gen := check(neural.FromLinear(systems.Rotating()))(t)
	independent := inference.NewTridiagonal(gen.Dims, 16, 12)
	independent.Coupling = nn.Scaled{Layer: independent.Coupling}
	gaps := map[string]float64{}
	for name, q := range map[string]inference.Posterior{
		"product":     inference.NewGaussianProduct(gen.Dims, gen.Initial, gen.Transition),
		"direct":      inference.NewTridiagonal(gen.Dims, 16, 12),
		"independent": independent,
	} {
		m, test := &inference.Model{Generative: gen, Posterior: q}, rotating(t, 200, 12, 2)
		check(inference.Fit(t.Context(), m, rotating(t, 500, 12, 1), shortRun(1200)))(t)
		bounds := check(check(inference.NewSmoother(m, nn.Runtime{}))(t).Bound(t.Context(), test, 32, sampling.NewStream(3)))(t)
		gaps[name], _ = shortfall(t, test, bounds)
	}
	t.Log(gaps)
	if !(min(gaps["product"], gaps["direct"]) > -0.05 && max(gaps["product"], gaps["direct"]) < 0.3 && gaps["independent"] > 1) {
		t.Errorf("the bounds fall short of the log likelihood by %v", gaps)
	}
}

// pointHead gives a distribution that always draws its input, with a log density of zero.
type pointHead struct{ dist.NormalHead }

type point struct{ dist.Normal }

func (pointHead) Apply(_ *nn.Graph, raw *op.Node) dist.Distribution {
	return point{dist.Normal{Loc: op.Slice(raw, -1, 0, op.Dim(raw, -1)/2)}}
}

func (d point) Sample(*nn.Graph) *op.Node      { return d.Loc }
func (d point) LogProb(x, _ *op.Node) *op.Node { return op.Scale(op.Sum(x, -1), 0) }

// With the pseudo-observations fixed, p(z, a) / q(z) is the same for all z only if q is the exact posterior.
func TestPseudoObservedInfersStatesExactly(t *testing.T) {
	d := ssm.Dims{State: 3, Obs: 2, Control: 1, Feedthrough: true, Feedback: true}
	m := models.NewKVAE(models.KVAEConfig{Dims: d})
	q := m.Posterior.(inference.PseudoObserved)
	q.Encoder.Head = pointHead{q.Encoder.Head.(dist.NormalHead)}
	m.Posterior = q
	for _, p := range nn.Params(m.Generative.Transition) {
		p.Init = nn.Uniform(1) // so that the bases, and their weights over time, differ much
	}
	src := sampling.NewStream(1)
	if err := nn.Init(m, src); err != nil {
		t.Fatal(err)
	}
	seq := ssm.Sequence{X: mat.NewDense(7, 2, nil), U: mat.NewDense(7, 1, nil)}
	src.Normal(seq.X.RawMatrix().Data)
	src.Normal(seq.U.RawMatrix().Data)
	smoother := check(inference.NewSmoother(m, nn.Runtime{Float64: true}))(t)
	if w := check(smoother.LogLik(t.Context(), ssm.Sequences{seq, seq, seq, seq}, 1, src))(t); !(stat.StdDev(w, nil) < 1e-9) {
		t.Errorf("the log weights %v differ", w)
	}
	if z := check(smoother.Sample(seq, 2, src))(t); z[0].At(3, 0) == z[1].At(3, 0) {
		t.Error("the states are not random")
	}

	m.Generative.Transition = neural.NewGaussian(m.Generative.Dims, nn.ReLU)
	if _, err := inference.Fit(t.Context(), m, ssm.Sequences{seq}, shortRun(1)); !errors.Is(err, ssm.ErrCapability) {
		t.Errorf("with another transition the error is %v", err)
	}
}
