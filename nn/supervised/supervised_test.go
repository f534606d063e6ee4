package supervised_test

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/supervised"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

type (
	model    = supervised.Model[[]float64]
	examples = supervised.Examples[[]float64]
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func linear(task supervised.Task) *model {
	return supervised.New(supervised.Vectors{Width: 1}, nn.NewLinear(nn.In{1}, task.Outputs()), task)
}

// drawn returns n examples of a standard normal z, of which f makes an input and a target.
func drawn(n int, f func(z float64, src *sampling.Stream) (x float64, y []float64)) examples {
	return must(supervised.Collect(supervised.Generated[[]float64]{Size: n, Draw: func(_ int, src *sampling.Stream) ([]float64, []float64) {
		x, y := f(src.NormFloat64(), src)
		return []float64{x}, y
	}}, sampling.NewStream(7)))
}

// line has y = (3 + 2z + noise of 0.5) unit, and z far from the input's origin.
func line(unit float64) examples {
	return drawn(256, func(z float64, src *sampling.Stream) (float64, []float64) {
		return (1e9 + z) * unit, []float64{(3 + 2*z + 0.5*src.NormFloat64()) * unit}
	})
}

var fullBatch = nn.Settings{Steps: 400, BatchSize: 256, Rate: 0.1}

func fit(t *testing.T, m *model, data examples) (*supervised.Predictor[[]float64], nn.Report) {
	t.Helper()
	report := must(supervised.Fit(t.Context(), m, data, data, fullBatch))
	return must(supervised.NewPredictor(m, nn.Runtime{})), report
}

func near(t *testing.T, what string, got, want, tol float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tol) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// leastSquares returns the exact fit of line(1) at its first input, and its mean squared error.
func leastSquares() (first, mse float64) {
	data := line(1)
	z, y := slices.Concat(data.X...), mat.Col(nil, 0, data.Y)
	floats.AddConst(-1e9, z)
	a, b := stat.LinearRegression(z, y, nil, false)
	return a + b*z[0], (1 - stat.RSquared(z, y, nil, a, b)) * stat.PopVariance(y, nil)
}

func TestRegressionAndLikelihoodGiveLeastSquaresInAnyUnit(t *testing.T) {
	first, mse := leastSquares()
	for _, unit := range []float64{1, 1e-60, 1e60} {
		data := line(unit)
		p, report := fit(t, linear(supervised.Regression{N: 1}), data)
		near(t, "the prediction", must(p.Predict(data.X[0])).At(0, 0)/unit, first, 2e-3)
		near(t, "the reported error", report.Best.Validation/unit/unit, mse, 1e-4)
		near(t, "the mean of the losses", stat.Mean(must(p.Losses(data.X, data.Y)), nil)/unit/unit, mse, 1e-4)

		p, report = fit(t, linear(supervised.Likelihood{Head: dist.NewSharedScale(1, dist.Scales{})}), data)
		near(t, "the mean", must(p.Predict(data.X[0])).At(0, 0)/unit, first, 5e-3)
		near(t, "the negative log likelihood", report.Best.Validation, 0.5*math.Log(2*math.Pi*math.E*mse)+math.Log(unit), 1e-3)
		draws := mat.Col(nil, 0, must(p.Sample(sampling.NewStream(1), slices.Repeat(data.X[:1], 4000)...)))
		near(t, "the mean draw", stat.Mean(draws, nil)/unit, first, 0.04)
		near(t, "the variance of the draws", stat.Variance(draws, nil)/unit/unit, mse, 0.03)
	}
}

func TestKnownNoiseStaysInTheDataUnits(t *testing.T) {
	_, mse := leastSquares()
	data := line(1)
	floats.AddConst(1e6, data.Y.RawMatrix().Data)
	_, report := fit(t, linear(supervised.Likelihood{Head: dist.FactorHead{Lower: nn.NewFrozen([]float64{0.5}, 1, 1)}}), data)
	near(t, "the negative log likelihood", report.Best.Validation, 0.5*math.Log(2*math.Pi*0.25)+mse/0.5, 1e-3)
}

func TestClassificationGivesTheFrequencies(t *testing.T) {
	data := examples{Y: supervised.Labels(slices.Repeat([]int{0, 0, 1, 2, 2, 2, 1, 2}, 32))}
	for i := range 256 {
		data.X = append(data.X, []float64{float64(i / 4 % 2)})
	}
	data.Y.Set(7, 0, 0)
	p, _ := fit(t, linear(supervised.Classification{Classes: 3}), data)
	want := mat.NewDense(2, 3, []float64{0.5, 0.25, 0.25, 1. / 128, 0.25, 95. / 128})
	if got := must(p.Predict([]float64{0}, []float64{1})); !mat.EqualApprox(got, want, 5e-3) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := must(p.Classify([]float64{0}, []float64{1})); !slices.Equal(got, []int{0, 2}) {
		t.Errorf("the classes are %v", got)
	}
}

func TestMissingTargetsAreLeftOut(t *testing.T) {
	data := drawn(256, func(z float64, src *sampling.Stream) (float64, []float64) {
		y := []float64{5 + z, 1000 * z, 42}
		for j := range y {
			if src.Float64() < 0.6 {
				y[j] = math.NaN()
			}
		}
		return z, y
	})
	p, _ := fit(t, linear(supervised.Regression{N: 3}), data)
	if got := must(p.Predict([]float64{2})).RawRowView(0); !floats.EqualApprox(got, []float64{7, 2000, 42}, 1e-3) {
		t.Errorf("got %v", got)
	}
}

func TestSeriesOfAnyLengthWithGaps(t *testing.T) {
	// The target is the last value that was observed.
	data := supervised.Generated[*mat.Dense]{Size: 200, Draw: func(_ int, src *sampling.Stream) (*mat.Dense, []float64) {
		x, last := make([]float64, 1+src.IntN(6)), 0.0
		for i := range x {
			if x[i] = math.NaN(); i == 0 || src.Float64() < 0.6 {
				last = 100 + 10*src.NormFloat64()
				x[i] = last
			}
		}
		return mat.NewDense(len(x), 1, x), []float64{last}
	}}
	net := nn.Sequential{supervised.Final{Cell: nn.NewGRU(nn.In{1, 1}, 8)}, nn.NewLinear(nn.In{8}, 1)}
	m := supervised.New(supervised.Series{Width: 1}, net, supervised.Regression{N: 1})
	must(supervised.Fit(t.Context(), m, data, nil, nn.Settings{Steps: 600, Rate: 0.03}))
	p := must(supervised.NewPredictor(m, nn.Runtime{}))
	short, long := mat.NewDense(1, 1, []float64{92}), mat.NewDense(4, 1, []float64{90, 110, math.NaN(), math.NaN()})
	got := must(p.Predict(short, long))
	near(t, "the short series' prediction", got.At(0, 0), 92, 1)
	near(t, "the long one's", got.At(1, 0), 110, 1)
	near(t, "the prediction without padding", must(p.Predict(short)).At(0, 0), got.At(0, 0), 1e-4)
}

func TestLoadedModelPredictsTheSameFromManyGoroutines(t *testing.T) {
	data, m, path := line(1), linear(supervised.Likelihood{Head: dist.NormalHead{N: 1}}), filepath.Join(t.TempDir(), "model.npz")
	p, _ := fit(t, m, data)
	want := must(p.Predict(data.X...))
	must(0, nn.Save(path, m))
	loaded := must(supervised.NewPredictor(must(nn.Load[*model](path)), nn.Runtime{}))
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			if got := must(loaded.Predict(data.X[i : 10*i+1]...)); !mat.EqualApprox(got, want.Slice(i, 10*i+1, 0, 1), 1e-5) {
				t.Errorf("goroutine %d got other predictions", i)
			}
		})
	}
	group.Wait()

	units := m.TargetUnits.Values()
	data.Y.Scale(2, data.Y)
	if fit(t, m, data); !slices.Equal(m.TargetUnits.Values(), units) {
		t.Error("fine-tuning changed the units")
	}
	if !mat.Equal(must(p.Predict(data.X...)), want) {
		t.Error("fine-tuning changed an earlier predictor")
	}
}

func TestResumeContinuesExactly(t *testing.T) {
	data, task := line(10), supervised.Regression{N: 1}
	whole, resumed := linear(task), linear(task)
	s := nn.Settings{Steps: 60}
	want := must(supervised.Fit(t.Context(), whole, data, data, s))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Checkpoint, s.Resume = filepath.Join(t.TempDir(), "run.npz"), true
	var seen float64
	s.Callback = func(p nn.Progress) {
		if seen = p.Validation; p.Step == 25 {
			cancel()
		}
	}
	if _, err := supervised.Fit(ctx, linear(task), data, data, s); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	got := must(supervised.Fit(t.Context(), resumed, data, data, s))
	if nn.Fingerprint(resumed) != nn.Fingerprint(whole) || !slices.Equal(got.History, want.History) || seen != want.History[len(want.History)-1].Validation {
		t.Errorf("got %v and a last callback of %v, want %v", got.History, seen, want.History)
	}
}

func TestARefusedFitLeavesTheUnitsOpen(t *testing.T) {
	m := linear(supervised.Regression{N: 1})
	if _, err := supervised.Fit(t.Context(), m, line(1e6), nil, nn.Settings{Rate: -1}); !errors.Is(err, ssm.ErrSettings) {
		t.Fatalf("a negative rate gives %v", err)
	}
	if _, report := fit(t, m, line(1)); !(report.Best.Validation < 0.3) {
		t.Errorf("the squared error is %g, and the noise's is 0.25", report.Best.Validation)
	}
}

func TestRefusals(t *testing.T) {
	one := func(x []float64, y ...float64) examples {
		return examples{X: [][]float64{{0}, x}, Y: mat.NewDense(2, len(y), slices.Concat(make([]float64, len(y)), y))}
	}
	good, nan, regression := one([]float64{1}, 1), math.NaN(), supervised.Regression{N: 1}
	for name, c := range map[string]struct {
		model *model
		data  examples
		want  error
		names string
	}{
		"no examples":     {linear(regression), examples{}, ssm.ErrData, "no examples"},
		"no targets":      {linear(regression), examples{X: good.X}, ssm.ErrShape, "targets"},
		"all missing":     {linear(regression), examples{X: good.X, Y: mat.NewDense(2, 1, []float64{nan, nan})}, ssm.ErrData, "missing"},
		"wide input":      {linear(regression), one([]float64{1, 2}, 1), ssm.ErrShape, "example 1"},
		"NaN input":       {linear(regression), one([]float64{nan}, 1), ssm.ErrData, "example 1"},
		"wide target":     {linear(regression), one([]float64{1}, 1, 2), ssm.ErrShape, "example 0"},
		"infinite target": {linear(regression), one([]float64{1}, math.Inf(1)), ssm.ErrData, "example 1"},
		"unknown class":   {linear(supervised.Classification{Classes: 2}), one([]float64{1}, 2), ssm.ErrData, "class"},
		"one class":       {linear(supervised.Classification{Classes: 1}), good, ssm.ErrSettings, "classes"},
		"not a count":     {linear(supervised.Likelihood{Head: dist.PoissonHead{N: 1}}), one([]float64{1}, 0.5), ssm.ErrData, "count"},
		"no head":         {supervised.New(supervised.Vectors{Width: 1}, nn.Tanh, supervised.Likelihood{}), good, ssm.ErrSettings, "head"},
		"wrong output":    {supervised.New(supervised.Vectors{Width: 1}, nn.NewLinear(nn.In{1}, 2), regression), good, ssm.ErrShape, "output"},
		"zero model":      {&model{}, good, ssm.ErrSettings, "needs"},
	} {
		_, err := supervised.Fit(t.Context(), c.model, c.data, nil, nn.Settings{Steps: 1})
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.names) {
			t.Errorf("%s: got %v, want %v that mentions %q", name, err, c.want, c.names)
		}
	}

	m := linear(regression)
	_, untrained := supervised.NewPredictor(m, nn.Runtime{})
	p, _ := fit(t, m, good)
	_, empty := p.Predict()
	_, huge := p.Predict([]float64{1}, []float64{1e300})
	_, classes := p.Classify([]float64{1})
	_, sample := p.Sample(sampling.NewStream(0), []float64{1})
	for err, want := range map[error]error{untrained: ssm.ErrSettings, empty: ssm.ErrData, huge: ssm.ErrNumerical, classes: ssm.ErrCapability, sample: ssm.ErrCapability} {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
