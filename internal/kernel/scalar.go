package kernel

import "math"

// Scalar helpers, chiefly for the generated portable loops.

func choose[T any](condition bool, a, b T) T {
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

// log is math.Log, which on amd64 is wrong for denormals.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}
