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
	got := r.Results
	for key, want := range map[string]float64{"importance_ess_share": 0.3545, "importance_normaliser": 1} {
		if math.Abs(got[key]/want-1) > 0.02 {
			t.Errorf("%s is %v, want %v", key, got[key], want)
		}
	}
	// Categorical resampling of 1000 draws adds a thousandth of the target's variance.
	if v := got["variance_categorical"]; math.Abs(v/1e-5-1) > 0.4 || got["variance_systematic"] > v {
		t.Errorf("the variances are %v and, for systematic resampling, %v", v, got["variance_systematic"])
	}
	for _, m := range methods {
		if mean, stdErr := got[m.key+"_mean"], got[m.key+"_error"]; !(math.Abs(mean) < 4*stdErr && stdErr < 0.2) {
			t.Errorf("%s: the mean is %v ± %v, want 0", m.name, mean, stdErr)
		}
	}
}
