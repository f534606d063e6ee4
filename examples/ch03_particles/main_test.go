package main

import (
	"math"
	"testing"

	"github.com/latent/latent/examples/internal/example"
)

func TestQuick(t *testing.T) {
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := run(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	// The rooms look alike until the robot reaches the hallway.
	for key, want := range map[string]float64{"filter_left": 0.5, "filter_right": 0.5, "smoother_left": 1, "smoother_right": 0} {
		if got := r.Results[key]; math.Abs(got-want) > 0.05 {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
	// The returns are simulated with a sigma of 0.16; the chains start at 0.08 and 0.37.
	if sigma, rHat := r.Results["sigma_mean"], r.Results["rhat_max"]; math.Abs(sigma-0.16) > 0.08 || rHat > 1.2 {
		t.Errorf("sigma is %v, and R-hat %v", sigma, rHat)
	}
}
