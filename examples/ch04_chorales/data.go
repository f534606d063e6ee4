package main

import (
	"encoding/json"
	"fmt"
	"os"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// A piano's keys, as MIDI notes.
const (
	keys      = 88
	lowestKey = 21
)

// A piece is a list of quarter notes, each with the MIDI notes that sound.
type piece [][]int

// load returns the training, validation and test sets as piano rolls.
func load(r *example.Run) (train, valid, test ssm.Sequences, err error) {
	var pieces struct{ Train, Valid, Test []piece }
	if r.Quick {
		src := sampling.NewStream(r.Seed)
		pieces.Train, pieces.Valid, pieces.Test = cadences(32, src), cadences(4, src), cadences(4, src)
	} else {
		path, err := r.DataFile("jsb/jsb-chorales-quarter.json", "https://github.com/czhuang/JSB-Chorales-dataset")
		if err != nil {
			return nil, nil, nil, err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, nil, nil, err
		}
		if err := json.Unmarshal(text, &pieces); err != nil {
			return nil, nil, nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if train, err = rolls(pieces.Train); err != nil {
		return nil, nil, nil, err
	}
	if valid, err = rolls(pieces.Valid); err != nil {
		return nil, nil, nil, err
	}
	test, err = rolls(pieces.Test)
	return train, valid, test, err
}

func rolls(pieces []piece) (ssm.Sequences, error) {
	if len(pieces) == 0 {
		return nil, fmt.Errorf("%w: want pieces under each of train, valid and test", ssm.ErrData)
	}
	var all ssm.Sequences
	for i, p := range pieces {
		if len(p) == 0 {
			return nil, fmt.Errorf("%w: piece %d is empty", ssm.ErrData, i)
		}
		roll := mat.NewDense(len(p), keys, nil)
		for t, chord := range p {
			for _, note := range chord {
				if note < lowestKey || note >= lowestKey+keys {
					return nil, fmt.Errorf("%w: piece %d, step %d: a piano has no note %d", ssm.ErrData, i, t, note)
				}
				roll.Set(t, note-lowestKey, 1)
			}
		}
		all = append(all, ssm.Sequence{X: roll})
	}
	return all, nil
}

// cadences returns pieces that go round four chords, from any of them.
func cadences(n int, src *sampling.Stream) []piece {
	chords := piece{{48, 60, 64, 67}, {53, 60, 65, 69}, {55, 62, 67, 71}, {45, 57, 64, 72}}
	pieces := make([]piece, n)
	for i := range pieces {
		start := src.IntN(len(chords))
		for t := range 12 {
			pieces[i] = append(pieces[i], chords[(start+t)%len(chords)])
		}
	}
	return pieces
}
