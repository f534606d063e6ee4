package vae_test

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference/vae"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/flow"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func steps(n int) vae.Settings {
	return vae.Settings{Training: nn.Settings{Steps: n, Rate: 0.01, Runtime: nn.Runtime{Workers: 1}}}
}

// Offsets that float32 cannot resolve, scales far apart and gaps must cost nothing.
func TestFitReachesTheTrueLikelihoodInRawUnits(t *testing.T) {
	x, src := simulate(2000), sampling.NewStream(1)
	x.Apply(func(_, _ int, v float64) float64 { return []float64{v, math.NaN()}[src.IntN(10)/9] }, x)
	shift, scale, want := []float64{1e9, -5, 0}, []float64{10, 1e-3, 1e6}, stat.Mean(exactLogLiks(x), nil)
	x.Apply(func(_, j int, v float64) float64 {
		if !math.IsNaN(v) {
			want -= math.Log(scale[j]) / 2000
		}
		return shift[j] + scale[j]*v
	}, x)
	m := vae.New(vae.Config{Latent: 2, Head: dist.NewSharedScale(3, dist.Scales{}), Hidden: []int{16}})
	s := steps(4000)
	s.Validation = vae.Rows{X: x}
	report := must(vae.Fit(t.Context(), m, s.Validation, s))
	coder := must(vae.NewCoder(m, nn.Runtime{}))
	logLik := stat.Mean(must(must(coder.Encode(t.Context(), x)).LogLik(t.Context(), 50, src)), nil)
	near(t, "validated bound and log likelihood", []float64{-report.Best.Validation, logLik}, []float64{want, want}, 0.12)

	samples := must(coder.Sample(t.Context(), 4000, src))
	samples.Apply(func(_, j int, v float64) float64 { return (v - shift[j]) / scale[j] }, samples)
	var got, cov mat.SymDense
	stat.CovarianceMatrix(&got, samples, nil)
	if marginal().CovarianceMatrix(&cov); !mat.EqualApprox(&got, &cov, 0.15) {
		t.Errorf("samples have the covariance\n%v, want\n%v", mat.Formatted(&got), mat.Formatted(&cov))
	}
	centre := must(coder.Decode(t.Context(), mat.NewDense(1, 2, nil)))
	near(t, "decoded origin", []float64{(centre.At(0, 0) - shift[0]) / scale[0]}, []float64{0}, 0.3)

	units := m.Scaling.Obs.Values()
	must(vae.Fit(t.Context(), m, vae.Rows{X: x.Slice(0, 5, 0, 3).(*mat.Dense)}, steps(1)))
	near(t, "units after fine-tuning", m.Scaling.Obs.Values(), units, 0)
}

// bars returns 4×4 images of one horizontal bar, with a few missing pixels.
func bars() *mat.Dense {
	x := mat.NewDense(40, 16, nil)
	x.Apply(func(i, j int, _ float64) float64 {
		switch {
		case (i*16+j)%97 == 0:
			return math.NaN()
		case j/4 == i%4:
			return 1
		}
		return 0
	}, x)
	return x
}

func TestEveryAssemblyLearnsSavesAndLoads(t *testing.T) {
	pixels, latent, small := dist.BernoulliHead{N: 16}, dist.NormalHead{N: 3}, []int{16}
	image := nn.Image{Height: 4, Width: 4, Channels: 1}
	flows := func(kind flow.Kind) vae.Config {
		return vae.Config{Head: pixels, Hidden: small,
			Posterior: flow.NewHead(latent, flow.Config{Kind: kind, Steps: 2, Context: 2}), Prior: flow.NewHead(latent, flow.Config{Kind: kind, Steps: 2})}
	}
	for name, c := range map[string]struct {
		vae.Config
		bound   vae.Bound
		sampler flow.Sampler
	}{
		"one entry":      {Config: vae.Config{Head: pixels, Latent: 1, Hidden: small}, bound: vae.ELBO{Samples: 2}},
		"convolutional":  {Config: vae.Config{Head: pixels, Latent: 3, Hidden: small, Image: image, Channels: []int{8}}, bound: vae.IWAE{Samples: 2}},
		"mixture prior":  {Config: vae.Config{Head: pixels, Hidden: small, Prior: dist.MixtureHead{K: 4, Component: latent}}, bound: vae.Renyi{Alpha: 0.5}},
		"Beta":           {Config: vae.Config{Head: pixels, Hidden: small, Prior: dist.BetaHead{N: 2}, Posterior: dist.BetaHead{N: 2}}},
		"autoregressive": {Config: flows(flow.Autoregressive), bound: vae.IWAE{Samples: 2}},
		"coupling":       {Config: flows(flow.Coupling)},
		"planar":         {Config: flows(flow.Planar)},
		"Langevin":       {Config: vae.Config{Head: pixels, Hidden: small, Latent: 3}, sampler: flow.NewLangevin(3, 2)},
		"Hamiltonian":    {Config: vae.Config{Head: pixels, Hidden: small, Posterior: latent, Prior: flow.NewHead(latent, flow.Config{})}, sampler: flow.NewHamiltonian(3, 1, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			m, x, s := vae.New(c.Config), bars(), steps(400)
			m.Bound, m.Sampler, s.Training.BatchSize = c.bound, c.sampler, 16
			s.Training.Checkpoint = filepath.Join(t.TempDir(), "vae.npz")
			must(vae.Fit(t.Context(), m, vae.Rows{X: x}, s))
			use := func(m *vae.Model, workers int) []float64 {
				coder, src := must(vae.NewCoder(m, nn.Runtime{Workers: workers})), sampling.NewStream(1)
				q := must(must(coder.Encode(t.Context(), x)).Refine(t.Context(), vae.SVI{Steps: 3}, src))
				return slices.Concat(must(q.LogLik(t.Context(), 20, src)), must(coder.Sample(t.Context(), 2, src)).RawMatrix().Data)
			}
			results := use(m, 1)
			near(t, "after loading, on two cores", use(must(vae.Load(s.Training.Checkpoint)), 2), results, 0)
			// Independent pixels give -8.9, and the best possible is -ln 4.
			if logLik := stat.Mean(results[:40], nil); !(logLik > -5.5 && logLik < -1.2) {
				t.Errorf("the log likelihood is %v", logLik)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	ctx, src, x, pixels := t.Context(), sampling.NewStream(1), bars(), dist.BernoulliHead{N: 16}
	fit := func(c vae.Config, bound vae.Bound, x *mat.Dense) error {
		m := vae.New(c)
		m.Bound = bound
		return failure(vae.Fit(ctx, m, vae.Rows{X: x}, steps(1)))
	}
	plain, reals := vae.Config{Head: pixels, Hidden: []int{}}, vae.Config{Head: dist.NormalHead{N: 2}}
	coder := must(vae.NewCoder(initialised(vae.New(plain)), nn.Runtime{}))
	q := must(coder.Encode(ctx, x))
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for name, c := range map[string][2]error{
		"no head":           {fit(vae.Config{}, nil, x), ssm.ErrSettings},
		"no data":           {fit(plain, nil, nil), ssm.ErrData},
		"columns":           {fit(plain, nil, simulate(2)), ssm.ErrShape},
		"not binary":        {fit(vae.Config{Head: dist.BernoulliHead{N: 3}}, nil, simulate(2)), ssm.ErrData},
		"infinite":          {fit(reals, nil, mat.NewDense(1, 2, []float64{1, math.Inf(1)})), ssm.ErrData},
		"empty column":      {fit(reals, nil, mat.NewDense(1, 2, []float64{1, math.NaN()})), ssm.ErrData},
		"hidden width":      {fit(vae.Config{Head: pixels, Hidden: []int{-1}}, nil, x), ssm.ErrSettings},
		"latent sizes":      {fit(vae.Config{Head: pixels, Latent: 2, Prior: dist.NormalHead{N: 3}}, nil, x), ssm.ErrShape},
		"posterior size":    {fit(vae.Config{Head: pixels, Latent: 2, Posterior: dist.NormalHead{N: 3}}, nil, x), ssm.ErrShape},
		"image size":        {fit(vae.Config{Head: pixels, Image: nn.Image{Height: 3, Width: 4, Channels: 1}}, nil, x), ssm.ErrShape},
		"mixture posterior": {fit(vae.Config{Head: pixels, Posterior: dist.MixtureHead{K: 2, Component: dist.NormalHead{N: 2}}}, nil, x), ssm.ErrCapability},
		"binary posterior":  {fit(vae.Config{Head: pixels, Posterior: pixels, Prior: pixels}, nil, x), ssm.ErrCapability},
		"samples":           {fit(plain, vae.IWAE{Samples: -1}, x), ssm.ErrSettings},
		"beta":              {fit(plain, vae.ELBO{Beta: -1}, x), ssm.ErrSettings},
		"alpha":             {fit(plain, vae.Renyi{Alpha: math.NaN()}, x), ssm.ErrSettings},
		"untrained":         {failure(vae.NewCoder(vae.New(plain), nn.Runtime{})), ssm.ErrSettings},
		"no draws":          {failure(q.LogLik(ctx, 0, src)), ssm.ErrSettings},
		"no stream":         {failure(q.Gaps(ctx, vae.SVI{}, 1, nil)), ssm.ErrSettings},
		"decay":             {failure(q.Refine(ctx, vae.SVI{Decay: 0.5}, src)), ssm.ErrSettings},
		"latent width":      {failure(coder.Decode(ctx, x)), ssm.ErrShape},
		"cancelled":         {failure(q.Refine(cancelled, vae.SVI{}, src)), context.Canceled},
	} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("%s: got %v, want %v", name, c[0], c[1])
		}
	}
}

func failure[T any](_ T, err error) error { return err }

func TestARefusedFitLeavesTheUnitsOpen(t *testing.T) {
	m, bad := vae.New(vae.Config{Head: dist.NormalHead{N: 1}, Hidden: []int{}}), steps(1)
	bad.Training.Rate = -1
	if _, err := vae.Fit(t.Context(), m, vae.Rows{X: mat.NewDense(2, 1, []float64{0, 2})}, bad); !errors.Is(err, ssm.ErrSettings) {
		t.Fatalf("a negative rate gives the error %v", err)
	}
	must(vae.Fit(t.Context(), m, vae.Rows{X: mat.NewDense(2, 1, []float64{900, 1100})}, steps(1)))
	near(t, "shift", m.Scaling.Units().Obs.Shift, []float64{1000}, 1e-9)
}
