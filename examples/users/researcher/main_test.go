package main

import (
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func TestLearnsSavesLoadsAndFilters(t *testing.T) {
	model, s, err := study(t.Context(), guess(), 1000, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if g, d := constants(model); math.Abs(g-gravity) > 0.8 || math.Abs(d-damping) > 0.2 {
		t.Errorf("gravity is %.2f and damping %.2f, want %v and %v", g, d, gravity, damping)
	}
	if s.unscented < s.truth-0.06 || math.Abs(s.particles-s.unscented) > 0.02 {
		t.Errorf("the scores are %+v", s)
	}
	if want := (Blend{Share: 0.5, Trajectories: 4}); model.Bound != want {
		t.Errorf("the loaded bound is %+v, want %+v", model.Bound, want)
	}
}

// One formula in either set of ops has the same values and gradients, so it learns the same.
func TestStockOpsLearnTheSame(t *testing.T) {
	var results [2][4]float64
	for i, transition := range []neural.Transition{guess(), StockPendulum(guess())} {
		model, s, err := study(t.Context(), transition, 30, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		g, d := constants(model)
		results[i] = [4]float64{g, d, s.unscented, s.particles}
	}
	if results[0][0] < 4.5 {
		t.Errorf("gravity has hardly moved from 4, to %v", results[0][0])
	}
	for j, want := range results[0] {
		if math.Abs(results[1][j]-want) > 2e-3*(1+math.Abs(want)) {
			t.Fatalf("the library's ops give %v, and gorgonia's %v", results[0], results[1])
		}
	}
}

// drift is a transition with the given mean.
type drift func(g *nn.Graph, z *op.Node) *op.Node

func (f drift) Next(g *nn.Graph, z *op.Node, _ neural.Step) neural.Prior {
	return neural.Prior{Drawn: dist.Normal{Loc: f(g, z), Scale: g.Full(1)}}
}

// total forgets to keep the sequences apart.
type total struct{}

func (total) Estimate(g *nn.Graph, gen *neural.Model, q inference.Posterior, b *inference.Batch) inference.Estimate {
	z := q.Sample(g, gen, b)
	return inference.Estimate{Value: op.Sum(op.Sub(z.LogLik, z.KL))}
}

func TestMistakesAreNamed(t *testing.T) {
	summed := newModel(guess())
	summed.Bound = total{}
	for want, model := range map[string]*inference.Model{
		"main_test.go:":                newModel(drift(func(g *nn.Graph, z *op.Node) *op.Node { return op.Add(z, g.Full(1, 3)) })),
		"transition's prior has shape": newModel(drift(func(_ *nn.Graph, z *op.Node) *op.Node { return op.Slice(z, -1, 0, 1) })),
		"main.total must give a Value": summed,
	} {
		data := ssm.Sequences{{X: mat.NewDense(3, 1, []float64{0.1, 0.2, 0.3})}}
		if _, err := inference.Fit(t.Context(), model, data, inference.Settings{}); !errors.Is(err, ssm.ErrShape) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a wrong shape that says %q", err, want)
		}
	}
}
