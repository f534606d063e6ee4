package nn_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func normals(seed uint64, n int) []float64 {
	x := make([]float64, n)
	sampling.NewStream(seed).Normal(x)
	return x
}

func evaluate(m nn.Module, build func(g *nn.Graph) op.Nodes) (results [][]float64, err error) {
	if err := nn.Init(m, sampling.NewStream(1)); err != nil {
		return nil, err
	}
	f, err := nn.NewFunc(m, nn.Runtime{Float64: true}, build)
	if err != nil {
		return nil, err
	}
	err = f.Call(sampling.NewStream(2), nil, func(out [][]float64) error {
		for _, y := range out {
			results = append(results, slices.Clone(y))
		}
		return nil
	})
	return results, err
}

func eval(t *testing.T, m nn.Module, build func(g *nn.Graph) *op.Node) []float64 {
	t.Helper()
	results, err := evaluate(m, func(g *nn.Graph) op.Nodes { return op.Nodes{build(g)} })
	must(t, err)
	return results[0]
}

// randomise gives every parameter, the biases too, values that are not zero.
func randomise(t *testing.T, m nn.Module) {
	t.Helper()
	for _, p := range nn.Params(m) {
		p.Init = nn.Uniform(0.7)
	}
	must(t, nn.Init(m, sampling.NewStream(3)))
}

func affine(l *nn.Linear, x ...[]float64) []float64 {
	y := make([]float64, l.Weights[0].Shape()[1])
	if l.Bias != nil {
		y = l.Bias.Values()
	}
	for i, in := range x {
		for k, v := range in {
			floats.AddScaled(y, v, l.Weights[i].Values()[k*len(y):][:len(y)])
		}
	}
	return y
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func TestMLP(t *testing.T) {
	for activation, f := range map[nn.Activation]func(float64) float64{
		nn.Identity: func(x float64) float64 { return x },
		nn.ReLU:     func(x float64) float64 { return max(x, 0) },
		nn.ELU:      func(x float64) float64 { return max(x, 0) + math.Expm1(min(x, 0)) },
		nn.Tanh:     math.Tanh,
		nn.Sigmoid:  sigmoid,
		nn.Softsign: func(x float64) float64 { return x / (1 + math.Abs(x)) },
		nn.Softplus: func(x float64) float64 { return math.Log1p(math.Exp(x)) },
	} {
		m := nn.NewMLP(nn.In{3, 0, 2, 4}, activation, 5, 2)
		m.Dropout = 0.5 // off outside training
		randomise(t, m)
		a, b := normals(1, 3), normals(2, 2)
		hidden := affine(m.Layers[0], a, nil, b)
		for i, v := range hidden {
			hidden[i] = f(v)
		}
		want := affine(m.Layers[1], hidden)
		floats.Scale(1.5, want)
		graphtest.Close(t, string(activation), eval(t, m, func(g *nn.Graph) *op.Node {
			return nn.Sequential{nn.Sum{m, nn.Scaled{Layer: m, Factor: 0.5}}, nn.Identity}.Apply(g, g.Const(a, 1, 3), nil, g.Const(b, 2), nil)
		}), want, 1e-13)
	}
}

// Each cell, run both ways over padded sequences, must equal its textbook recursion.
func TestRecurrent(t *testing.T) {
	const steps, rows, in, n = 5, 2, 3, 4
	rnn, gru, lstm := nn.NewRNN(nn.In{in}, n), nn.NewGRU(nn.In{in}, n), nn.NewLSTM(nn.In{in}, n)
	for name, c := range map[string]struct {
		cell          nn.Cell
		input, hidden *nn.Linear
		step          func(i, h []float64, out, memory *float64)
	}{
		"RNN": {rnn, rnn.Input, rnn.Hidden, func(i, h []float64, out, _ *float64) { *out = math.Tanh(i[0] + h[0]) }},
		"GRU": {gru, gru.Input, gru.Hidden, func(i, h []float64, out, _ *float64) {
			z := sigmoid(i[n] + h[n])
			*out = z**out + (1-z)*math.Tanh(i[2*n]+sigmoid(i[0]+h[0])*h[2*n])
		}},
		"LSTM": {lstm, lstm.Input, lstm.Hidden, func(i, h []float64, out, memory *float64) {
			*memory = sigmoid(i[n]+h[n]+1)**memory + sigmoid(i[0]+h[0])*math.Tanh(i[3*n]+h[3*n])
			*out = sigmoid(i[2*n]+h[2*n]) * math.Tanh(*memory)
		}},
	} {
		randomise(t, c.cell)
		x, lengths, want := normals(1, steps*rows*in), []float64{3, steps}, make([]float64, steps*rows*2*n)
		for row, length := range lengths {
			for direction := range 2 {
				out, memory := make([]float64, n), make([]float64, n)
				for turn := range int(length) {
					at := []int{turn, int(length) - 1 - turn}[direction]*rows + row
					i, h := affine(c.input, x[at*in:][:in]), affine(c.hidden, out)
					for j := range n {
						c.step(i[j:], h[j:], &out[j], &memory[j])
					}
					copy(want[(2*at+direction)*n:], out)
				}
			}
		}
		graphtest.Close(t, name, eval(t, c.cell, func(g *nn.Graph) *op.Node {
			return nn.Recurrent{Forward: c.cell, Backward: c.cell}.Apply(g, g.Const(lengths, rows), g.Const(x, steps, rows, in))
		}), want, 1e-13)
	}
}

func TestNoiseInAScan(t *testing.T) {
	const steps = 20000
	out, err := evaluate(nil, func(g *nn.Graph) op.Nodes {
		_, draws := op.Scan(op.Loop{Steps: steps, Carry: op.Nodes{g.Full(0)}}, func(c, _ op.Nodes) (next, outputs op.Nodes) {
			return c, op.Nodes{g.Normal(), g.Normal(), g.Uniform()}
		})
		return draws
	})
	must(t, err)
	graphtest.Close(t, "moments", []float64{
		stat.Variance(out[0], nil), stat.Correlation(out[0], out[1], nil), stat.Correlation(out[0][1:], out[0][:steps-1], nil), stat.Mean(out[2], nil),
	}, []float64{1, 0, 0, 0.5}, 0.04)
}

func TestParamsFindsEachOnce(t *testing.T) {
	type model struct {
		Shared, Again *nn.Linear
		hidden        map[string]nn.Layer
		Self          *model
	}
	l := nn.NewLinear(nn.In{1}, 1)
	m := &model{Shared: l, Again: l, hidden: map[string]nn.Layer{"b": nn.NewLinear(nn.In{0}, 1), "a": l}}
	m.Self = m
	var names []string
	for _, p := range nn.Params(m) {
		names = append(names, p.Name)
	}
	if want := []string{"Shared.Weights.0", "Shared.Bias", "hidden.b.Bias"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestGraphErrors(t *testing.T) {
	l := nn.NewLinear(nn.In{2}, 1)
	for name, c := range map[string]struct {
		build func(g *nn.Graph) *op.Node
		want  error
	}{
		"width":             {func(g *nn.Graph) *op.Node { return l.Apply(g, g.Full(0, 1, 3)) }, ssm.ErrShape},
		"number of inputs":  {func(g *nn.Graph) *op.Node { return l.Apply(g) }, ssm.ErrShape},
		"foreign parameter": {func(g *nn.Graph) *op.Node { return g.Param(nn.NewFrozen([]float64{1})) }, ssm.ErrSettings},
		"activation":        {func(g *nn.Graph) *op.Node { return nn.Activation("swish").Apply(g, g.Full(0, 1)) }, ssm.ErrSettings},
		"dropout":           {func(g *nn.Graph) *op.Node { return nn.Dropout(1).Apply(g, g.Full(0, 1)) }, ssm.ErrSettings},
	} {
		if _, err := evaluate(l, func(g *nn.Graph) op.Nodes { return op.Nodes{c.build(g)} }); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if _, err := nn.NewFunc(nn.NewLinear(nn.In{2}, 1), nn.Runtime{}, nil); !errors.Is(err, ssm.ErrSettings) {
		t.Errorf("no values: got %v", err)
	}
	if err := nn.Init(nn.NewLinear(nn.In{2}, 0), sampling.NewStream(1)); !errors.Is(err, ssm.ErrSettings) {
		t.Errorf("no outputs: got %v", err)
	}
}

func TestTarget(t *testing.T) {
	target, err := nn.NewTarget(nil, 2, func(_ *nn.Graph, x *op.Node) *op.Node { return op.Neg(op.Exp(x)) })
	must(t, err)
	grad := make([]float64, 2)
	logProb, err := target.LogProbGrad(grad, []float64{0, 1})
	must(t, err)
	alone, err := target.LogProb([]float64{0, 1})
	must(t, err)
	graphtest.Close(t, "gradient and value", append(grad, logProb, alone), []float64{-1, -math.E, -1 - math.E, -1 - math.E}, 1e-14)
	if _, err := target.LogProb(grad[:1]); !errors.Is(err, ssm.ErrShape) {
		t.Errorf("got %v for a short argument", err)
	}
}
