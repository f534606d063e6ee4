package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

const binSeconds = 0.02

// trials holds spike counts, a column for each neuron.
type trials struct {
	neurons            int
	train, valid, test ssm.Sequences
	// directions holds the direction of each test trial's reach. Only the plots use it.
	directions []float64
}

// load splits the trials: of every eight, five train, one validates and two test.
func load(r *example.Run) (*trials, error) {
	all, err := read(r)
	if err != nil {
		return nil, err
	}
	if len(all) < 4 {
		return nil, fmt.Errorf("%w: %d trials are too few to split", ssm.ErrData, len(all))
	}
	data := &trials{neurons: all[0].X.RawMatrix().Cols}
	for i, seq := range all {
		switch trial := (ssm.Sequence{X: seq.X}); {
		case i%4 == 3:
			data.test, data.directions = append(data.test, trial), append(data.directions, seq.U.At(0, 0))
		case i%8 == 1:
			data.valid = append(data.valid, trial)
		default:
			data.train = append(data.train, trial)
		}
	}
	return data, nil
}

// read returns the trials, with the direction as their control.
func read(r *example.Run) (ssm.Sequences, error) {
	if r.Quick {
		return simulate(sampling.NewStream(r.Seed)), nil
	}
	path, err := r.DataFile("reach_spikes/counts_20ms.csv",
		"data/ex2_rawspiketrains.mat of https://github.com/BenjoCowley/DataHigh, summed into bins of 20 ms, "+
			"with the columns trial, condition and bin, and one for each neuron")
	if err != nil {
		return nil, err
	}
	table, err := seqio.ReadFile(path, seqio.Options{ID: "trial", Time: "bin", Controls: []string{"condition"}})
	if err != nil {
		return nil, err
	}
	return table.Sequences, nil
}

// simulate returns trials in which a wave of activity passes over the neurons, one way or the other.
func simulate(src *sampling.Stream) (all ssm.Sequences) {
	const bins, neurons = 16, 12
	for i := range 24 {
		direction := float64(1 + i/12)
		trial := ssm.Sequence{X: mat.NewDense(bins, neurons, nil), U: mat.NewDense(bins, 1, nil)}
		trial.U.Set(0, 0, direction)
		trial.X.Apply(func(t, j int, _ float64) float64 {
			return distuv.Poisson{Lambda: math.Exp(math.Sin(0.3*(2*direction-3)*float64(t) + float64(j))), Src: src}.Rand()
		}, trial.X)
		all = append(all, trial)
	}
	return all
}
