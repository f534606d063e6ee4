package main

import (
	"math"
	"testing"

	"github.com/latent/latent/examples/internal/example"
)

func TestTrainedPosteriorsReachTheirGaps(t *testing.T) {
	r, steps := &example.Run{Quick: true, Out: t.TempDir()}, 1500
	if testing.Short() {
		steps = 20
	}
	if err := run(t.Context(), r, steps); err != nil {
		t.Fatal(err)
	}
	t.Log(r.Results)
	within := func(key string, want, tolerance float64) {
		t.Helper()
		if got, ok := r.Results[key]; !ok || !(math.Abs(got-want) <= tolerance) {
			t.Errorf("%s is %.4f, want %v ± %v", key, got, want, tolerance)
		}
	}
	within("gap_closed_form", 12.18, 0.005)
	within("scalar_a_likelihood", math.Sqrt(0.9), 0.005)
	within("scalar_a_elbo", 0, 0)
	within("scalar_gap", 4.5, 1e-6)
	if testing.Short() {
		return
	}
	within("gap_partial", 12.18, 0.5)
	within("gap_full", 0, 0.5)
	within("filter_kl_online", 0, 0.02)
	if semi, partial := r.Results["gap_semi"], r.Results["gap_partial"]; !(semi < partial) {
		t.Errorf("a look ahead raises the gap from %.3f to %.3f", partial, semi)
	}
	if online, partial := r.Results["filter_kl_online"], r.Results["filter_kl_partial"]; !(5*online < partial) {
		t.Errorf("the two stages are %.3f nats from the Kalman filter, the partial posterior only %.3f", online, partial)
	}
}

func TestSharedPosteriorHasTheTrueVariance(t *testing.T) {
	for _, a := range []float64{0, 0.3, math.Sqrt(0.9), 2} {
		q, err := sharedPosterior(a)
		if want := 1 / (10*a*a + 1); err != nil || math.Abs(q.Mu) > 1e-5 || math.Abs(q.Variance()/want-1) > 1e-5 {
			t.Errorf("at a = %v, q is N(%v, %v), want N(0, %v); error %v", a, q.Mu, q.Variance(), want, err)
		}
	}
}
