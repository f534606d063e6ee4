package kernel

import "math"

// The generated portable loops call these.

func choose[T Float](condition bool, a, b T) T {
	if condition {
		return a
	}
	return b
}

// exp is math.Exp, which on amd64 overflows from 709.44 on instead of 709.78.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

func sigmoid(x float64) float64 {
	e := math.Exp(-math.Abs(x))
	return choose(x < 0, e, 1) / (1 + e)
}
