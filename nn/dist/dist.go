package dist

import (
	"fmt"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Distribution is a batch of distributions over vectors of N entries.
type Distribution interface {
	// LogProb returns the log density (…) of x (…×N). Unless mask (…×N) is nil,
	// the entries where it is zero are marginalised out, and may hold anything.
	LogProb(x, mask *op.Node) *op.Node
	// Sample draws a vector from each distribution. That of a continuous one is
	// reparametrised: it has gradients with respect to the parameters.
	Sample(g *nn.Graph) *op.Node
	// Mean returns the means (…×N).
	Mean() *op.Node
}

// Gaussian is a normal distribution.
type Gaussian interface {
	Distribution
	// Factor returns the lower Cholesky factors (…×N×N) of the covariances.
	Factor() *op.Node
}

// Shifter is a distribution that can be moved.
type Shifter interface {
	// Shift returns the distribution of x + by.
	Shift(by *op.Node) Distribution
}

// Shift returns the distribution of x + by for x from d. It panics unless d is a [Shifter].
func Shift(d Distribution, by *op.Node) Distribution {
	s, ok := d.(Shifter)
	if !ok {
		panic(fmt.Errorf("%w: a %T cannot be shifted", ssm.ErrCapability, d))
	}
	return s.Shift(by)
}

// Moments returns the mean and the covariance's factor of d. It panics unless d is a [Gaussian].
func Moments(d Distribution) (mean, factor *op.Node) {
	g, ok := d.(Gaussian)
	if !ok {
		panic(fmt.Errorf("%w: a %T is not Gaussian", ssm.ErrCapability, d))
	}
	return g.Mean(), g.Factor()
}

// Reparametrised reports whether d's draws have gradients. Those of this package's
// discrete distributions and mixtures do not; any other distribution answers for itself.
func Reparametrised(d Distribution) bool {
	switch d := d.(type) {
	case Bernoulli, Poisson, Categorical, Mixture:
		return false
	case Product:
		return !slices.ContainsFunc(d, func(part Distribution) bool { return !Reparametrised(part) })
	}
	return true
}

// KL returns KL(q ‖ p) (…) in closed form, or nil if there is none for the pair.
// There is one for two Gaussians, Bernoullis, Poissons, categoricals or Betas, and for products of such pairs.
func KL(q, p Distribution) *op.Node {
	if q, ok := q.(interface{ kl(Distribution) *op.Node }); ok {
		return q.kl(p)
	}
	return nil
}

// sumMasked adds up independent entries' log densities. It hides what masked
// entries hold from logProb, since a NaN would reach the gradient.
func sumMasked(x, mask *op.Node, logProb func(x *op.Node) *op.Node) *op.Node {
	return op.Sum(op.Mask(mask, logProb(op.Mask(mask, x))), -1)
}
