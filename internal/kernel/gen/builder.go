package main

import (
	"slices"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// A builder records straight-line vector code for several vectors at once.
// Each operation is recorded for all of them in turn, so that their chains of
// dependent instructions interleave and the processor can overlap them.
type builder struct {
	*frame
	ways  int
	steps []step
}

// A vec holds one value for each way, or one that they share.
type vec []*value

// A value is the result of a step, or lives in home: memory, or a register kept for it.
type value struct{ home operand.Op }

// A step is one instruction. Its arguments are in the order of the formula (a - b is a, b).
type step struct {
	shape  shape
	emit   mnemonic
	fused  fused
	imm    []operand.Op
	args   []*value
	result *value
}

// A shape says which argument of an instruction may be in memory.
type shape int

const (
	lastInMemory shape = iota
	eitherInMemory
	noneInMemory
	secondInMemory
	fusedShape // any one, and another is overwritten
)

func (v vec) way(i int) *value { return v[i%len(v)] }

func (b *builder) record(s step, args ...vec) vec {
	var out vec
	for i := range len(slices.MaxFunc(args, func(x, y vec) int { return len(x) - len(y) })) {
		s.args, s.result = nil, new(value)
		for _, a := range args {
			s.args = append(s.args, a.way(i))
		}
		b.steps = append(b.steps, s)
		out = append(out, s.result)
	}
	return out
}

func (b *builder) op(m mnemonic, args ...vec) vec { return b.record(step{emit: m}, args...) }

func (b *builder) commuting(m mnemonic, x, y vec) vec {
	return b.record(step{emit: m, shape: eitherInMemory}, x, y)
}

func (b *builder) withImm(m mnemonic, n int, args ...vec) vec {
	s := step{emit: m, imm: []operand.Op{operand.U8(n)}}
	if len(args) == 1 {
		s.shape = noneInMemory
	}
	return b.record(s, args...)
}

// together records two independent pieces of code with their steps alternating.
func (b *builder) together(first, second func()) {
	start := len(b.steps)
	first()
	middle := len(b.steps)
	second()
	x, y := slices.Clone(b.steps[start:middle]), slices.Clone(b.steps[middle:])
	b.steps = b.steps[:start]
	for len(x)+len(y) > 0 {
		n := min(b.ways, len(x))
		b.steps = append(b.steps, x[:n]...)
		x, y = y, x[n:]
	}
}

// shared is a value in a register or in memory that all ways read.
func shared(home operand.Op) vec { return vec{{home}} }

// consecutive gives each way its own vector, step bytes after the one before.
func (b *builder) consecutive(first operand.Mem, step int) vec {
	v := make(vec, b.ways)
	for i := range v {
		v[i] = &value{first.Offset(i * step)}
	}
	return v
}

func (b *builder) integer(bits uint64) vec { return shared(b.splat(bits)) }
func (b *builder) number(v float64) vec    { return b.integer(b.bits(v)) }
func (b *builder) signBit() vec            { return b.integer(1 << (8*b.size - 1)) }

func (b *builder) plus(x, y vec) vec              { return b.commuting(b.add, x, y) }
func (b *builder) minus(x, y vec) vec             { return b.op(b.sub, x, y) }
func (b *builder) times(x, y vec) vec             { return b.commuting(b.mul, x, y) }
func (b *builder) over(x, y vec) vec              { return b.op(b.div, x, y) }
func (b *builder) and(x, y vec) vec               { return b.commuting(asm.VANDPS, x, y) }
func (b *builder) or(x, y vec) vec                { return b.commuting(asm.VORPS, x, y) }
func (b *builder) xor(x, y vec) vec               { return b.commuting(asm.VXORPS, x, y) }
func (b *builder) abs(x vec) vec                  { return b.and(x, b.integer(1<<(8*b.size-1)-1)) }
func (b *builder) minusAbs(x vec) vec             { return b.or(x, b.signBit()) }
func (b *builder) is(predicate int, x, y vec) vec { return b.withImm(b.compare, predicate, x, y) }

// fma is x*y + z, and fms is z - x*y, each rounded once.
func (b *builder) fma(x, y, z vec) vec {
	return b.record(step{shape: fusedShape, fused: b.mulAdd}, x, y, z)
}
func (b *builder) fms(x, y, z vec) vec {
	return b.record(step{shape: fusedShape, fused: b.mulSub}, x, y, z)
}

// choose is x where the sign bit of mask is set, else y.
func (b *builder) choose(mask, x, y vec) vec {
	return b.record(step{shape: secondInMemory, emit: b.blend}, y, x, mask)
}

// atLeast and atMost keep a NaN in x, since the instructions then return their second argument.
func (b *builder) atLeast(x vec, bound float64) vec { return b.op(b.max, b.number(bound), x) }
func (b *builder) atMost(x vec, bound float64) vec  { return b.op(b.min, b.number(bound), x) }

// polynomial evaluates c[0] + c[1]*x + ... by Horner's rule.
func (b *builder) polynomial(x vec, c []float64) vec {
	y := b.number(c[len(c)-1])
	for _, k := range slices.Backward(c[:len(c)-1]) {
		y = b.fma(y, x, b.number(k))
	}
	return y
}

// widest builds a formula for the first number of ways that seldom runs out of registers.
func (f *frame) widest(registers int, ways []int, formula func(*builder) []vec) *listing {
	const stepsPerSpill = 12
	for i, n := range ways {
		b := &builder{frame: f, ways: n}
		l, ok := allocate(b, formula(b), registers)
		if ok && (l.spills*stepsPerSpill <= len(b.steps) || i == len(ways)-1) {
			return l
		}
	}
	panic("a formula has more outputs than there are vector registers")
}
