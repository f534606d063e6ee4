package kernel

import "math"

// Sum returns the sum of x.
func Sum[T Float](x []T) T {
	var s float64
	for _, v := range x {
		s += float64(v)
	}
	return T(s)
}

// Dot returns the inner product of x and y.
func Dot[T Float](x, y []T) T {
	var s float64
	for i, v := range x {
		s += float64(v) * float64(y[i])
	}
	return T(s)
}

// MaxOf returns the maximum of x: NaN if x holds one, and -Inf if it is empty.
func MaxOf[T Float](x []T) T {
	s := T(math.Inf(-1))
	for _, v := range x {
		s = max(s, v)
	}
	return s
}

// AddScaled adds alpha*x to dst.
func AddScaled[T Float](dst []T, alpha T, x []T) {
	Apply(addScaled, []float64{float64(alpha)}, dst, x, dst)
}

// Narrow rounds src into dst.
func Narrow(dst []float32, src []float64) {
	for i, v := range src {
		dst[i] = float32(v)
	}
}

// Widen copies src into dst.
func Widen(dst []float64, src []float32) {
	for i, v := range src {
		dst[i] = float64(v)
	}
}

// An AdamStep holds the coefficients of one update by [Adam].
type AdamStep struct{ GradScale, Beta1, Beta2, Rate, Correction2, Epsilon, Decay float64 }

// Adam updates the weights w and the moments m and v from the gradient g:
//
//	g' = GradScale*g
//	m  = Beta1*m + (1-Beta1)*g'
//	v  = Beta2*v + (1-Beta2)*g'²
//	w  = Decay*w - Rate*m/(√(Correction2*v) + Epsilon)
//
// It flushes denormals, into which the moments of an unused weight would decay.
func Adam[T Float](s AdamStep, w, m, v, g []T) {
	defer FlushDenormals().Restore()
	params := []float64{s.GradScale, s.Beta1, 1 - s.Beta1, s.Beta2, 1 - s.Beta2, s.Rate, s.Correction2, s.Epsilon, s.Decay}
	Apply(adam, params, w, m, v, g, w, m, v)
}
