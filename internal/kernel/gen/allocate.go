package main

import (
	"math"
	"slices"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A listing is code with its registers assigned.
type listing struct {
	code    []func()
	results [][]reg.VecPhysical // by result and way; all of them may be overwritten
	spills  int
}

func (l *listing) emit() {
	for _, f := range l.code {
		f()
	}
}

// An allocator assigns vector registers to straight-line code. Unlike avo's, it
// spills, and it picks the instruction forms that need no copy.
type allocator struct {
	listing
	*frame
	held    []*value // by register
	spilled []*value // by slot
	uses    map[*value][]int
	now     int
	busy    []*value // what must stay in registers for the present step
}

// allocate reports false if the results alone need more registers than there are.
func allocate(b *builder, results []vec, registers int) (*listing, bool) {
	a := &allocator{frame: b.frame, held: make([]*value, registers), uses: map[*value][]int{}}
	kept := slices.Concat(results...)
	for i, s := range append(b.steps, step{args: kept}) {
		for _, v := range s.args {
			a.uses[v] = append(a.uses[v], i)
		}
	}
	if len(kept) > registers {
		return nil, false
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
	return &a.listing, true
}

const never = math.MaxInt

// nextUse is the first step from the given one on that reads v.
func (a *allocator) nextUse(v *value, from int) int {
	if i, _ := slices.BinarySearch(a.uses[v], from); i < len(a.uses[v]) {
		return a.uses[v][i]
	}
	return never
}

// dies reports whether no step after the present one reads v.
func (a *allocator) dies(v *value) bool { return a.nextUse(v, a.now+1) == never }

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
		if a.dies(v) {
			a.held[r] = nil
		}
	}
	a.put(s.emit, append(operands, ymm(a.claim(s.result)))...)
}

// fusedStep computes x*y ± z into the register of an argument that is not needed again, if there is one.
func (a *allocator) fusedStep(s step) {
	target := slices.IndexFunc(s.args, func(v *value) bool { return a.dies(v) && slices.Contains(a.held, v) })
	var r int
	if target >= 0 {
		r = slices.Index(a.held, s.args[target])
	} else {
		target = max(0, slices.IndexFunc(s.args, a.inMemory))
		from := a.locate(s.args[target])
		r = a.claim(s.result)
		a.busy = append(slices.Clone(s.args), s.result)
		a.put(asm.VMOVUPS, from, ymm(r))
	}
	rest := slices.Delete(slices.Clone(s.args), target, target+1)
	if a.inMemory(rest[0]) && a.inMemory(rest[1]) {
		a.own(rest[0])
	}
	first, second := a.locate(rest[0]), a.locate(rest[1])
	switch {
	case target == 2 && operand.IsMem(first):
		a.put(s.fused.form231, first, second, ymm(r))
	case target == 2:
		a.put(s.fused.form231, second, first, ymm(r))
	case operand.IsMem(first):
		a.put(s.fused.form132, first, second, ymm(r))
	default:
		a.put(s.fused.form213, second, first, ymm(r))
	}
	a.held[r] = s.result
}

func (a *allocator) put(m mnemonic, operands ...operand.Op) {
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
		a.put(asm.VMOVUPS, v.home, ymm(r))
	}
	return r
}

// claim finds a register for v: a free one, or else that of the value needed last.
func (a *allocator) claim(v *value) int {
	best, latest := -1, -1
	for r, h := range a.held {
		if next := a.nextUse(h, a.now); next > latest && !slices.Contains(a.busy, h) {
			best, latest = r, next
		}
	}
	if old := a.held[best]; latest != never && old.home == nil {
		a.spill(old, best)
	}
	a.held[best] = v
	return best
}

func (a *allocator) spill(v *value, r int) {
	slot := slices.IndexFunc(a.spilled, func(old *value) bool { return a.nextUse(old, a.now) == never })
	if slot < 0 {
		slot, a.spilled = len(a.spilled), append(a.spilled, nil)
	}
	a.spilled[slot], v.home = v, a.slot(slot)
	a.spills++
	a.put(asm.VMOVUPS, ymm(r), v.home)
}
