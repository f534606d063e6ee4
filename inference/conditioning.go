package inference

import (
	"fmt"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Conditioning says which observations a [Smoothing] posterior reads (thesis
// equation 6.30). Anything less than all of them lowers the best bound that
// training can reach, by the conditioning gap, and biases the learned model.
type Conditioning int

const (
	// FullConditioning lets every state read the whole sequence.
	FullConditioning Conditioning = 0
	// PartialConditioning lets each state read the sequence up to its own step.
	PartialConditioning Conditioning = 1
)

// SemiConditioning is [PartialConditioning], except that the first state reads
// the first k steps. Using it with k below 1 is an error.
func SemiConditioning(k int) Conditioning {
	if k < 1 {
		return -1
	}
	return Conditioning(k)
}

// String returns "full", "partial" or "semi".
func (c Conditioning) String() string {
	switch {
	case c == FullConditioning:
		return "full"
	case c == PartialConditioning:
		return "partial"
	case c > 0:
		return "semi"
	}
	return "invalid"
}

// Peek is the first state's look ahead under [SemiConditioning].
type Peek struct {
	// Cell runs backward over the inputs of [EncoderIn]. It is as wide as the encoder.
	Cell nn.Cell
	// Steps is how many steps it reads, or fewer of a sequence that is shorter.
	Steps int
}

// encode returns the encoding (1×B×width) of the first step.
func (p *Peek) encode(g *nn.Graph, b *Batch, inputs op.Nodes) *op.Node {
	if p.Steps < 1 {
		panic(fmt.Errorf("%w: the first state must read at least one step", ssm.ErrSettings))
	}
	steps, lengths := min(p.Steps, b.Steps), b.Lengths
	if lengths != nil {
		lengths = op.Minimum(lengths, g.Full(float64(steps)))
	}
	early := make(op.Nodes, len(inputs))
	for i, x := range inputs {
		if x != nil {
			early[i] = op.Slice(x, 0, 0, steps)
		}
	}
	return op.Slice(nn.Recurrent{Backward: p.Cell}.Apply(g, lengths, early...), 0, 0, 1)
}
