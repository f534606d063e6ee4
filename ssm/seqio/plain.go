package seqio

import (
	"math"
	"math/bits"
)

const (
	// maxDigits always fit in a uint64, as does 5 to the power of maxScale.
	maxDigits = 19
	maxScale  = 27
	// maxExactScale is the largest power of ten that a float64 holds exactly.
	maxExactScale = 22
)

var powersOfFive, powersOfTen = func() (fives [maxScale + 1]uint64, tens [maxExactScale + 1]float64) {
	for k, power := 0, uint64(1); k <= maxScale; k, power = k+1, 5*power {
		fives[k] = power
	}
	for k := range tens {
		tens[k] = math.Pow10(k)
	}
	return fives, tens
}()

func isDigit(c byte) bool { return c-'0' < 10 }

// parsePlain reads the usual numbers, such as -12.5 and 1.25e-3, to the same bits as
// [strconv.ParseFloat] in under half its time, and with any decimal mark. It refuses
// all else, and numbers of many digits or with large exponents.
func parsePlain(cell string, mark byte) (v float64, ok bool) {
	if len(cell) == 1 {
		return float64(cell[0] - '0'), isDigit(cell[0])
	}
	var sign uint64
	if cell == "" {
		return 0, false
	} else if cell[0] == '-' {
		sign = 1
	}
	// The number is whole × 10^-scale.
	whole, i, scale := uint64(0), int(sign), 0
	for ; i < len(cell) && isDigit(cell[i]); i++ {
		whole = 10*whole + uint64(cell[i]-'0')
	}
	digits, zeros := i-int(sign), 0
	if i < len(cell) && cell[i] == mark {
		i++
		point := i
		if whole == 0 && digits == 1 {
			for ; i < len(cell) && cell[i] == '0'; i++ {
			}
			zeros = 1 + i - point
		}
		for ; i < len(cell) && isDigit(cell[i]); i++ {
			whole = 10*whole + uint64(cell[i]-'0')
		}
		scale = i - point
		digits += scale
	}
	if digits == 0 || digits-zeros > maxDigits {
		return 0, false
	}
	if rest := cell[i:]; rest != "" {
		if len(rest) != 4 || rest[0]|' ' != 'e' || rest[1] != '+' && rest[1] != '-' || !isDigit(rest[2]) || !isDigit(rest[3]) {
			return 0, false
		}
		exponent := 10*int(rest[2]-'0') + int(rest[3]-'0')
		if rest[1] == '-' {
			exponent = -exponent
		}
		scale -= exponent
	}
	switch exact := whole < 1<<53; {
	case exact && scale >= 0 && scale <= maxExactScale:
		v = float64(int64(whole)) / powersOfTen[scale]
	case exact && scale < 0 && scale >= -maxExactScale:
		v = float64(int64(whole)) * powersOfTen[-scale]
	case whole > 0 && scale >= 0 && scale <= maxScale:
		v = divide(whole, scale)
	default:
		return 0, false
	}
	return math.Float64frombits(math.Float64bits(v) | sign<<63), true
}

// divide returns whole / 10^scale, rounded once. The quotient has at least 63 bits,
// of which the last records a remainder, so that it breaks what would seem a tie.
func divide(whole uint64, scale int) float64 {
	divisor := powersOfFive[scale]
	a, b := bits.LeadingZeros64(whole), bits.LeadingZeros64(divisor)
	quotient, remainder := bits.Div64(whole<<a>>1, whole<<a<<63, divisor<<b)
	const bias = 1023
	powerOfTwo := math.Float64frombits(uint64(bias+b-a-63-scale) << 52)
	return float64(quotient|min(remainder, 1)) * powerOfTwo
}
