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
	"cmp"
	"context"
	"flag"
	"fmt"
	"path/filepath"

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
	flag.IntVar(&o.steps, "steps", 5000, "train each model for this many `steps`")
	example.Main("ch04_pendulum", o.run)
}

// candidate is a model with the prefix of its results' keys.
type candidate struct {
	name, key string
	model     *inference.Model
}

func candidates() []candidate {
	d := ssm.Dims{State: 3, Obs: side * side, Control: 1}
	// The frames have no noise, so a learned scale would shrink until only single frames count.
	pixels := func() dist.Head {
		return dist.NormalHead{N: d.Obs, Scales: dist.Scales{Start: 0.3}, Shared: nn.NewFrozen([]float64{0}, 1)}
	}
	return []candidate{
		{"residual DVBF", "", models.NewDVBF(models.DVBFConfig{Dims: d, Head: pixels()})},
		{"fusion DVBF", "fusion_", models.NewDVBF(models.DVBFConfig{Dims: d, Head: pixels(), Fusion: true})},
		{"DKF", "dkf_", models.NewDKF(models.DKFConfig{Dims: d, Head: pixels(), Hidden: 64, Encoder: 16})},
	}
}

func (o *options) run(ctx context.Context, r *example.Run) error {
	runs, steps, ahead := 500, o.steps, 100
	if r.Quick {
		runs, steps, ahead = 40, cmp.Or(o.steps, 60), 5
	}
	src := sampling.NewStream(r.Seed)
	train, test := record(runs, runSteps, src), record(runs, runSteps, src)
	film := newFilm(record(1, burnIn+ahead, src).seqs[0])

	table := r.Table("test data", "R² of sin", "R² of cos", "R² of velocity", "ELBO a frame")
	var panels []*chart.Panel
	for _, c := range candidates() {
		if err := fit(ctx, r, c, train.seqs, steps); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		states, elbo, err := infer(ctx, c.model, test.seqs, src)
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
		if err := film.predict(ctx, c, r.Seed); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	table.Print()
	if err := r.Plot("manifold.png", 3, panels...); err != nil {
		return err
	}
	return r.Save("prediction.gif", film.write)
}

func fit(ctx context.Context, r *example.Run, c candidate, train ssm.Sequences, steps int) error {
	bar := r.Progress(c.name, steps)
	defer bar.Done()
	_, err := inference.Fit(ctx, c.model, train, inference.Settings{Training: nn.Settings{
		Steps: steps, Budget: r.Budget(0), Seed: r.Seed, Clip: 1,
		Callback: func(p nn.Progress) { bar.Set(p.Step) },
	}})
	if err != nil {
		return err
	}
	return nn.Save(filepath.Join(r.Out, c.key+"model.npz"), c.model)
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
