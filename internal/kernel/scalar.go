package kernel

import (
	"math"
	"unsafe"
)

// Scalar helpers, chiefly for the generated portable loops.

func choose[T any](condition bool, a, b T) T {
	if condition {
		return a
	}
	return b
}

// keep is choose(condition, x, 0) without a branch, which a rectifier would mispredict half the time.
func keep[T Float](condition bool, x T) T {
	var mask uint64
	if condition {
		mask = math.MaxUint64
	}
	if unsafe.Sizeof(x) == uintptr(Single) {
		return T(math.Float32frombits(math.Float32bits(float32(x)) & uint32(mask)))
	}
	return T(math.Float64frombits(math.Float64bits(float64(x)) & mask))
}

// shortExp returns s and q with exp(x) = s(1+q), as accurately as float32 needs
// and over its range. It is several times as fast as package math.
func shortExp(x float64) (s, q float64) {
	const limit, rounding = 110, 0x1.8p52 + 1023 // adding that leaves a biased exponent in the low bits
	if math.Abs(x) > limit {
		x = math.Copysign(limit, x)
	}
	n := float64(x*math.Log2E) + rounding
	r := x - (n-rounding)*math.Ln2
	z := r * r
	return math.Float64frombits(math.Float64bits(n) << 52),
		r + z*((1.0/2+r*(1.0/6))+z*((1.0/24+r*(1.0/120))+z*(1.0/720+r*(1.0/5040))))
}

func exp[T Float](x T) T {
	switch {
	case precisionOf[T]() == Single:
		s, q := shortExp(float64(x))
		return T(s + s*q)
	case x > 709: // on amd64 math.Exp overflows from 709.44 on instead of 709.78
		return T(math.Exp(float64(x)-1) * math.E)
	}
	return T(math.Exp(float64(x)))
}

func tanh[T Float](x T) T {
	if precisionOf[T]() == Double {
		return T(math.Tanh(float64(x)))
	}
	s, q := shortExp(2 * float64(x))
	e := s*q + (s - 1)
	return T(math.Copysign(e/(e+2), float64(x)))
}

func sigmoid[T Float](x T) T {
	if precisionOf[T]() == Single {
		s, q := shortExp(-float64(x))
		return T(1 / (1 + s + s*q))
	}
	e := math.Exp(-math.Abs(float64(x)))
	return T(choose(x < 0, e, 1) / (1 + e))
}

// softGap is ln(1 + e) for e = exp(-|x|). In float32 it sums the series of 2 atanh(e/(2+e)).
func softGap[T Float](x T) T {
	if precisionOf[T]() == Double {
		return T(math.Log1p(math.Exp(-math.Abs(float64(x)))))
	}
	s, q := shortExp(-math.Abs(float64(x)))
	u := (s + s*q) / (2 + s + s*q)
	z := u * u
	return T(u * ((2 + z*(2.0/3)) + z*z*((2.0/5+z*(2.0/7))+z*z*((2.0/9+z*(2.0/11))+z*z*(2.0/13)))))
}

// log is math.Log, which on amd64 is wrong for denormals.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}
