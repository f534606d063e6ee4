package main

import (
	"slices"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An allocator assigns vector registers to straight-line code. It never spills,
// but forgets values that it can read again from memory. Unlike avo's, it can
// fail and be asked for less, and it picks the instruction forms that need no copy.
type allocator struct {
	listing
	held    []*value // by register
	lastUse map[*value]int
	now     int
	busy    []*value // the arguments of the present step
	failed  bool
}

func allocate(b *builder, results []vec, registers int) (*listing, bool) {
	a := &allocator{held: make([]*value, registers), lastUse: map[*value]int{}}
	for i, s := range b.steps {
		for _, v := range s.args {
			a.lastUse[v] = i
		}
	}
	kept := slices.Concat(results...)
	for _, v := range kept {
		a.lastUse[v] = len(b.steps)
	}
	for i, s := range b.steps {
		a.now, a.busy = i, s.args
		if s.shape == fusedShape {
			a.fusedStep(s)
		} else {
			a.plainStep(s)
		}
	}
	a.now, a.busy = len(b.steps), kept
	for _, v := range results {
		var r []reg.VecPhysical
		for i := range b.ways {
			r = append(r, ymm(a.own(v.way(i))))
		}
		a.results = append(a.results, r)
	}
	return &a.listing, !a.failed
}

func (a *allocator) plainStep(s step) {
	args := slices.Clone(s.args)
	free := len(args) - 1 // the argument that may stay in memory
	switch s.shape {
	case eitherInMemory:
		if a.inMemory(args[0]) {
			slices.Reverse(args)
		}
	case noneInMemory:
		free = -1
	case secondInMemory:
		free = 1
	case lastInMemory, fusedShape:
	}
	for i, v := range args {
		if i != free && a.inMemory(v) {
			a.own(v)
		}
	}
	operands := slices.Clone(s.imm)
	for _, v := range slices.Backward(args) {
		operands = append(operands, a.locate(v))
	}
	a.busy = nil // the result may replace an argument
	for r, v := range a.held {
		if v != nil && a.lastUse[v] == a.now {
			a.held[r] = nil
		}
	}
	a.add(s.emit, append(operands, ymm(a.claim(s.result)))...)
}

// fusedStep computes x*y ± z into the register of an argument that is not needed again, if there is one.
func (a *allocator) fusedStep(s step) {
	target := slices.IndexFunc(s.args, func(v *value) bool { return a.lastUse[v] == a.now && slices.Contains(a.held, v) })
	var r int
	if target >= 0 {
		r = slices.Index(a.held, s.args[target])
	} else {
		target = max(0, slices.IndexFunc(s.args, a.inMemory))
		from := a.locate(s.args[target])
		r = a.claim(s.result)
		a.busy = append(slices.Clone(s.args), s.result)
		a.add(asm.VMOVUPS, from, ymm(r))
	}
	rest := slices.Delete(slices.Clone(s.args), target, target+1)
	if a.inMemory(rest[0]) && a.inMemory(rest[1]) {
		a.own(rest[0])
	}
	first, second := a.locate(rest[0]), a.locate(rest[1])
	switch {
	case target == 2 && operand.IsMem(first):
		a.add(s.fused.form231, first, second, ymm(r))
	case target == 2:
		a.add(s.fused.form231, second, first, ymm(r))
	case operand.IsMem(first):
		a.add(s.fused.form132, first, second, ymm(r))
	default:
		a.add(s.fused.form213, second, first, ymm(r))
	}
	a.held[r] = s.result
}

func (a *allocator) add(m mnemonic, operands ...operand.Op) {
	a.code = append(a.code, func() { m(operands...) })
}

func (a *allocator) locate(v *value) operand.Op {
	if r := slices.Index(a.held, v); r >= 0 {
		return ymm(r)
	}
	return v.home
}

func (a *allocator) inMemory(v *value) bool { return operand.IsMem(a.locate(v)) }

// own brings v into one of the allocator's registers.
func (a *allocator) own(v *value) int {
	r := slices.Index(a.held, v)
	if r < 0 {
		r = a.claim(v)
		a.add(asm.VMOVUPS, v.home, ymm(r))
	}
	return r
}

// claim finds a register for v.
func (a *allocator) claim(v *value) int {
	r := slices.IndexFunc(a.held, func(h *value) bool { return h == nil || a.lastUse[h] < a.now })
	if r < 0 {
		r = slices.IndexFunc(a.held, func(h *value) bool { return h.home != nil && !slices.Contains(a.busy, h) })
	}
	if r < 0 {
		a.failed, r = true, 0
	}
	a.held[r] = v
	return r
}
