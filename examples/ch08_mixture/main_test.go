package main

import (
	"math"
	"testing"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
)

func TestQuick(t *testing.T) {
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := run(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"em", "simple", "recurrent"} {
		if few, many := r.Results["rmse_"+name+"_5"], r.Results["rmse_"+name+"_100"]; !(many < few && many < 0.13) {
			t.Errorf("%s: the error is %v with 5 particles and %v with 100", name, few, many)
		}
	}
}

func TestEMRecoversTheWeightOfALargePopulation(t *testing.T) {
	src := sampling.NewStream(0)
	for range 5 {
		p, want := drawMixture(20_000, src)
		if got := weightByEM(p); math.Abs(got-want) > 0.02 {
			t.Errorf("EM gives %v, want %v", got, want)
		}
	}
}

func TestTheTestScoreDoesNotChooseTheRun(t *testing.T) {
	if got := best([]result{{score: -1, validation: 2}, {score: 1, validation: 1}}, false); got.validation != 1 {
		t.Errorf("the chosen run is %+v", got)
	}
}
