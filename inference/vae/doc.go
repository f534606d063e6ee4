// Package vae learns latent-variable models p(z) p(x | z) of independent
// examples: the variational auto-encoder and its relatives (thesis chapter 2).
//
// A [Model] is a prior, a decoder p(x | z), an encoder q(z | x) and a bound on
// ln p(x). Each is a public part, and may be replaced: the posterior or the
// prior by a flow, the networks by convolutional ones, the [ELBO] by [IWAE] or [Renyi].
//
//	m := vae.New(vae.Config{Latent: 2, Head: dist.BernoulliHead{N: 784}})
//	report, err := vae.Fit(ctx, m, vae.Rows{X: train}, vae.Settings{})
//	coder, err := vae.NewCoder(m, nn.Runtime{})
//	q, err := coder.Encode(ctx, test)
//	logLiks, err := q.LogLik(ctx, 1000, src)
//
// Data is in your own units, likelihoods included, and NaN is a missing entry.
// nn.Save writes a model and [Load] reads it.
//
// An encoder only approximates each example's posterior. [Posteriors.Refine]
// optimises them one by one, and [Posteriors.Gaps] says how much of the bound's
// slack is due to the encoder, and how much to the family of distributions.
package vae
