// Ch05_tracking learns to count, track and predict moving digits from the frames
// alone, as in chapter 5 of Soelch's Uncovering Dynamics.
//
//	go run ./examples/ch05_tracking
//
// It trains for ten minutes. If it is interrupted, the same command goes on from its
// checkpoint. The true boxes serve only to score it, on digits that it has not seen.
package main

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/inference/tracking"
	"github.com/latent/latent/inference/tracking/moving"
	"github.com/latent/latent/nn"
)

type options struct {
	variant                    tracking.Variant
	recurrent, elliptic, apart bool
}

func main() {
	var o options
	flag.Func("variant", "the `model`: VTSSI (the default), AIR, FIND, RECT/FIND or FIND/MOT", o.setVariant)
	flag.BoolVar(&o.recurrent, "recurrent", false, "use the thesis's recurrent consensus as RECT")
	flag.BoolVar(&o.elliptic, "elliptic", false, "move the digits on ellipses, not in lines")
	flag.BoolVar(&o.apart, "apart", false, "keep the digits from overlapping in the first frame")
	example.Main("ch05_tracking", o.run)
}

func (o *options) setVariant(name string) error {
	for o.variant = tracking.VTSSI; o.variant <= tracking.FINDMOT; o.variant++ {
		if strings.EqualFold(name, o.variant.String()) {
			return nil
		}
	}
	return fmt.Errorf("there is no variant %q", name)
}

// name tells a run's checkpoint from those of other runs.
func (o *options) name(r *example.Run) string {
	name := strings.ToLower(strings.ReplaceAll(o.variant.String(), "/", "-"))
	for i, set := range []bool{o.recurrent, o.elliptic, o.apart, r.Quick} {
		if set {
			name += "-" + []string{"recurrent", "elliptic", "apart", "quick"}[i]
		}
	}
	return fmt.Sprintf("%s-seed%d.npz", name, r.Seed)
}

func (o *options) run(ctx context.Context, r *example.Run) error {
	digits, err := mnist.Load(r)
	if err != nil {
		return err
	}
	flavour := moving.Config{Videos: 500_000, Frames: trainedFrames, Elliptic: o.elliptic, Apart: o.apart, Seed: 2 * r.Seed}
	train, err := mnist.Moving(digits.Train, flavour)
	if err != nil {
		return err
	}
	if flavour.Videos, flavour.Frames, flavour.Seed = 10_000, longFrames, 2*r.Seed+1; r.Quick {
		flavour.Videos = 20
	}
	test, err := mnist.Moving(digits.Test, flavour)
	if err != nil {
		return err
	}

	model, err := o.fit(ctx, r, train)
	if err != nil {
		return err
	}
	tracker, err := tracking.NewTracker(model, nn.Runtime{Workers: 1})
	if err != nil {
		return err
	}
	results, err := evaluate(ctx, r, tracker, model.Motion != nil, test)
	if err != nil {
		return err
	}
	if err := results.report(r); err != nil {
		return err
	}
	return animate(r, tracker, model.Motion != nil, test)
}

func (o *options) fit(ctx context.Context, r *example.Run, videos tracking.Dataset) (*tracking.Model, error) {
	config := tracking.Config{Height: side, Width: side, Size: mnist.Size, Variant: o.variant}
	bar := r.Progress(o.variant.String(), 1000)
	defer bar.Done()
	settings := tracking.Settings{Training: nn.Settings{
		Budget: r.Budget(10 * time.Minute), Seed: r.Seed,
		Checkpoint: filepath.Join(r.Out, o.name(r)), Resume: true,
		Callback: func(p nn.Progress) { bar.Set(int(1000 * p.Fraction)) },
	}}
	if r.Quick {
		config.Hidden, config.Description = 32, 6
		settings.Training.Steps, settings.Training.BatchSize, settings.Training.Rate = 300, 16, 0.01
	}
	model, err := tracking.New(config)
	if err != nil {
		return nil, err
	}
	if o.recurrent {
		if model.Rectifier == nil {
			return nil, fmt.Errorf("-recurrent: %v has no RECT", o.variant)
		}
		model.Rectifier = tracking.NewConsensus(model.AIR, observedFrames, 32)
	}
	report, err := tracking.Fit(ctx, model, videos, settings)
	r.Report("steps", float64(report.Scenes.Steps+report.Clips.Steps+report.Motion.Steps))
	return model, err
}
