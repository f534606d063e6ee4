package op

import "github.com/latent/latent/internal/kernel"

// slope applies a kernel that computes g times an activation's derivative,
// given as a function of v. curvature is that function's own derivative.
func slope(f kernel.Func, g, v *Node, curvature func() *Node) *Node {
	return elementwise(f, nil, func(i int, _, gg *Node) *Node {
		if i == 0 {
			return slope(f, gg, v, curvature)
		}
		return Mul(Mul(gg, g), curvature())
	}, g, v)
}

// Tanh returns the hyperbolic tangent of x.
func Tanh(x *Node) *Node {
	return unary(kernel.Tanh, x, func(y, g *Node) *Node {
		return slope(kernel.TanhGrad, g, y, func() *Node { return Scale(y, -2) })
	})
}

// Sigmoid returns 1 / (1 + e⁻ˣ).
func Sigmoid(x *Node) *Node {
	return unary(kernel.Sigmoid, x, func(y, g *Node) *Node {
		return slope(kernel.SigmoidGrad, g, y, func() *Node { return Affine(y, -2, 1) })
	})
}

// Softsign returns x / (1 + |x|).
func Softsign(x *Node) *Node {
	return unary(kernel.Softsign, x, func(y, g *Node) *Node {
		return slope(kernel.SoftsignGrad, g, y, func() *Node { return Scale(Sub(y, sign(y)), 2) })
	})
}

// ReLU returns max(x, 0).
func ReLU(x *Node) *Node {
	return unary(kernel.ReLU, x, func(y, g *Node) *Node {
		return slope(kernel.ReLUGrad, g, StopGradient(y), nil)
	})
}

// Softplus returns ln(1 + eˣ).
func Softplus(x *Node) *Node { return Positive(x, 0) }

// Positive returns ln(1 + eˣ) + floor: a scale that cannot fall below floor.
func Positive(x *Node, floor float64) *Node {
	return elementwise(kernel.Softplus, []float64{floor}, func(_ int, _, g *Node) *Node {
		return slope(kernel.SoftplusGrad, g, x, func() *Node { return Mul(Sigmoid(x), Sigmoid(Neg(x))) })
	}, x)
}

// ELU returns x where it is positive and eˣ - 1 elsewhere.
func ELU(x *Node) *Node {
	zero := zerosLike(x)
	positive := Greater(x, zero)
	return Select(positive, x, Expm1(Select(positive, zero, x)))
}
