// Package vm runs gorgonia graphs fast. Packages nn and inference use it for
// you; call it yourself for a graph that has no parameters to train.
//
// Build the graph with package op, and give [New] the nodes that you want. Then,
// as often as you like, set the inputs with gorgonia.Let, call [VM.RunAll], and
// read each node's Value. Gradients are nodes too: see op.Grad.
//
// A [VM] translates the graph once into a list of vector kernel calls over
// memory that it lays out ahead. A run allocates nothing, unless the graph has
// an op that package op has no kernel for. Large products, long element-wise
// ops and loops over a batch are shared among the cores; the result depends on
// the number of workers, by rounding, but never on their timing.
//
// Numbers too small to be normal (below 1.2e-38 in float32) may count as zero
// during a run, which keeps vanishing gradients from slowing it down.
package vm
