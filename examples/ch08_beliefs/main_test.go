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
	for key, want := range map[string]float64{"mean": 0.805, "committee": 0.822, "weight": 0.908, "neural": 0.82, "neural_max": 0.82, "limit": 0.827} {
		if got := r.Results["accuracy_"+key]; math.Abs(got-want) > 0.02 {
			t.Errorf("accuracy_%s is %v, want about %v", key, got, want)
		}
	}
}
