package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/latent/latent/examples/internal/example"
)

func TestQuick(t *testing.T) {
	r := &example.Run{Quick: true, Seed: 1, Out: t.TempDir()}
	if err := run(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	for _, model := range []string{"", "vae_", "iwae_", "flow_"} {
		elbo, logLik, gap := r.Results[model+"elbo"], r.Results[model+"iwae_loglik"], r.Results[model+"amortisation_gap"]
		if !(-200 < elbo && elbo < logLik && logLik < 0 && gap > 0) {
			t.Errorf("model %q: ELBO %v, log likelihood %v, amortisation gap %v", model, elbo, logLik, gap)
		}
	}
	for _, name := range []string{"latent.png", "manifold.png"} {
		if _, err := os.Stat(filepath.Join(r.Out, name)); err != nil {
			t.Error(err)
		}
	}
}
