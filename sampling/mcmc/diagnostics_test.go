package mcmc

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/latent/latent/sampling"
)

// autoregressive returns stationary chains of unit variance, whose mean has the
// effective sample size n(1-rho)/(1+rho).
func autoregressive(chains, length int, rho float64, src *sampling.Stream) [][]float64 {
	out := make([][]float64, chains)
	for i := range out {
		out[i] = make([]float64, length)
		src.Normal(out[i])
		for t := 1; t < length; t++ {
			out[i][t] = rho*out[i][t-1] + math.Sqrt(1-rho*rho)*out[i][t]
		}
	}
	return out
}

func TestESSOfAutoregression(t *testing.T) {
	const chains, length = 4, 20001
	for _, rho := range []float64{-0.5, 0, 0.5, 0.9} {
		s := Summarise(autoregressive(chains, length, rho, sampling.NewStream(1)))
		want := chains * length * (1 - rho) / (1 + rho)
		if math.Abs(s.BulkESS/want-1) > 0.12 || math.Abs(s.StdErr*math.Sqrt(want)-1) > 0.07 || math.Abs(s.RHat-1) > 0.005 {
			t.Errorf("rho %v: got %+v, want an ESS of %.0f", rho, s, want)
		}
		if rho == 0 && math.Abs(s.TailESS/want-1) > 0.1 {
			t.Errorf("independent draws have a tail ESS of %v, want %v", s.TailESS, want)
		}
	}
}

func TestStdErrIsTheSpreadOfMeans(t *testing.T) {
	src := sampling.NewStream(2)
	var means, errs []float64
	for range 400 {
		chains := autoregressive(2, 500, 0.7, src)
		means, errs = append(means, stat.Mean(slices.Concat(chains...), nil)), append(errs, StdErr(chains))
	}
	if got, want := stat.Mean(errs, nil), stat.StdDev(means, nil); math.Abs(got/want-1) > 0.13 {
		t.Errorf("the standard error is %v, but means spread by %v", got, want)
	}
}

func TestRHatSeesEachKindOfDisagreement(t *testing.T) {
	cauchy := func(v float64) float64 { return math.Tan(math.Pi / 2 * math.Erf(v/math.Sqrt2)) }
	for name, change := range map[string]func(chain, step int, v float64) float64{
		"location":       func(chain, _ int, v float64) float64 { return v + indicator(chain == 0) },
		"spread":         func(chain, _ int, v float64) float64 { return v * (1 + 2*indicator(chain == 0)) },
		"a shared drift": func(_, step int, v float64) float64 { return v + float64(step)/500 },
		"heavy tails":    func(chain, _ int, v float64) float64 { return cauchy(v) + 3*indicator(chain == 0) },
	} {
		chains := autoregressive(4, 1000, 0, sampling.NewStream(3))
		for i, c := range chains {
			for step, v := range c {
				c[step] = change(i, step, v)
			}
		}
		if got := RHat(chains); got < 1.05 {
			t.Errorf("%s: R-hat is %v", name, got)
		}
	}
}

func TestRHatByHand(t *testing.T) {
	// The halves' ranks are (1, 2) and (3, 4), with the scores -a, -b and b, a. Within
	// a half the variance is (a-b)²/2, and between their means (a+b)²/2.
	a, b := math.Sqrt2*math.Erfinv(2*3.625/4.25-1), math.Sqrt2*math.Erfinv(2*2.625/4.25-1)
	want := math.Sqrt(0.5 + square((a+b)/(a-b)))
	if got := RHat([][]float64{{1, 2, 99, 3, 4}}); math.Abs(got-want) > 1e-12 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRankDiagnosticsIgnoreMonotoneMaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		src := sampling.NewStream(rapid.Uint64().Draw(t, "seed"))
		chains := autoregressive(rapid.IntRange(1, 4).Draw(t, "chains"), rapid.IntRange(4, 60).Draw(t, "length"), 0.5, src)
		chains = transform(chains, func(v float64) float64 { return math.Round(100 * v) }) // with ties
		mapped := transform(chains, func(v float64) float64 { return math.Exp(v / 10) })
		if BulkESS(chains) != BulkESS(mapped) || TailESS(chains) != TailESS(mapped) {
			t.Fatalf("%+v became %+v", Summarise(chains), Summarise(mapped))
		}
	})
}

func TestDiagnosticsFailSafe(t *testing.T) {
	for name, chains := range map[string][][]float64{
		"none":        nil,
		"short":       {{1, 2, 3}},
		"ragged":      {{1, 2, 3, 4}, {1, 2, 3, 4, 5}},
		"NaN":         {{1, 2, math.NaN(), 4}},
		"stuck":       {slices.Repeat([]float64{0.1}, 14), slices.Repeat([]float64{0.1}, 14)},
		"stuck apart": {{1, 1, 1, 1}, {2, 2, 2, 2}},
	} {
		if s := Summarise(chains); !math.IsInf(s.RHat, 1) || !math.IsInf(s.StdErr, 1) || s.BulkESS != 0 || s.TailESS != 0 {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}
