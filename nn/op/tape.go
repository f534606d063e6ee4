package op

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/ssm"
)

// tapeProgram runs one op for gorgonia's own machines.
type tapeProgram struct {
	*plan.Program
	inputs  [][]byte
	outputs int
}

// Do evaluates the op for gorgonia's TapeMachine, on the kernels that package vm uses.
func (o *operation) Do(inputs ...gorgonia.Value) (result gorgonia.Value, err error) {
	defer parallel.Recover(&err)
	result, memory := plan.NewTensor(o.node.Dtype(), o.node.Shape())
	if o.of != nil {
		copy(memory, o.of.tape.Output(o.index))
		return result, nil
	}
	if o.tape == nil || o.tape.outputs != len(o.outputs) { // a Scan gains outputs when it is differentiated
		o.tape = o.compile()
	}
	for i, dst := range o.tape.inputs {
		src := plan.Memory(inputs[i])
		if len(src) != len(dst) {
			return nil, fmt.Errorf("%w: op.%s: input %d has shape %v, want %v", ssm.ErrShape, o.name, i, inputs[i].Shape(), o.in[i].Shape())
		}
		copy(dst, src)
	}
	if err := o.tape.Run(); err != nil {
		return nil, err
	}
	if !o.tuple {
		copy(memory, o.tape.Output(0))
	}
	return result, nil
}

func (o *operation) compile() *tapeProgram {
	t := &tapeProgram{outputs: len(o.outputs)}
	var in values
	memory := map[*plan.Value][]byte{}
	for _, n := range o.in {
		v := newValue(n)
		memory[v] = plan.Alloc(v.Rows * v.Cols * v.Size)
		in, t.inputs = append(in, v), append(t.inputs, memory[v])
	}
	var b plan.Block
	t.Program = plan.Compile(&b, memory, o.lower(&b, in), 1)
	return t
}
