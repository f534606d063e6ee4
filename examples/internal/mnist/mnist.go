// Package mnist loads the handwritten digits of LeCun, Cortes and Burges.
package mnist

import (
	"fmt"
	"slices"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

// An image has Side rows of Side pixels.
const (
	Side   = 28
	Pixels = Side * Side
)

// Digit is a labelled image.
type Digit struct {
	// Ink holds the rows from the top down, with 0 for the paper.
	Ink   [Pixels]uint8
	Label int
}

// Grey sets dst to the pixels, from 0 to 1.
func (d *Digit) Grey(dst []float64) {
	for i, ink := range &d.Ink {
		dst[i] = float64(ink) / 255
	}
}

// Binary sets each pixel of dst to 1 with its grey level as the probability, and
// otherwise to 0. Published likelihoods are for images that were made this way.
func (d *Digit) Binary(dst []float64, src *sampling.Stream) {
	src.Uniform(dst[:Pixels])
	for i, ink := range &d.Ink {
		dst[i] = float64(int(dst[i]*255+float64(ink)) / 255)
	}
}

// Splits are the usual 50,000, 10,000 and 10,000 digits.
type Splits struct{ Train, Validation, Test []Digit }

const source = "the four files of MNIST, as at https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz"

// Load reads the four gzipped files in the data folder's mnist. For a quick run
// it draws 500, 100 and 100 digits like those of a pocket calculator instead.
func Load(r *example.Run) (Splits, error) {
	if r.Quick {
		all := simulate(700, sampling.NewStream(r.Seed))
		return Splits{all[:500], all[500:600], all[600:]}, nil
	}
	train, err := read(r, "train")
	if err != nil {
		return Splits{}, err
	}
	test, err := read(r, "t10k")
	cut := len(train) * 5 / 6
	return Splits{train[:cut:cut], train[cut:], test}, err
}

func read(r *example.Run, split string) ([]Digit, error) {
	var files [2]*seqio.Array
	for i, name := range []string{"images-idx3", "labels-idx1"} {
		path, err := r.DataFile("mnist/"+split+"-"+name+"-ubyte.gz", source)
		if err != nil {
			return nil, err
		}
		if files[i], err = seqio.ReadArrayFile(path, seqio.Options{}); err != nil {
			return nil, err
		}
	}
	images, labels := files[0], files[1]
	if !slices.Equal(images.Shape(), append(labels.Shape(), Side, Side)) || len(labels.Shape()) != 1 {
		return nil, fmt.Errorf("%w: MNIST's %s images have shape %v, and their labels %v", ssm.ErrData, split, images.Shape(), labels.Shape())
	}
	digits, values := make([]Digit, images.Len()), make([]float64, 0, Pixels)
	for i := range digits {
		digits[i].Label = int(labels.AppendItem(values, i)[0])
		for j, ink := range images.AppendItem(values, i) {
			digits[i].Ink[j] = uint8(ink)
		}
	}
	return digits, nil
}

// simulate draws seven-segment digits, each a little off centre.
func simulate(n int, src *sampling.Stream) []Digit {
	const thickness = 3
	// The left, top, right and bottom of segments a to g, and those that each digit lights.
	segments := [7][4]int{{8, 4, 17, 4}, {17, 4, 17, 12}, {17, 12, 17, 20}, {8, 20, 17, 20}, {8, 12, 8, 20}, {8, 4, 8, 12}, {8, 12, 17, 12}}
	lit := [10]string{"abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"}
	digits := make([]Digit, n)
	for i := range digits {
		d, right, down := &digits[i], src.IntN(3)-1, src.IntN(3)-1
		d.Label = i % len(lit)
		for _, name := range lit[d.Label] {
			s := segments[name-'a']
			for y := s[1]; y < s[3]+thickness; y++ {
				for x := s[0]; x < s[2]+thickness; x++ {
					d.Ink[(y+down)*Side+x+right] = 255
				}
			}
		}
	}
	return digits
}
