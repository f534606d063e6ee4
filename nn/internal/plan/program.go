package plan

import (
	"unsafe"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/internal/parallel"
)

// Program computes a block's outputs. It is not safe for concurrent use.
type Program struct {
	arena
	workers int
	busy    int // the most workers that have a share at once
	team    *parallel.Team
	mode    kernel.Mode // from before the run
	calls   []kernel.Call
	outputs [][]byte
}

// Compile plans the outputs of b, which it consumes. inputs gives the memory
// of the values that no instruction computes, which the program only reads.
func Compile(b *Block, inputs map[*Value][]byte, outputs []*Value, workers int) *Program {
	b.turnProducts()
	kept := make([]*Value, len(outputs))
	for i, v := range outputs {
		if kept[i] = v; !v.dense() || v.root().def == nil {
			kept[i] = b.copy(v)
		}
		kept[i].use()
	}
	b.prune()
	b.fuse()

	p := &Program{workers: workers}
	at := placement{}
	for v, memory := range inputs {
		at[v] = kernel.Operand{Ptr: unsafe.Pointer(unsafe.SliceData(memory))}
	}
	p.layout(at, b.instrs, 1, kept)
	for _, in := range b.instrs {
		p.calls = append(p.calls, p.planShared(in, at)...)
	}
	p.team = parallel.NewTeam(p.busy)
	for _, m := range at.matrices(kept) {
		p.outputs = append(p.outputs, m.Bytes(0))
	}
	return p
}

// Output returns the memory of output i, which each run overwrites.
func (p *Program) Output(i int) []byte { return p.outputs[i] }

// Run computes the outputs. A kernel reports failure by panicking.
func (p *Program) Run() (err error) {
	defer parallel.Recover(&err)
	p.flush()
	defer func() { p.mode.Restore() }()
	kernel.Run(p.calls, 0)
	return nil
}

// flush treats denormal numbers as zero, so that vanishing gradients cost no time.
func (p *Program) flush() { p.mode = kernel.FlushDenormals() }
