package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/mnist"
)

func TestQuickRun(t *testing.T) {
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := run(t.Context(), r, options{}); err != nil {
		t.Fatal(err)
	}
	// Tossing a coin for each pixel scores -543.
	for _, key := range []string{"elbo_full", "elbo_partial"} {
		if elbo := r.Results[key]; !(elbo > -mnist.Pixels*math.Ln2/2 && elbo < 0) {
			t.Errorf("%s is %v", key, elbo)
		}
	}
	if accuracy := r.Results["classifier_accuracy"]; !(accuracy > 0.5) {
		t.Errorf("the classifier is right on %v of the digits", accuracy)
	}
	for _, name := range []string{"samples.png", "completions.png", "shares.png", "full.npz", "partial.npz"} {
		if _, err := os.Stat(filepath.Join(r.Out, name)); err != nil {
			t.Error(err)
		}
	}
}

func TestDivergenceFromUniform(t *testing.T) {
	if got := divergence([]float64{0.5, 0.5, 0, 0, 0, 0, 0, 0, 0, 0}); math.Abs(got-math.Log(5)) > 1e-12 {
		t.Errorf("two digits of ten diverge by %v, want ln 5", got)
	}
}
