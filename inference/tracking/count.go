package tracking

import (
	"github.com/latent/latent/nn/op"
)

// counts returns the logits (B×counts) of the count's posterior, from the log weights of the first frames.
//
// They are those weights, but for one thing. The likelihood takes the misfit of each frame
// as new, so a flaw in a description counts T times, and a second object that patches it seems well worth its cost.
// Here the misfit that moves along with an object is forgiven.
func (e explanation) counts(g Graph, logWeights *op.Node, length int) *op.Node {
	if length == 1 {
		return logWeights
	}
	first := func(x *op.Node) *op.Node { return op.Slice(x, 0, 0, length) }
	forgiven := op.Nodes{g.Full(0, op.Dim(logWeights, 0))}
	for _, h := range e.hypotheses {
		forgiven = append(forgiven, e.air.carried(g, first(op.Sub(e.frames, capped(h.ink))), first(h.positions)))
	}
	return op.StopGradient(op.Add(logWeights, stack(1, forgiven)))
}

// carried returns the nats (B) that are lost to the part of a misfit (T×B×H×W) which
// moves along with the objects at positions (T×B×objects×2), in all frames but one.
func (a *AIR) carried(g Graph, misfit, positions *op.Node) *op.Node {
	frames, height, width, side := op.Dim(misfit, 0), op.Dim(misfit, -2), op.Dim(misfit, -1), a.viewSide()
	size, rest := g.Full(float64(side), 2), misfit
	for i := range op.Dim(positions, -2) {
		position := op.Squeeze(op.Slice(positions, -2, i, i+1), -2)
		mean := op.Mean(Crop(rest, position, size, side, side), 0)
		// What is faint may be the mean of the frames' noise, for which an empty object would be rewarded.
		flaw := op.Mask(op.Greater(op.Abs(mean), g.Full(a.Noise/3)), mean)
		rest = op.Sub(rest, Paste(flaw, position, size, height, width))
	}
	return op.Scale(op.Sum(op.Sub(a.logLik(rest, nil), a.logLik(misfit, nil)), 0), 1-1/float64(frames))
}
