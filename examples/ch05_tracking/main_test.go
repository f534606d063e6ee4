package main

import (
	"bytes"
	"image/gif"
	"os"
	"path/filepath"
	"testing"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/inference/tracking"
)

func TestQuick(t *testing.T) {
	if testing.Short() {
		t.Skip("it trains for several seconds")
	}
	r := &example.Run{Quick: true, Out: t.TempDir()}
	if err := new(options).run(t.Context(), r); err != nil {
		t.Fatal(err)
	}
	if got := r.Results; !(got["count_accuracy"] > 0.85 && got["inference_px"] < 2.5 && got["prediction_px"] < got["hold_still_px"]/2) {
		t.Errorf("the results are %v", got)
	}
	file, err := os.ReadFile(filepath.Join(r.Out, "tracks.gif"))
	if err != nil {
		t.Fatal(err)
	}
	if film, err := gif.DecodeAll(bytes.NewReader(file)); err != nil || len(film.Image) != trainedFrames {
		t.Errorf("the film does not have %d frames: %v", trainedFrames, err)
	}
}

func TestExtrapolate(t *testing.T) {
	var tracks tracking.Tracks
	for step := range trainedFrames {
		tracks = append(tracks, []tracking.Box{tracking.Box{Right: 2, Bottom: 3}.Shift(float64(step), -2*float64(step))})
	}
	last := trainedFrames - 1
	if moving, still := extrapolate(tracks, 1), extrapolate(tracks, 0); moving[last][0] != tracks[last][0] || still[last][0] != tracks[observedFrames-1][0] {
		t.Errorf("the last boxes are %v and %v", moving[last], still[last])
	}
}
