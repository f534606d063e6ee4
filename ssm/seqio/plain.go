package seqio

import (
	"encoding/binary"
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
func parsePlain(cell string, mark byte) (float64, bool) {
	if len(cell) < 2 {
		if cell == "" || !isDigit(cell[0]) {
			return 0, false
		}
		return float64(cell[0] - '0'), true
	}
	var sign uint64
	if cell[0] == '-' {
		sign = 1
	}
	cell = cell[sign:]
	if n := uint(len(cell)); n >= 4 && n <= 8 {
		// The cell's digits, after leading zeros, as the eight bytes of a word.
		const ones = 0x0101010101010101
		word := func(at uint) uint64 {
			return uint64(binary.LittleEndian.Uint32([]byte(cell[at:at+4])) ^ '0'*0x01010101)
		}
		digits, scale := word(0)<<((64-8*n)&63)|word(n-4)<<32, 0
		others := (digits + (0x80-10)*ones | digits) & (0x80 * ones)
		if at := bits.TrailingZeros64(others) &^ 7; others != 0 && others&(others-1) == 0 && byte(digits>>(at&63))^'0' == mark {
			before := uint64(1)<<(at&63) - 1
			digits, scale, others = digits&before<<8|digits&(^before<<8), 7-at/8, 0
		}
		if others == 0 {
			// Neighbours join into pairs, fours and the eight.
			digits = (10*digits + digits>>8) & 0x00ff00ff00ff00ff
			digits = (100*digits + digits>>16) & 0x0000ffff0000ffff
			return withSign(float64(uint32(10000*digits+digits>>32))/powersOfTen[scale&7], sign), true
		}
	}
	v, ok := parseUnsigned(cell, mark)
	return withSign(v, sign), ok
}

func withSign(v float64, sign uint64) float64 {
	return math.Float64frombits(math.Float64bits(v) | sign<<63)
}

func parseUnsigned(cell string, mark byte) (v float64, ok bool) {
	// The number is whole × 10^-scale.
	whole, i, scale := uint64(0), 0, 0
	for ; i < len(cell) && isDigit(cell[i]); i++ {
		whole = 10*whole + uint64(cell[i]-'0')
	}
	digits, zeros := i, 0
	if i < len(cell) && cell[i] == mark {
		i++
		point := i
		if whole == 0 && digits == 1 { // Leading zeros take no room in whole.
			for i < len(cell) && cell[i] == '0' {
				i++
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
	return v, true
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
