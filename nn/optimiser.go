package nn

import (
	"cmp"
	"math"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
)

// Optimiser turns gradients into updates. It is [Adam] or [SGD].
type Optimiser interface {
	valid() bool
	// update moves w against its gradient g. m and v are running moments, zero at first.
	update(u update, w, g, m, v plan.Floats)
}

// update holds the numbers of one step.
type update struct {
	step      int     // counted from 1
	gradScale float64 // averages and clips the gradient
	rate      float64
	shrink    float64 // the factor of weight decay
}

// Adam is the optimiser of Kingma and Ba. Zero fields mean 0.9, 0.999 and 1e-8.
type Adam struct {
	Beta1, Beta2, Epsilon float64
}

func isShare(x float64) bool { return x >= 0 && x < 1 }

func (a Adam) valid() bool { return isShare(a.Beta1) && isShare(a.Beta2) && isShare(a.Epsilon) }

func (a Adam) update(u update, w, g, m, v plan.Floats) {
	s := kernel.AdamStep{
		GradScale: u.gradScale, Decay: u.shrink,
		Beta1: cmp.Or(a.Beta1, 0.9), Beta2: cmp.Or(a.Beta2, 0.999), Epsilon: cmp.Or(a.Epsilon, 1e-8),
	}
	s.Rate = u.rate / (1 - math.Pow(s.Beta1, float64(u.step)))
	s.Correction2 = 1 / (1 - math.Pow(s.Beta2, float64(u.step)))
	if w.Single() {
		kernel.Adam(s, plan.As[float32](w), plan.As[float32](m), plan.As[float32](v), plan.As[float32](g))
	} else {
		kernel.Adam(s, plan.As[float64](w), plan.As[float64](m), plan.As[float64](v), plan.As[float64](g))
	}
}

// SGD is stochastic gradient descent, with heavy-ball momentum unless that is zero.
type SGD struct {
	Momentum float64
}

func (s SGD) valid() bool { return isShare(s.Momentum) }

func (s SGD) update(u update, w, g, m, _ plan.Floats) {
	blend(m, s.Momentum, u.gradScale, g)
	blend(w, u.shrink, -u.rate, m)
}

// blend sets dst to keep·dst + alpha·x.
func blend(dst plan.Floats, keep, alpha float64, x plan.Floats) {
	if dst.Single() {
		blendAs(plan.As[float32](dst), keep, alpha, plan.As[float32](x))
	} else {
		blendAs(plan.As[float64](dst), keep, alpha, plan.As[float64](x))
	}
}

func blendAs[T kernel.Float](dst []T, keep, alpha float64, x []T) {
	if keep != 1 {
		kernel.Apply(kernel.Affine, []float64{keep, 0}, dst, dst)
	}
	kernel.AddScaled(dst, T(alpha), x)
}

func squaredNorm(x plan.Floats) float64 {
	if x.Single() {
		return float64(kernel.Dot(plan.As[float32](x), plan.As[float32](x)))
	}
	return kernel.Dot(plan.As[float64](x), plan.As[float64](x))
}

// add sets dst to a + b, and returns it.
func add(dst, a, b plan.Floats) plan.Floats {
	if dst.Single() {
		kernel.Apply(kernel.Add, nil, plan.As[float32](a), plan.As[float32](b), plan.As[float32](dst))
	} else {
		kernel.Apply(kernel.Add, nil, plan.As[float64](a), plan.As[float64](b), plan.As[float64](dst))
	}
	return dst
}
