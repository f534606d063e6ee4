package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// The noise routines fill operand 0 with cols groups of four Philox blocks.
// They follow kernel.philox and kernel.fromBits, and read a kernel.philoxState.
var noises = []routine{
	{"uniform", func(f *frame) { emitNoise(f, (*builder).uniform) }},
	{"normal", func(f *frame) { emitNoise(f, (*builder).normal) }},
}

var philoxFields = map[string]int{"counter": 0, "stream": 8, "keys": 16}

const (
	groupBlocks = 4
	groupBytes  = 2 * vectorBytes
)

// words are the four words of four blocks, in the low halves of 64-bit lanes.
type words [4]vec

func emitNoise(f *frame, transform func(*builder, words) (even, odd vec)) {
	state, dst, left := copyOf(f.field("params")), f.address(0), copyOf(f.field("cols"))
	counter := ymm(vectorRegisters - 1)
	asm.VPBROADCASTQ(at(state, philoxFields["counter"]), counter)
	// The lanes hold blocks 0, 2, 1, 3, which unpacking puts in order.
	offsets := table("blockOffsets", 0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11)
	for _, ways := range []int{3, 1} {
		l := f.widest(vectorRegisters-1, []int{ways}, func(b *builder) []vec {
			counters := b.op(asm.VPADDQ, shared(counter), b.consecutive(offsets, vectorBytes))
			even, odd := transform(b, b.philox(counters, state))
			return []vec{b.op(b.unpackLow, even, odd), b.op(b.unpackHigh, even, odd)}
		})
		f.take(left, ways, func() {
			l.emit()
			for half, results := range l.results {
				for w, r := range results {
					asm.VMOVUPS(r, at(dst, w*groupBytes+half*vectorBytes))
				}
			}
			asm.ADDQ(imm(ways*groupBytes), dst)
			asm.VPADDQ(double.splat(uint64(ways*groupBlocks)), counter, counter)
		})
	}
}

func (b *builder) philox(counters vec, state reg.Register) words {
	word := func(field string, i int) vec {
		return b.op(asm.VBROADCASTSS, shared(at(state, philoxFields[field]+4*i)))
	}
	xor := func(x, y vec) vec { return b.op(three(asm.VPXOR), x, y) }
	x := words{counters, b.highWord(counters), word("stream", 0), word("stream", 1)}
	for round := range 10 {
		x1 := xor(x[1], word("keys", 2*round))
		x3 := xor(x[3], word("keys", 2*round+1))
		p := b.op(asm.VPMULUDQ, x[0], shared(double.splat(0xd2511f53)))
		q := b.op(asm.VPMULUDQ, x[2], shared(double.splat(0xcd9e8d57)))
		x = words{xor(b.highWord(q), x1), q, xor(b.highWord(p), x3), p}
	}
	return x
}

func (b *builder) highWord(x vec) vec { return b.withImm(asm.VPSRLQ, 32, x) }

// withHigh replaces the high halves of the 64-bit lanes of x by those of y.
func (b *builder) withHigh(x, y vec) vec { return b.withImm(four(asm.VPBLENDD), 0xaa, x, y) }

// pair joins two words in a 64-bit lane.
func (b *builder) pair(low, high vec) vec { return b.withHigh(low, b.withImm(asm.VPSLLQ, 32, high)) }

// cell maps the high bits of each lane into (0, 1).
func (b *builder) cell(bits vec) vec {
	fraction := b.withImm(b.shiftRight, 8*b.size-b.mantissa, bits)
	return b.minus(b.or(fraction, b.number(1)), b.number(1-math.Ldexp(0.5, -b.mantissa)))
}

// uniform and normal return the even and the odd numbers of each block.
func (b *builder) uniform(x words) (even, odd vec) {
	if b.precision == single {
		return b.cell(b.pair(x[0], x[2])), b.cell(b.pair(x[1], x[3]))
	}
	return b.cell(b.pair(x[0], x[1])), b.cell(b.pair(x[2], x[3]))
}

func (b *builder) normal(x words) (even, odd vec) {
	var u, bits vec
	if b.precision == single {
		first := b.withImm(b.shiftRight, 1, b.pair(x[0], x[2]))
		bits = b.pair(x[1], x[3])
		fine := b.minus(b.or(b.and(bits, b.integer(0xff<<1)), b.number(0x1p-17)), b.number(0x1p-17-0x1p-40))
		u = b.fma(b.op(asm.VCVTDQ2PS, first), b.number(0x1p-31), fine)
	} else {
		// Under the exponent of 2ⁿ, a word counts in units of 2ⁿ⁻⁵².
		coarse := b.minus(b.withHigh(x[0], b.number(0x1p20)), b.number(0x1p20))
		u = b.plus(coarse, b.minus(b.withHigh(x[1], b.number(0x1p-12)), b.number(0x1p-12-0x1p-65)))
		bits = b.pair(x[2], x[3])
	}
	var radius, sin, cos vec
	b.together(func() { radius = b.op(b.sqrt, b.minusTwoLog(u)) }, func() {
		angle := b.fma(b.cell(bits), b.number(math.Pi), b.number(-math.Pi/2))
		z := b.times(angle, angle)
		sin, cos = b.sinNearZero(angle, z), b.cosNearZero(z)
	})
	return b.times(b.negateIfOdd(cos, bits), radius), b.times(sin, radius)
}

// minusTwoLog is -2 ln(u) for a positive normal u. It is a little less accurate than log, and needs fewer registers.
func (b *builder) minusTwoLog(u vec) vec {
	n, f := b.splitLog(u)
	s := b.over(f, b.plus(f, b.number(2)))
	terms := append([]float64{2}, b.logTerms()...)
	for i := range terms {
		terms[i] *= -2
	}
	return b.fma(b.polynomial(b.times(s, s), terms), s, b.times(n, b.number(-2*math.Ln2)))
}
