package factor

import "math"

// SigmaRule is the scaled unscented transform, written as independent sources.
//
// Let f₀ be the value at the mean, and f₊ and f₋ those at ±√C deviations of one
// source. Its slope is (f₊-f₋)/2√C and its bend is (f₊+f₋-2f₀)/2C. With μ the sum
// of the bends, the transform's mean is f₀+μ and its covariance is
//
//	Σ slope slopeᵀ + C Σ bend bendᵀ + (β-α²) μ μᵀ.
//
// Taking a share of μ from each bend absorbs the last term, so no large negative
// weight appears however small α is.
type SigmaRule struct {
	C float64

	spread float64 // √C
	half   float64 // 1/2C
	share  float64
	excess float64 // the weight of μ that the share cannot absorb: negative or zero
}

// NewSigmaRule returns the rule for n variables.
func NewSigmaRule(n int, alpha, beta, kappa float64) SigmaRule {
	size := float64(n)
	c := alpha * alpha * (size + kappa)
	rest := alpha*alpha*kappa + size*beta
	return SigmaRule{
		C: c, spread: math.Sqrt(c), half: 0.5 / c,
		share:  (1 - math.Sqrt(max(rest, 0)/c)) / size,
		excess: min(rest, 0) / size,
	}
}

// Definite reports whether the rule has no negative weight.
func (r *SigmaRule) Definite() bool { return r.excess == 0 }

// RoundOff bounds the standard deviation that the rule makes of nothing but
// round-off, relative to the size of a function's terms.
func (r *SigmaRule) RoundOff() float64 { return Epsilon * max(64, 8/r.spread) }

// Points sets dst, 2n+1 rows of n, to the mean of g and then to the plus and the
// minus point of each source.
func (r *SigmaRule) Points(dst []float64, g *Gaussian) {
	if u := g.Unrolled(); u != nil {
		u.points(dst, r, g)
		return
	}
	n := g.Rows
	mean := g.Mean[:n]
	copy(dst, mean)
	for k, variance := range g.Weight {
		reach := r.spread * math.Sqrt(variance)
		plus, minus, row := dst[(2*k+1)*n:][:n], dst[(2*k+2)*n:][:n], g.Row(k)[:n]
		for j, v := range mean {
			plus[j], minus[j] = v+reach*row[j], v-reach*row[j]
		}
	}
}

// Mean sets dst to the transform's mean, given the rows of values at the points.
func (r *SigmaRule) Mean(dst, values []float64) {
	for j := range dst {
		sum := 0.0
		for at := j + len(dst); at < len(values); at += len(dst) {
			sum += values[at] - values[j]
		}
		dst[j] = values[j] + r.half*sum
	}
}

// Transform makes im the image of g, apart from its noise, given the rows of
// values at the sigma points.
func (w *Work) Transform(im *Image, r *SigmaRule, g *Gaussian, values []float64) {
	n := g.Rows
	m, rows := len(values)/(2*n+1), 2*n
	if !r.Definite() {
		rows++
	}
	im.Sources.Resize(rows, m)
	im.Mean = Zeros(im.Mean, Pad(m))
	centre, mu := values[:m], im.Mean[:m]
	// Round-off must not pass for variance, nor for a negative one.
	tolerance := 0.0
	if w.Exact || !r.Definite() {
		tolerance = 8 * Epsilon
	}
	for k, variance := range g.Weight {
		perUnit := 0.0
		if variance > 0 {
			perUnit = 0.5 / (r.spread * math.Sqrt(variance))
		}
		plus, minus := values[(2*k+1)*m:][:m], values[(2*k+2)*m:][:m]
		slope, bend := im.Sources.Row(k)[:m], im.Sources.Row(n + k)[:m]
		for j, v := range centre {
			odd, even := plus[j]-minus[j], (plus[j]-v)+(minus[j]-v)
			if tolerance > 0 {
				noise := tolerance * (math.Abs(plus[j]) + math.Abs(minus[j]))
				odd, even = dropBelow(odd, noise), dropBelow(even, noise)
			}
			slope[j], bend[j] = odd*perUnit, even*r.half
			mu[j] += bend[j]
		}
		im.Sources.Weight[k], im.Sources.Weight[n+k] = variance, r.C
	}
	for k := range n {
		addScaledGo(im.Sources.Row(n+k), -r.share, mu)
	}
	if !r.Definite() {
		copy(im.Sources.Row(2*n), mu)
		im.Sources.Weight[2*n] = r.excess
	}
	addScaledGo(mu, 1, centre)
}

func dropBelow(v, limit float64) float64 {
	if math.Abs(v) < limit {
		return 0
	}
	return v
}
