package factor

import "math"

// Image is the distribution of a function of a belief, as the filter sees it.
// The first rows of Sources are the belief's own sources, with their weights.
// Any further rows, and Noise, are independent of the belief.
type Image struct {
	Mean    []float64
	Sources Array
	Noise   *Noise
}

// Project makes im the image of g under z ↦ z·slopes + shift, apart from its noise.
func (w *Work) Project(im *Image, g *Gaussian, slopes *Array, shift []float64) {
	im.Sources.Resize(g.Rows, slopes.Cols)
	MulTriangle(&im.Sources, &g.Array, slopes)
	Combine(sized(&im.Mean, im.Sources.Stride), g.Mean, slopes)
	im.Mean = im.Mean[:im.Sources.Stride]
	for j, v := range shift {
		im.Mean[j] += v
	}
	if w.Exact {
		w.PinImage(im, g, slopes)
	}
}

// PinImage takes from im the variances that are only round-off in the product
// of g and slopes.
func (w *Work) PinImage(im *Image, g *Gaussian, slopes *Array) {
	deviations := sized(&w.deviations, g.Rows)
	g.Deviations(deviations)
	for j := range slopes.Cols {
		scale := 0.0
		for k, d := range deviations {
			scale += math.Abs(slopes.Data[k*slopes.Stride+j]) * d
		}
		im.Sources.Pin(j, scale)
	}
}

// Collect makes dst the distribution of im, which it uses up. It returns false
// if negative weights make the covariance indefinite.
func (w *Work) Collect(dst *Gaussian, im *Image) bool {
	dst.Array.Set(&im.Noise.Array)
	dst.Mean = Zeros(dst.Mean, dst.Stride)
	copy(dst.Mean, im.Mean)
	return w.Absorb(&dst.Array, &im.Sources)
}

// CollectJoint is [Work.Collect] for the image of a belief of the same size n,
// with the belief's n sources as further variables from column Pad(n). It sets
// residual to the part of those that is independent of the image.
func (w *Work) CollectJoint(dst *Gaussian, residual *Array, im *Image) bool {
	n := im.Sources.Cols
	dst.Array.Reset(n, Pad(n)+n)
	dst.Place(0, 0, &im.Noise.Array)
	dst.Mean = Zeros(dst.Mean, dst.Stride)
	copy(dst.Mean, im.Mean)
	w.joint.Reset(im.Sources.Rows, dst.Cols)
	w.joint.Place(0, 0, &im.Sources)
	for k := range n {
		w.joint.Row(k)[Pad(n)+k] = 1
	}
	ok := w.Absorb(&dst.Array, &w.joint)
	tail := w.joint.Block(0, Pad(n), w.joint.Rows, n)
	residual.Set(&tail)
	return ok
}

// Assimilate makes dst, which may be src, the result of conditioning src on independent scalar
// observations, y[i] = (row i of sensors)·z plus noise with that row's weight as
// its variance. It replaces y[i] by its error given the earlier ones, and sets
// variances[i] to the variance of that. It passes over an observation whose
// variance is zero, or without noise no more than variances[i] was, and reports
// whether the result is finite.
func (w *Work) Assimilate(dst, src *Gaussian, sensors *Array, y, variances []float64) bool {
	if dst != src {
		dst.Set(src)
	}
	for i, noise := range sensors.Weight {
		h := sensors.Data[i*sensors.Stride:][:Pad(dst.Rows)]
		y[i] -= dot(h, dst.Mean)
		var covariance []float64
		if covariance, variances[i] = w.condition(&dst.Array, h, noise, variances[i]); variances[i] != 0 {
			addScaled(dst.Mean, y[i]/variances[i], covariance)
		}
	}
	return dst.Finite()
}

// Unwhiten makes dst the distribution of the variables of g when its sources
// have the distribution white instead of their own.
func Unwhiten(dst, white, g *Gaussian) {
	dst.Resize(g.Rows, g.Cols)
	MulTriangle(&dst.Array, &white.Array, &g.Array)
	dst.Mean = Zeros(dst.Mean, dst.Stride)
	g.At(dst.Mean, white.Mean)
}

// At sets dst, of Pad(Cols) values, to the variables for the given values of the sources.
func (g *Gaussian) At(dst, sources []float64) {
	Combine(dst, sources, &g.Array)
	addScaled(dst, 1, g.Mean)
}

// SetSources makes g the distribution of the sources of t.
func (g *Gaussian) SetSources(t *Array) {
	g.Reset(t.Rows, t.Rows)
	copy(g.Weight, t.Weight)
}
