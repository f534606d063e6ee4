package tracking

import (
	"fmt"
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// clips gives nn.Train a random run of frames (length×B×H×W) from each video.
type clips struct {
	Dataset
	length int
	// reader is called late, because a checkpoint that is resumed brings its own levels.
	reader func() reader
}

func (c clips) Load(b *nn.Batch, examples []int, src *sampling.Stream) error {
	r := c.reader()
	frames := b.Add(framesName, c.length, len(examples), r.height, r.width)
	for slot, i := range examples {
		dst := func(t int) []float64 { return frames[(t*len(examples)+slot)*r.pixels():][:r.pixels()] }
		if err := c.read(dst, r, c.Video(i), src); err != nil {
			return fmt.Errorf("video %d: %w", i, err)
		}
	}
	return nil
}

// read tries each start in turn, from a random one, until no frame of the clip is missing.
func (c clips) read(dst func(t int) []float64, r reader, v Video, src *sampling.Stream) error {
	starts := v.Len() - c.length + 1
	first := src.IntN(starts)
search:
	for try := range starts {
		start := (first + try) % starts
		for t := range c.length {
			if seen, err := r.read(dst(t), v, start+t); err != nil {
				return fmt.Errorf("frame %d: %w", start+t, err)
			} else if !seen {
				continue search
			}
		}
		return nil
	}
	return fmt.Errorf("%w: it has no %d frames in a row that are not missing", ssm.ErrData, c.length)
}

// shortest returns the length of the shortest video, or an error if that is below least.
func shortest(data Dataset, least int) (int, error) {
	if data == nil || data.Len() == 0 {
		return 0, fmt.Errorf("%w: there are no videos", ssm.ErrData)
	}
	frames := math.MaxInt
	for i := range data.Len() {
		v := data.Video(i)
		if v == nil {
			return 0, fmt.Errorf("%w: video %d is nil", ssm.ErrData, i)
		}
		if frames = min(frames, v.Len()); frames < least {
			return 0, fmt.Errorf("%w: video %d has %d frames, and this model needs %d", ssm.ErrData, i, frames, least)
		}
	}
	return frames, nil
}
