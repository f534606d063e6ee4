package main

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// kind is a way for a detector to fail.
type kind struct {
	name  string
	steps int
	// spoil changes the speeds of those steps.
	spoil func(speeds []float64, src *sampling.Stream)
}

const hour = stepsPerDay / 24

var kinds = []kind{
	{"spike", 1, func(speeds []float64, _ *sampling.Stream) { shift(speeds, 25) }},
	{"offset", hour, func(speeds []float64, _ *sampling.Stream) { shift(speeds, 15) }},
	{"noise", hour, func(speeds []float64, src *sampling.Stream) {
		for t := range speeds {
			speeds[t] = max(0, speeds[t]+8*src.NormFloat64())
		}
	}},
	{"stuck", hour, func(speeds []float64, _ *sampling.Stream) {
		for t := range speeds {
			speeds[t] = speeds[0]
		}
	}},
}

// shift moves speeds towards the middle of their range, where a check of limits does not see it.
func shift(speeds []float64, mph float64) {
	if speeds[0] > 40 {
		mph = -mph
	}
	for t := range speeds {
		speeds[t] = max(0, speeds[t]+mph)
	}
}

// fault is where a detector fails.
type fault struct{ detector, from, steps int }

// inject returns a copy of a day in which each detector has one fault of each kind, in
// random order, at random times at least two hours apart. The faults are listed by kind.
func inject(detectors ssm.Sequences, src *sampling.Stream) (ssm.Sequences, [][]fault) {
	faulty, faults := slices.Clone(detectors), make([][]fault, len(kinds))
	slot, order := stepsPerDay/len(kinds), make([]int, len(kinds))
	for k := range order {
		order[k] = k
	}
	for d := range faulty {
		speeds := mat.Col(nil, 0, faulty[d].X)
		src.Shuffle(order)
		for k, kind := range kinds {
			from := order[k]*slot + hour + src.IntN(slot-3*hour+1)
			kind.spoil(speeds[from:from+kind.steps], src)
			faults[k] = append(faults[k], fault{d, from, kind.steps})
		}
		faulty[d].X = mat.NewDense(len(speeds), 1, speeds)
	}
	return faulty, faults
}
