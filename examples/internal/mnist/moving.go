package mnist

import (
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/tracking"
	"github.com/latent/latent/inference/tracking/moving"
)

// Size is the side of a square that holds the ink of any digit, with a pixel to spare all round.
const Size = 22

// Moving returns videos of the given digits.
func Moving(digits []Digit, c moving.Config) (*moving.Set, error) {
	images := make(tracking.Matrices, len(digits))
	for i := range digits {
		images[i] = &digits[i]
	}
	return moving.New(images, c)
}

// Dims returns the size of the image. With At and T it makes a digit a matrix of grey levels.
func (d *Digit) Dims() (rows, cols int) { return Side, Side }

// At returns a pixel, from 0 to 1.
func (d *Digit) At(i, j int) float64 { return float64(d.Ink[i*Side+j]) / 255 }

// T returns the transpose.
func (d *Digit) T() mat.Matrix { return mat.Transpose{Matrix: d} }
