package particle_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/internal/archive"
	"github.com/latent/latent/ssm"
)

func saved(f *particle.Filter) []byte {
	var b bytes.Buffer
	must(0, f.Save(&b))
	return b.Bytes()
}

func TestRestoredFilterContinuesBitForBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := drawVariant(t)
		v.settings.History, v.settings.Lag = rapid.Bool().Draw(t, "history"), rapid.IntRange(0, 3).Draw(t, "lag")
		want, got := must(particle.NewFilter(v.model, v.settings)), must(particle.NewFilter(v.model, v.settings))
		pause := rapid.IntRange(0, 2*v.seq.Len()-1).Draw(t, "pause")
		for call := range 2 * v.seq.Len() {
			if call == pause {
				state := saved(got)
				v.settings.Seed++
				got = must(particle.NewFilter(v.model, v.settings))
				must(0, got.Restore(bytes.NewReader(state)))
			}
			if k := call / 2; call%2 == 1 {
				must(0, v.predict(got, k))
				must(0, v.predict(want, k))
			} else if must(v.observe(got, k)) != must(v.observe(want, k)) {
				t.Fatalf("the updates of step %d differ", k)
			}
		}
		if !bytes.Equal(saved(got), saved(want)) || !sameBelief(must(got.Lagged(v.settings.Lag)), must(want.Lagged(v.settings.Lag))) {
			t.Fatal("the last states differ")
		}
		if v.settings.History {
			path := func(f *particle.Filter) *mat.Dense {
				return must(must(f.History()).SampleBackward(t.Context(), particle.Backward{Paths: 3})).Path(0)
			}
			if !mat.Equal(path(got), path(want)) {
				t.Fatal("the smoothed paths differ")
			}
		}
	})
}

func TestRestoreRefusesWhatIsNotItsOwn(t *testing.T) {
	v := variants()["fully adapted"]
	v.settings.Particles, v.settings.Lag = 20, 2
	f := must(particle.Run(t.Context(), v.model, v.seq, v.settings)).Filter
	check(t, f.Predict(nil))
	state := saved(f)
	refuses := func(f *particle.Filter, data []byte) {
		t.Helper()
		before := saved(f)
		wantError(t, f.Restore(bytes.NewReader(data)), ssm.ErrStored)
		if !bytes.Equal(saved(f), before) {
			t.Error("the filter has changed")
		}
	}
	refuses(must(particle.NewFilter(must(scalar{0.9, 0.5, 0.71}.model()), v.settings)), state)
	refuses(must(particle.NewFilter(v.model, particle.Settings{Particles: 20, Lag: 2})), state)
	refuses(f, state[:len(state)/2])
	refuses(f, nil)

	format := archive.Format{Kind: "particle filter", Version: 1}
	about, arrays, err := archive.Read[json.RawMessage](bytes.NewReader(state), format)
	check(t, err)
	for name, a := range arrays {
		spoilt := maps.Clone(arrays)
		a.Float64 = slices.Clone(a.Float64)
		a.Float64[0], spoilt[name] = math.Inf(1), a
		var b bytes.Buffer
		check(t, archive.Write(&b, format, about, slices.Collect(maps.Values(spoilt))))
		refuses(f, b.Bytes())
	}
}
