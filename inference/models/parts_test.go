package models_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

func TestDSAEPutsWhatStaysInItsStaticPart(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for a second")
	}
	// One column is a level of the sequence's own, and the other a random walk.
	src, levels := sampling.NewStream(1), make([]float64, 300)
	src.Normal(levels)
	var data ssm.Sequences
	for _, level := range levels {
		x, walk := mat.NewDense(8, 2, nil), 0.0
		for i := range 8 {
			walk += src.NormFloat64()
			x.SetRow(i, []float64{level + 0.2*src.NormFloat64(), walk})
		}
		data = append(data, ssm.Sequence{X: x})
	}
	m := models.NewDSAE(models.DSAEConfig{RecurrentConfig: recurrent(ssm.Dims{State: 1, Obs: 2})})
	must(inference.Fit(t.Context(), m, data, settings(600)))(t)
	smoother := must(inference.NewSmoother(m, nn.Runtime{}))(t)
	var static, dynamic, walks []float64
	for _, seq := range data {
		z := must(smoother.Sample(seq, 1, src))(t)[0]
		if z.At(0, 0) != z.At(7, 0) {
			t.Fatalf("the static part moves: %v", mat.Col(nil, 0, z))
		}
		static, dynamic, walks = append(static, z.At(0, 0)), append(dynamic, z.At(7, 1)), append(walks, seq.X.At(7, 1))
	}
	if y, z := stat.Correlation(static, levels, nil), stat.Correlation(dynamic, walks, nil); !(math.Abs(y) > 0.9 && math.Abs(z) > 0.9) {
		t.Errorf("y has a correlation of %.2f with the level, and z one of %.2f with the walk", y, z)
	}
}

func TestFreeNatsSpareTheTransitionAndReportTheELBO(t *testing.T) {
	data := family{}.simulate(16, 4, 1)
	// In a DKF, only the divergence reaches the transition, whose biases start at zero.
	fit := func(bound inference.Bound) (loss float64, moved bool) {
		m := models.NewDKF(models.DKFConfig{Dims: driven})
		m.Bound = bound
		report := must(inference.Fit(t.Context(), m, data, settings(3)))(t)
		bias := m.Generative.Transition.(neural.TransitionNetwork).Net.(*nn.MLP).Layers[1].Bias
		return report.History[0].Validation, floats.Norm(bias.Values(), 1) > 0
	}
	want, _ := fit(inference.ELBO{})
	for _, nats := range []inference.FreeNats{0, 1000} {
		if got, moved := fit(nats); math.Abs(got-want) > 1e-4 || moved != (nats == 0) {
			t.Errorf("%v free nats: the loss is %v, want %v; the transition moved: %v", nats, got, want, moved)
		}
	}
	m := models.NewRSSM(recurrent(driven))
	m.Bound = inference.FreeNats(-1)
	if _, err := inference.Fit(t.Context(), m, data, settings(1)); !errors.Is(err, ssm.ErrSettings) {
		t.Errorf("negative free nats give the error %v", err)
	}
}

func TestEmissionsStartAtTheMarginals(t *testing.T) {
	x := mat.NewDense(50, 4, nil) // a real column, a rare event, one that never happens, and large counts
	for i := range 50 {
		x.SetRow(i, []float64{float64(i), float64(i / 49), 0, float64(200 + i%3)})
	}
	head := dist.ProductHead{dist.NormalHead{N: 1}, dist.BernoulliHead{N: 2}, dist.PoissonHead{N: 1}}
	m := models.NewKVAE(models.KVAEConfig{Dims: ssm.Dims{State: 2, Obs: 4}, Head: head})
	s := settings(1)
	s.Training.Rate = 1e-9
	must(inference.Fit(t.Context(), m, ssm.Sequences{{X: x}}, s))(t)
	got := must(must(inference.NewSmoother(m, nn.Runtime{}))(t).Reconstruct(ssm.Sequence{X: x}, 8, sampling.NewStream(1)))(t)
	for j, want := range []float64{24.5, 0.02, 1e-4, 201} {
		if mean := stat.Mean(mat.Col(nil, j, got), nil); !(math.Abs(math.Log(mean/want)) < 0.3) {
			t.Errorf("column %d starts at a mean of %v, want %v", j, mean, want)
		}
	}
}

func TestAFixedHeadGetsCentredObservations(t *testing.T) {
	d, data := ssm.Dims{State: 2, Obs: 1}, ssm.Sequences{{X: mat.NewDense(2, 1, []float64{990, 1010})}}
	head := dist.NormalHead{N: 1, Shared: nn.NewFrozen([]float64{0}, 1)}
	for name, m := range map[string]*inference.Model{
		"DKF":   models.NewDKF(models.DKFConfig{Dims: d, Head: head}),
		"STORN": models.NewSTORN(models.RecurrentConfig{Dims: d, Head: head}),
		"DSAE":  models.NewDSAE(models.DSAEConfig{RecurrentConfig: models.RecurrentConfig{Dims: d, Head: head}}),
		"KVAE":  models.NewKVAE(models.KVAEConfig{Dims: d, Head: head}),
	} {
		if err := m.Generative.Measure(data); err != nil {
			t.Fatal(err)
		}
		if u := m.Generative.Scaling.Units().Obs; math.Abs(u.Shift[0]-1000) > 1e-9 || u.Scale[0] != 1 {
			t.Errorf("%s shifts by %v and scales by %v, want 1000 and 1", name, u.Shift, u.Scale)
		}
	}
}
