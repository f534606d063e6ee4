package nn

import "github.com/latent/latent/nn/op"

// ZeroState returns the state of zeros that a cell starts from, for a batch of the given number of rows.
func ZeroState(g *Graph, cell Cell, rows int) (state op.Nodes) {
	for _, width := range cell.Widths() {
		state = append(state, g.Full(0, rows, width))
	}
	return state
}
