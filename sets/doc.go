// Package sets holds neural networks whose input is a set: Deep Sets (Zaheer et
// al. 2017) with the aggregations of chapter 8 of Soelch's Uncovering Dynamics.
//
// # Using a Deep Set
//
// A [Population] is some particles, with or without weights; a particle filter's
// belief is one. [NewModel] makes a Deep Set for a task of package supervised,
// which trains it and predicts. Populations may differ in size, in training and after.
//
// # Parts
//
// Everything is built from two interfaces over a [Batch] of populations. An
// [Aggregation] is invariant: it gives one vector for a population. A [Combiner]
// is equivariant: it gives one for each particle. Each is made from the other:
//
//	Equivariant, Contextual     combiners that hold any aggregation
//	Recurrent                   an aggregation that holds a combiner and any aggregation
//	DeepSet                     likewise: embed, combine, aggregate, process
//
// The recursion ends at [Sum], [Mean], [Max], [Min], [LogSumExp], [LogMeanExp] and [Isomorphic].
//
// # Weights
//
// A weight says how many times a particle counts: under every part, one particle
// of weight 2 equals two of weight 1, and one of weight 0 is not there, which
// is how batches are padded. So Sum and LogSumExp depend on the total weight, and
// a model that has them must be used on weights scaled like those it was trained on.
//
// An empty population gives the aggregation's identity, or [ErrEmpty] if there is none.
package sets
