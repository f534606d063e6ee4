// Ch04_pendulum learns the state of a pendulum from 16×16 frames and torques alone,
// as in section 4.2 of Soelch's Uncovering Dynamics.
//
//	go run ./examples/ch04_pendulum
//
// No frame shows the velocity. A deep variational Bayes filter (DVBF) must find it
// all the same, because its posterior goes through the transition. The deep Kalman
// filter (DKF) has no such need. A linear regression on the states tells which did.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/chart"
	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// runSteps is the length of a run of the pendulum in the data.
const runSteps = 15

type options struct{ steps int }

func main() {
	var o options
	flag.IntVar(&o.steps, "steps", 3000, "give each start of a model this many `steps`")
	example.Main("ch04_pendulum", o.run)
}

// candidate is a kind of model, with the prefix of its results' keys.
type candidate struct {
	name, key string
	build     func() *inference.Model
	// Now and then a DVBF lays the states out as a twisted band, which training
	// cannot undo. Its ELBO is lower, so the best of a few starts avoids that.
	starts int
}

func candidates() []candidate {
	d := ssm.Dims{State: 3, Obs: side * side, Control: 1}
	// The frames have no noise, so a learned scale would shrink until only single frames count.
	pixels := func() dist.Head {
		return dist.NormalHead{N: d.Obs, Scales: dist.Scales{Start: 0.3}, Shared: nn.NewFrozen([]float64{0}, 1)}
	}
	return []candidate{
		{"residual DVBF", "", func() *inference.Model { return models.NewDVBF(models.DVBFConfig{Dims: d, Head: pixels()}) }, 3},
		{"fusion DVBF", "fusion_", func() *inference.Model {
			return models.NewDVBF(models.DVBFConfig{Dims: d, Head: pixels(), Fusion: true})
		}, 3},
		{"DKF", "dkf_", func() *inference.Model {
			return models.NewDKF(models.DKFConfig{Dims: d, Head: pixels(), Hidden: 64, Encoder: 16})
		}, 1},
	}
}

func (o *options) run(ctx context.Context, r *example.Run) error {
	runs, steps, ahead := 500, o.steps, 100
	if r.Quick {
		runs, steps, ahead = 20, 60, 5
	}
	src := sampling.NewStream(r.Seed)
	train, test := record(runs, runSteps, src), record(runs, runSteps, src)
	film := newPredictions(record(1, burnIn+ahead, src).seqs[0])
	validation := record(runs/5, runSteps, src)

	table := r.Table("test data", "R² of sin", "R² of cos", "R² of velocity", "ELBO a frame")
	var panels []*chart.Panel
	for _, c := range candidates() {
		model, err := fit(ctx, r, c, train.seqs, validation.seqs, steps)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		states, elbo, err := infer(ctx, model, test.seqs, src)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		r2, err := explained(states, test.truth)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		for j, key := range []string{"r2_sin", "r2_cos", "r2_velocity"} {
			r.Report(c.key+key, r2[j])
		}
		r.Report(c.key+"elbo", elbo)
		table.Row(c.name, append(r2, elbo)...)
		panels = append(panels, manifold(c.name, states, test.truth)...)
		if err := film.predict(ctx, c.name, model, r.Seed); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	table.Print()
	if err := r.Plot("manifold.png", 3, panels...); err != nil {
		return err
	}
	return r.Save("prediction.gif", film.write)
}

// fit returns the start with the best ELBO on the validation data, and saves it.
func fit(ctx context.Context, r *example.Run, c candidate, train, validation ssm.Sequences, steps int) (best *inference.Model, err error) {
	if r.Quick {
		c.starts = 1
	}
	bar, seeds, least := r.Progress(c.name, c.starts*steps), sampling.NewStream(r.Seed), math.Inf(1)
	defer bar.Done()
	for range c.starts {
		model := c.build()
		report, err := inference.Fit(ctx, model, train, inference.Settings{Validation: validation, Training: nn.Settings{
			Steps: steps, Budget: r.Budget(0) / time.Duration(c.starts), Seed: seeds.Uint64(), Clip: 1, ValidateEvery: steps,
			Callback: func(nn.Progress) { bar.Add(1) },
		}})
		if err != nil {
			return nil, err
		}
		if report.Best.Validation < least {
			best, least = model, report.Best.Validation
		}
	}
	return best, nn.Save(filepath.Join(r.Out, c.key+"model.npz"), best)
}

// infer returns one draw of the states of each run, one below the other, and the ELBO of a frame.
func infer(ctx context.Context, m *inference.Model, seqs ssm.Sequences, src *sampling.Stream) (states *mat.Dense, elbo float64, err error) {
	smoother, err := inference.NewSmoother(m, nn.Runtime{})
	if err != nil {
		return nil, 0, err
	}
	var all []float64
	for _, seq := range seqs {
		draws, err := smoother.Sample(seq, 1, src)
		if err != nil {
			return nil, 0, err
		}
		all = append(all, draws[0].RawMatrix().Data...)
	}
	bounds, err := smoother.Bound(ctx, seqs, 1, src)
	return mat.NewDense(len(seqs)*runSteps, m.Generative.Dims.State, all), stat.Mean(bounds, nil) / runSteps, err
}
