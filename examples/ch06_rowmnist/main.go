// Ch06_rowmnist reads each handwritten digit as a sequence of 28 rows, and learns
// one state-space model twice: with a posterior that reads all the rows, and with
// one that reads only the rows so far (thesis section 6.3.3).
//
//	go run ./examples/ch06_rowmnist -data DIR
//
// The top of a 3 may also be that of an 8 or a 9, so the later rows say much
// about the early states, and the second posterior learns the worse model.
package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/examples/internal/rowmnist"
	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/sampling"
)

var conditionings = []inference.Conditioning{inference.FullConditioning, inference.PartialConditioning}

// options are the sizes of a run.
type options struct {
	steps, classifierSteps, samples, particles int
	resume                                     bool
}

func main() {
	o := options{classifierSteps: 6000, samples: 10_000, particles: 5000}
	flag.IntVar(&o.steps, "steps", 60_000, "train each model for this many `steps`")
	flag.BoolVar(&o.resume, "resume", false, "continue from the checkpoints in the output folder")
	example.Main("ch06_rowmnist", func(ctx context.Context, r *example.Run) error { return run(ctx, r, o) })
}

func run(ctx context.Context, r *example.Run, o options) error {
	if r.Quick {
		o = options{steps: 40, classifierSteps: 60, samples: 100, particles: 100}
	}
	data, err := mnist.Load(r)
	if err != nil {
		return err
	}
	src := sampling.NewStream(r.Seed)
	train, validation, test := rowmnist.Binarise(data.Train, src), rowmnist.Binarise(data.Validation, src), rowmnist.Binarise(data.Test, src)
	models, err := learn(ctx, r, o, train, validation[:min(len(validation), 2000)])
	if err != nil {
		return err
	}
	judge, err := trainClassifier(ctx, data.Train, o.classifierSteps, r.Seed)
	if err != nil {
		return err
	}

	truth, accuracy, err := judge.shares(test)
	if err != nil {
		return err
	}
	figures := newFigures(test, truth)
	table := r.Table("test set, nats a digit", "ELBO", "standard error", "KL of the digits from uniform")
	table.Row("data", nan, nan, divergence(truth))
	r.Report("kl_data", divergence(truth))
	r.Report("classifier_accuracy", accuracy)
	for i, model := range models {
		name := conditionings[i].String()
		smoother, err := inference.NewSmoother(model, nn.Runtime{})
		if err != nil {
			return err
		}
		elbos, err := smoother.Bound(ctx, test, 4, src)
		if err != nil {
			return err
		}
		view, err := model.SSM()
		if err != nil {
			return err
		}
		samples, err := sample(view, o.samples, src)
		if err != nil {
			return err
		}
		shares, _, err := judge.shares(samples)
		if err != nil {
			return err
		}
		completions, err := complete(ctx, view, test, o.particles, src)
		if err != nil {
			return err
		}
		figures.add(name, samples, completions, shares)
		elbo, deviation := stat.MeanStdDev(elbos, nil)
		table.Row(name, elbo, stat.StdErr(deviation, float64(len(elbos))), divergence(shares))
		r.Report("elbo_"+name, elbo)
		r.Report("kl_"+name, divergence(shares))
	}
	table.Print()
	r.Printf("The classifier that names the digits is right on %.1f%% of the test set.\n", 100*accuracy)
	return figures.save(r)
}

// learn trains a model for each conditioning, side by side on a core each.
func learn(ctx context.Context, r *example.Run, o options, train, validation rowmnist.Digits) ([]*inference.Model, error) {
	if err := os.MkdirAll(r.Out, 0o755); err != nil {
		return nil, err
	}
	bar := r.Progress("training", len(conditionings)*o.steps)
	defer bar.Done()
	models := make([]*inference.Model, len(conditionings))
	group, ctx := errgroup.WithContext(ctx)
	for i, c := range conditionings {
		models[i] = rowmnist.NewModel(c)
		group.Go(func() error {
			_, err := inference.Fit(ctx, models[i], train, inference.Settings{Validation: validation, Training: nn.Settings{
				Runtime: nn.Runtime{Workers: 1}, Steps: o.steps, Budget: r.Budget(10 * time.Minute), Seed: r.Seed,
				Rate: 0.003, Schedule: nn.Cosine(0.02).Times(nn.Ramp(0.05, 0.01)), Clip: 1,
				Checkpoint: filepath.Join(r.Out, c.String()+".npz"), Resume: o.resume,
				Callback: func(p nn.Progress) {
					if bar.Add(1); p.Validated {
						bar.Notef("%v: validation ELBO %.1f", c, -p.Validation*mnist.Side)
					}
				},
			}})
			return err
		})
	}
	return models, group.Wait()
}
