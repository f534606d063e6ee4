package main

import (
	"testing"

	"github.com/latent/latent/examples/internal/example"
)

func TestQuick(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains for several seconds")
	}
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := run(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"mean", "max", "recurrent"} {
		few, many := r.Results["elbo_"+name+"_5"], r.Results["elbo_"+name+"_200"]
		if pixels := r.Results["elbo_pixels"]; !(many > few+50 && many > pixels-120) {
			t.Errorf("%s: the bound is %v with 5 particles and %v with 200, and %v on pixels", name, few, many, pixels)
		}
	}
}
