package inference

import (
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// Chain is a batch of Gaussian Markov chains,
//
//	z[t] = Map[t] z[t-1] + Offset[t] + Factor[t] ε[t],  ε[t] ~ N(0, I),  z[-1] = 0.
//
// These are just the Gaussians over trajectories whose precision is block
// tridiagonal. Solved for ε, the recursion is that precision's block bidiagonal
// factor, so draws and densities take time and memory linear in T.
//
// Any of the fields may have 1 in place of B.
type Chain struct {
	Map    *op.Node // T×B×N×N
	Offset *op.Node // T×B×N
	Factor *op.Node // T×B×N×N, lower triangular with a positive diagonal
}

// Evidence is a Gaussian factor exp(Shiftᵀ z - zᵀ Precision z / 2) on the state of each step.
// It need not be normalisable, and zeros say nothing.
type Evidence struct {
	Precision *op.Node // T×B×N×N, symmetric and positive semidefinite
	Shift     *op.Node // T×B×N
}

// Where returns the evidence at the steps where keep (T×B) is not zero, and none elsewhere. Nil keeps all.
func (e Evidence) Where(keep *op.Node) Evidence {
	if keep == nil {
		return e
	}
	keep = op.Unsqueeze(keep, -1)
	return Evidence{op.Mask(op.Unsqueeze(keep, -1), e.Precision), op.Mask(keep, e.Shift)}
}

// Given returns the chain that is proportional to c times the evidence.
//
// It is a block Cholesky factorisation from the last step back, arranged so
// that no precision is subtracted from another, which float32 would not survive.
// Steps with no evidence at or after them are left as they were, and leave the earlier ones alone.
func (c Chain) Given(g *nn.Graph, e Evidence) Chain {
	rows, n := op.Dim(e.Shift, 1), op.Dim(e.Shift, 2)
	white := op.SolveLower(c.Factor, identity(g, n))
	precision := op.BatchMatMul(op.Transpose(white), white)
	_, y := op.Scan(op.Loop{
		Reverse: true,
		Carry:   op.Nodes{g.Full(0, rows, n, n), g.Full(0, rows, n)},
		Inputs: op.Nodes{
			e.Precision, e.Shift, c.Map, c.Offset,
			precision, op.BatchMatMul(precision, c.Map), op.MatVec(precision, c.Offset),
		},
	}, func(later, in op.Nodes) (earlier, outputs op.Nodes) {
		// (j, h) is the evidence of this step and all later ones, on this step's state.
		j, h := op.Add(in[0], later[0]), op.Add(in[1], later[1])
		a, b, own, ownA, ownB := in[2], in[3], in[4], in[5], in[6]
		factor := op.CholeskyOfInverse(op.Add(own, j))
		cov := op.BatchMatMul(factor, op.Transpose(factor))
		f := op.BatchMatMul(cov, ownA)
		ft := op.Transpose(f)
		passed := op.BatchMatMul(ft, op.BatchMatMul(j, a))
		earlier = op.Nodes{op.Scale(op.Add(passed, op.Transpose(passed)), 0.5), op.MatVec(ft, op.Sub(h, op.MatVec(j, b)))}
		return earlier, op.Nodes{f, op.MatVec(cov, op.Add(ownB, h)), factor}
	})
	return Chain{y[0], y[1], y[2]}
}

func identity(g *nn.Graph, n int) *op.Node { return op.Diag(g.Full(1, n)) }

// Encoding returns the chain as the encoding of a [Proposer], for a batch of the given number of rows.
func (c Chain) Encoding(rows int) op.Nodes {
	return mapNodes(op.Nodes{c.Map, c.Offset, c.Factor}, func(x *op.Node) *op.Node {
		x = op.Reshape(x, op.Dim(x, 0), op.Dim(x, 1), -1)
		return op.Broadcast(x, op.Dim(x, 0), rows, op.Dim(x, 2))
	})
}

// ChainStep returns the distribution of a state of a chain, from one step's part
// of its [Chain.Encoding] and the state before (B×N), which is nil at the first step.
func ChainStep(encoding op.Nodes, previous *op.Node) dist.FullNormal {
	mean, n := encoding[1], op.Dim(encoding[1], -1)
	if previous != nil {
		mean = op.Add(mean, op.MatVec(op.Unflatten(encoding[0], n), previous))
	}
	return dist.FullNormal{Loc: mean, Lower: op.Unflatten(encoding[2], n)}
}

// before returns x (T×…) a step later, with zeros first. Nil stays nil.
func before(g *nn.Graph, x *op.Node) *op.Node {
	if x == nil {
		return nil
	}
	return withFirst(g.Full(0, x.Shape()[1:]...), allButLast(x))
}

// allButLast returns x (T×…) without its last step, or nil if nothing is left.
func allButLast(x *op.Node) *op.Node { return op.Split(x, 0, op.Dim(x, 0)-1, 1)[0] }

func withFirst(first, rest *op.Node) *op.Node { return op.Concat(0, op.Unsqueeze(first, 0), rest) }

// replaceFirst returns x, broadcast to the given number of steps of first's shape, with first as its first step.
func replaceFirst(x, first *op.Node, steps int) *op.Node {
	x = op.Broadcast(x, append([]int{steps}, first.Shape()...)...)
	return withFirst(first, op.Split(x, 0, 1, steps-1)[1])
}

// seen returns 1 (T×B) at the steps that have some observed entry and 0 at the others, or nil if all have.
func (b *Batch) seen() *op.Node {
	switch {
	case b.Mask != nil:
		return op.Max(b.Mask, -1) // the mask is zero in the padding too
	case b.Lengths != nil:
		return op.StepMask(b.Lengths, b.Steps)
	}
	return nil
}

// start returns the step that an initial distribution gets. It has one row, unless the sequences differ in it.
func (b *Batch) start(d ssm.Dims) neural.Step {
	if !d.Feedthrough || b.U == nil {
		return neural.Step{Rows: 1}
	}
	return neural.Step{Rows: b.Rows, Control: op.Squeeze(op.Slice(b.U, 0, 0, 1), 0)}
}
