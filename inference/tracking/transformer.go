package tracking

import (
	"github.com/latent/latent/nn/op"
)

// Crop is the spatial transformer. It resamples a window of each image (…×H×W) to
// …×rows×cols by bilinear interpolation, with zeros outside the image. The window has
// a centre and a size (each …×2, across and then down) in pixels, of which the first
// spans 0 to 1. The leading axes broadcast, and every argument has a gradient.
func Crop(images, centre, size *op.Node, rows, cols int) *op.Node {
	return resample(images, rows, cols, func(axis, n, _ int) *op.Node {
		return op.MulAdd(part(size, axis), ramp(images, n, 1/float64(n), -0.5), part(centre, axis))
	})
}

// Paste is the inverse of [Crop]: it draws each glimpse (…×R×C) into the given
// window of a blank image (…×height×width).
func Paste(glimpses, centre, size *op.Node, height, width int) *op.Node {
	return resample(glimpses, height, width, func(axis, n, source int) *op.Node {
		within := op.Div(op.Sub(ramp(glimpses, n, 1, 0), part(centre, axis)), part(size, axis))
		return op.Affine(within, float64(source), float64(source)/2)
	})
}

// The axes of a position or a size.
const (
	across = iota
	down
)

func part(point *op.Node, axis int) *op.Node { return op.Slice(point, -1, axis, axis+1) }

// resample reads images on a grid. grid gives the n coordinates (…×n) along an axis on which the images have source pixels.
func resample(images *op.Node, rows, cols int, grid func(axis, n, source int) *op.Node) *op.Node {
	ys, xs := grid(down, rows, op.Dim(images, -2)), grid(across, cols, op.Dim(images, -1))
	return op.Bilinear(images, op.Affine(ys, 1, -0.5), op.Affine(xs, 1, -0.5))
}

// ramp returns the centres of n cells of the given width that start at from.
func ramp(like *op.Node, n int, width, from float64) *op.Node {
	centres := make([]float64, n)
	for i := range centres {
		centres[i] = from + width*(float64(i)+0.5)
	}
	return op.Const(like, centres, n)
}
