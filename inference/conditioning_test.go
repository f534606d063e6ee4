package inference_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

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

// conditioned returns an untrained posterior for the rotating system.
func conditioned(t *testing.T, c inference.Conditioning) *inference.Model {
	m := fixedRotating(t)
	m.Posterior = inference.NewSmoothing(m.Generative.Dims, inference.SmoothingConfig{Conditioning: c, Encoder: 8, Hidden: 8, Bidirectional: true, Whiten: true})
	check(0, nn.Init(m, sampling.NewStream(1)))(t)
	return m
}

// oneDraw uses the same noise each time.
func oneDraw(t *testing.T, m *inference.Model, seq ssm.Sequence) *mat.Dense {
	return check(check(inference.NewSmoother(m, nn.Runtime{Float64: true}))(t).Sample(seq, 1, sampling.NewStream(2)))(t)[0]
}

func TestEachConditioningReadsItsStepsAndNoOthers(t *testing.T) {
	const steps = 6
	seq := rotating(t, 1, steps, 1)[0]
	// Each list holds the first state that a change to each observation reaches.
	for c, want := range map[inference.Conditioning][]int{
		inference.FullConditioning:     {0, 0, 0, 0, 0, 0},
		inference.PartialConditioning:  {0, 1, 2, 3, 4, 5},
		inference.SemiConditioning(1):  {0, 1, 2, 3, 4, 5},
		inference.SemiConditioning(3):  {0, 0, 0, 3, 4, 5},
		inference.SemiConditioning(99): {0, 0, 0, 0, 0, 0},
	} {
		m := conditioned(t, c)
		z := oneDraw(t, m, seq).RawMatrix().Data
		for s := range steps {
			changed := ssm.Sequence{X: mat.DenseCopyOf(seq.X)}
			changed.X.Set(s, 0, 3)
			moved := floats.SubTo(make([]float64, len(z)), z, oneDraw(t, m, changed).RawMatrix().Data)
			if first := slices.IndexFunc(moved, func(d float64) bool { return d != 0 }); first < 0 || first/2 != want[s] {
				t.Errorf("%v (%d): observation %d first moves entry %d, want one of state %d", c, c, s, first, want[s])
			}
		}
	}
}

func TestPeekStopsAtTheEndOfAShortSequence(t *testing.T) {
	seq := rotating(t, 1, 3, 1)[0]
	long := conditioned(t, inference.SemiConditioning(9))
	// With a bias, the cell would move on padding.
	check(0, long.Posterior.(*inference.Smoothing).Peek.Cell.(*nn.GRU).Input.Bias.Set(slices.Repeat([]float64{1}, 24)))(t)
	path := filepath.Join(t.TempDir(), "model.npz")
	check(0, nn.Save(path, long))(t)
	exact := check(inference.Load(path))(t)
	exact.Posterior.(*inference.Smoothing).Peek.Steps = 3
	if !mat.EqualApprox(oneDraw(t, long, seq), oneDraw(t, exact, seq), 1e-12) {
		t.Error("the peek reads past the end")
	}
	check(inference.Fit(t.Context(), long, ssm.Sequences{seq.Slice(0, 1)}, shortRun(1)))(t)
}

func TestConditioningOnNothingIsRefused(t *testing.T) {
	if _, err := inference.Fit(t.Context(), conditioned(t, inference.SemiConditioning(0)), rotating(t, 2, 4, 1), shortRun(1)); !errors.Is(err, ssm.ErrSettings) {
		t.Errorf("the error is %v", err)
	}
}

func TestWhitenedPosteriorIsThePriorsMapOfTheNoise(t *testing.T) {
	gaussian := func(g *nn.Graph, full bool) dist.Distribution {
		mean := g.Const([]float64{1, -2}, 1, 2)
		if full {
			return dist.FullNormal{Loc: mean, Lower: g.Const([]float64{2, 0, 0.5, 3}, 2, 2)}
		}
		return dist.Normal{Loc: mean, Scale: g.Const([]float64{2, 3}, 2)}
	}
	for _, fullPrior := range []bool{false, true} {
		for _, form := range []dist.Covariance{dist.Diagonal, dist.Full} {
			c := inference.Whitened{Network: dist.NewNetwork(nn.In{2, 0}, form.Head(2, dist.Scales{}), nn.Identity)}
			check(0, nn.Init(c, sampling.NewStream(1)))(t)
			f := check(nn.NewFunc(c, nn.Runtime{Float64: true}, func(g *nn.Graph) (out op.Nodes) {
				prior := gaussian(g, fullPrior)
				for _, d := range []dist.Distribution{prior, c.Given(g, prior.Mean(), nil), c.Combine(g, inference.Position{Prior: neural.Prior{Drawn: prior}})} {
					mean, factor := dist.Moments(d)
					out = append(out, mean, factor)
				}
				return out
			}))(t)
			check(0, f.Call(nil, nil, func(out [][]float64) error {
				var mean, factor mat.Dense
				mean.Mul(mat.NewDense(2, 2, out[1]), mat.NewDense(2, 1, out[2]))
				mean.Add(&mean, mat.NewDense(2, 1, out[0]))
				factor.Mul(mat.NewDense(2, 2, out[1]), mat.NewDense(2, 2, out[3]))
				if !floats.EqualApprox(out[4], mean.RawMatrix().Data, 1e-12) || !floats.EqualApprox(out[5], factor.RawMatrix().Data, 1e-12) {
					t.Errorf("full prior %v, form %v: the moments are %v", fullPrior, form, out)
				}
				return nil
			}))(t)
		}
	}
}

func TestMeasuredGapIsTheClosedForm(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for a second")
	}
	const steps = 8
	test := rotating(t, 1000, steps, 2)
	gap := check(inference.MeasureGap(t.Context(), fixedRotating(t).Generative, rotating(t, 1000, steps, 1), test, inference.GapSettings{
		Fit: shortRun(1500), Posterior: inference.SmoothingConfig{Encoder: 16, Hidden: 16}, Draws: 4,
	}))(t)
	want := floats.Sum(check(kalman.ConditioningGap(systems.Rotating(), test[0]))(t))
	if !(math.Abs(gap.Nats-want) < 0.25 && gap.StdErr > 0.03 && gap.StdErr < 0.1 && math.Abs(gap.Slack) < 0.1 && math.Abs(gap.PerStep*steps-gap.Nats) < 1e-9) {
		t.Errorf("the gap is %+v, want %.3f", gap, want)
	}
}

func TestMeasureGapLeavesTheModelAlone(t *testing.T) {
	// This model draws only a part of its state.
	m, data := models.NewRSSM(models.RecurrentConfig{Dims: ssm.Dims{State: 2, Obs: 2}}), withGaps(rotating(t, 8, 4, 1))
	s := inference.GapSettings{Fit: shortRun(3), Posterior: inference.SmoothingConfig{Conditioning: inference.SemiConditioning(2)}, Draws: 1}
	if _, err := inference.MeasureGap(t.Context(), m.Generative, data, data, s); !errors.Is(err, ssm.ErrSettings) {
		t.Errorf("for an untrained model the error is %v", err)
	}
	check(inference.Fit(t.Context(), m, data, shortRun(3)))(t)
	s.Fit.Training.Callback = untouched(t, m)
	if gap := check(inference.MeasureGap(t.Context(), m.Generative, data, data[:1], s))(t); !math.IsInf(gap.StdErr, 1) {
		t.Errorf("one sequence has a standard error of %v", gap.StdErr)
	}
	s.Fit.Training.Callback(nn.Progress{})
	if _, err := inference.MeasureGap(t.Context(), m.Generative, data, nil, s); !errors.Is(err, ssm.ErrData) {
		t.Errorf("without test data the error is %v", err)
	}
}
