// Package op builds differentiable computations in gorgonia graphs.
//
// Its functions take and return *gorgonia.Node and add ordinary gorgonia ops,
// so they mix freely with gorgonia's own ops and with yours. Package
// [github.com/latent/latent/nn/vm] runs such a graph fast; gorgonia's
// TapeMachine gives the same values.
//
// # Shapes
//
// Values are float32 or float64 tensors in row-major order. Element-wise ops
// broadcast as NumPy does, and a negative axis counts from the end. Sequences
// have time first: T×B×N. Wrong shapes panic with an error that wraps
// [github.com/latent/latent/ssm.ErrShape], so that a model reads like
// its formula; the entry points of packages nn and inference return that error.
//
// # Gradients
//
// [Grad] differentiates any node with respect to any others, as often as you
// like and through a [Scan]. gorgonia.Grad works on these ops too, but only once
// for each graph, and gets some of gorgonia's own ops wrong.
//
// # Gorgonia's own ops
//
// The common ones run on this package's kernels and are differentiated by its
// rules. Any other op runs by its Do method and is differentiated by its
// SymDiff method. Gorgonia can silently merge two of its own nodes that differ;
// the nodes of this package cannot be merged, and [Grad] and the VM refuse a
// graph in which that may have happened. docs/graphs.md lists the cases.
package op
