package models_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func smallDVBF(d ssm.Dims) models.DVBFConfig {
	return models.DVBFConfig{Dims: d, Hidden: width, Encoder: width, Transition: neural.LocallyLinearConfig{Bases: 3, Hidden: 4}}
}

// Given the same noise, the filter that gets its data a step at a time draws what the one that holds it all does.
func TestDVBFRunsOnline(t *testing.T) {
	everything := ssm.Dims{State: 2, Obs: 3, Control: 1, Feedthrough: true, Feedback: true}
	for name, c := range map[string]func() models.DVBFConfig{
		"residual": func() models.DVBFConfig { return smallDVBF(driven) },
		"fusion":   func() models.DVBFConfig { c := smallDVBF(driven); c.Fusion = true; return c },
		"mixed":    func() models.DVBFConfig { c := smallDVBF(everything); c.Transition.MixedNoise = true; return c },
	} {
		t.Run(name, func(t *testing.T) {
			m, s := models.NewDVBF(c()), particle.Settings{Particles: 2000, Seed: 1}
			must(inference.Fit(t.Context(), m, spoil(family{}.simulate(200, 8, 1)), settings(200)))(t)
			seq := family{}.simulate(1, 9, 2)[0]
			seq.X.Set(5, 1, math.NaN())

			f := must(inference.NewFilter(m, seq.Slice(0, 3), s))(t)
			for i := 3; i < seq.Len(); i++ {
				must(0, f.Predict(seq.Step(i-1).Control))(t)
				must(f.Observe(seq.X.RawRowView(i), m.Generative.Dims.EmissionStep(seq.Step(i)).Control...))(t)
			}
			view, steered := must(m.SSM())(t), must(must(inference.NewGuide(m, nn.Runtime{}))(t).Steer(seq, s))(t)
			whole := must(particle.Run(t.Context(), view, seq, steered))(t)
			if got, want := f.Belief().Mean(), whole.Mean().RawRowView(8); !floats.EqualApprox(got, want, 1e-4) || math.Abs(f.LogLik()-whole.LogLik) > 1e-3 {
				t.Errorf("online, the mean is %v and the log likelihood %v; want %v and %v", got, f.LogLik(), want, whole.LogLik)
			}
			var saved bytes.Buffer
			restored := must(inference.NewFilter(m, seq.Slice(4, 8), s))(t)
			must(0, errors.Join(f.Save(&saved), restored.Restore(&saved)))(t)
			if restored.LogLik() != f.LogLik() || !slices.Equal(restored.Belief().Mean(), f.Belief().Mean()) {
				t.Error("the restored filter differs")
			}
			if _, err := particle.Smooth(t.Context(), view, seq, particle.Settings{Particles: 50}); errors.Is(err, ssm.ErrCapability) != (name == "mixed") {
				t.Errorf("backward sampling gives the error %v", err)
			}
			if want := must(particle.LogLik(t.Context(), view, seq, particle.Settings{Particles: 20000}))(t); math.Abs(f.LogLik()-want) > 0.3 {
				t.Errorf("the log likelihood is %v, and a bootstrap filter's %v", f.LogLik(), want)
			}
		})
	}
}

func TestDVBFReadsNoFurtherThanItsHorizon(t *testing.T) {
	m := models.NewDVBF(smallDVBF(driven))
	must(inference.Fit(t.Context(), m, family{}.simulate(16, 8, 1), settings(5)))(t)
	smoother := must(inference.NewSmoother(m, nn.Runtime{}))(t)
	// firstChange returns the first state that a change to one observation reaches.
	firstChange := func(step int) int {
		seq := family{}.simulate(1, 8, 2)[0]
		before := must(smoother.Sample(seq, 1, sampling.NewStream(3)))(t)[0]
		seq.X.Set(step, 0, 9)
		before.Sub(before, must(smoother.Sample(seq, 1, sampling.NewStream(3)))(t)[0])
		return slices.IndexFunc(before.RawMatrix().Data, func(x float64) bool { return x != 0 }) / driven.State
	}
	if got, want := []int{firstChange(2), firstChange(3), firstChange(6)}, []int{0, 3, 6}; !slices.Equal(got, want) {
		t.Errorf("observations 2, 3 and 6 first reach the states %v, want %v", got, want)
	}
}

// The prior's pull is shared among all the data, so more of it leaves less doubt.
func TestBayesianBasesNarrowWithData(t *testing.T) {
	spread := func(sequences int) float64 {
		c := smallDVBF(driven)
		c.Transition.Bayesian, c.Transition.Bases = true, 1
		m := models.NewDVBF(c)
		must(inference.Fit(t.Context(), m, family{}.simulate(sequences, 8, 1), settings(800)))(t)
		return math.Exp(stat.Mean(m.Generative.Transition.(neural.LocallyLinear).Spread.Values(), nil))
	}
	if testing.Short() {
		t.Skip("trains two models")
	}
	// Sixteen times the data would give a quarter of the spread in a linear model.
	if few, many := spread(20), spread(320); !(few > 2*many && few < 8*many) {
		t.Errorf("the spread is %g with 20 sequences and %g with 320", few, many)
	}
}

func TestConstrainedMeetsItsConstraint(t *testing.T) {
	if testing.Short() {
		t.Skip("trains two models")
	}
	data := family{}.simulate(200, 8, 1)
	// The true states would leave the data's noise, and so best - 1.5 nats a step.
	scales := []float64{0.5, 1, 15}
	best := -1.5*math.Log(2*math.Pi) - math.Log(floats.Prod(scales))
	multiplier := func(loss float64) float64 {
		c := smallDVBF(driven)
		m, bound := models.NewDVBF(c), inference.NewConstrained(best-loss)
		m.Bound = bound
		must(inference.Fit(t.Context(), m, data, settings(1000)))(t)
		m.Bound = likelihoodTerm{}
		got := stat.Mean(must(must(inference.NewSmoother(m, nn.Runtime{}))(t).Bound(t.Context(), data, 4, sampling.NewStream(1)))(t), nil) / 8
		if math.Abs(got-bound.LogLik) > 0.05 {
			t.Errorf("the log likelihood is %.3f a step, want %.3f", got, bound.LogLik)
		}
		return bound.Multiplier()
	}
	if loose, tight := multiplier(2), multiplier(1); !(loose < 1 && tight > 1) {
		t.Errorf("the multiplier is %g for a loose constraint and %g for a tight one", loose, tight)
	}
}

// likelihoodTerm is the expected ln p(x | z).
type likelihoodTerm struct{}

func (likelihoodTerm) Estimate(g *nn.Graph, gen *neural.Model, q inference.Posterior, b *inference.Batch) inference.Estimate {
	return inference.Estimate{Value: op.Sum(q.Sample(g, gen, b).LogLik, 0)}
}

func TestFusionRefusesMixedNoise(t *testing.T) {
	c := smallDVBF(driven)
	c.Fusion, c.Transition.MixedNoise = true, true
	if _, err := inference.Fit(t.Context(), models.NewDVBF(c), family{}.simulate(4, 3, 1), settings(1)); !errors.Is(err, ssm.ErrCapability) {
		t.Errorf("the error is %v", err)
	}
}

// With one base, the transition is the linear map z + M [z, u], up to its limit.
func TestLocallyLinearMean(t *testing.T) {
	transition := neural.NewLocallyLinear(driven, neural.LocallyLinearConfig{Bases: 1})
	must(0, transition.Bases.Set([]float64{1, 2, 3, 4, 5, 6}))(t)
	gen := neural.NewModel(driven, neural.NewInitial(driven), transition, models.NewDVBF(smallDVBF(driven)).Generative.Emission)
	must(0, nn.Init(gen, sampling.NewStream(0)))(t)
	mean, cov := mat.NewDense(1, 2, nil), mat.NewDense(1, 4, nil)
	must(0, must(gen.SSM())(t).TransitionMoments(mean, cov, mat.NewDense(1, 2, []float64{1, -2}), ssm.Step{Control: []float64{10}, Duration: 1}))(t)
	if got := append(mean.RawRowView(0), cov.RawRowView(0)...); !floats.EqualApprox(got, []float64{28, 50, 0.01, 0, 0, 0.01}, 1e-12) {
		t.Errorf("the mean and the covariance are %v", got)
	}
}

func TestDVBFTrainsOnLongWindows(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second")
	}
	for seed, c := range []models.DVBFConfig{{}, {Fusion: true}, {Transition: neural.LocallyLinearConfig{MixedNoise: true}}} {
		c.Dims, c.Hidden, c.Encoder = ssm.Dims{State: 8, Obs: 3, Control: 1}, width, width
		s := inference.Settings{Window: 1024, Training: nn.Settings{Runtime: nn.Runtime{Workers: 1}, Steps: 30, BatchSize: 4, Seed: uint64(seed)}}
		report := must(inference.Fit(t.Context(), models.NewDVBF(c), family{}.simulate(4, 1024, 1), s))(t)
		if first, last := report.History[0].Validation, report.History[len(report.History)-1].Validation; !(last < first && first < 50) {
			t.Errorf("%+v: training took the loss from %v to %v", c, first, last)
		}
	}
}
