// Package inference learns neural state-space models by amortised variational inference.
//
// A [Model] has three parts: a generative model from package neural, a
// [Posterior] that draws trajectories of states given the observations, and a
// [Bound] on the log likelihood. [Fit] maximises the bound. Package models has
// ready-made assemblies; any part may be your own type.
//
// The bounds are [ELBO], [IWAE], [FIVO] and [Twisted]. A [Guide] lends a learned
// proposal and backward filter to a particle filter.
//
// After training, [Model.SSM] gives the generative model to the filters of
// packages particle and kalman, for forecasts and scores, and a [Smoother] draws
// from the posterior. Save and load a model with nn.Save and [Load].
//
// Sequences come in your units, may differ in length, and may have missing
// entries. Long ones are cut into windows.
package inference
