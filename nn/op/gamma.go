package op

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// GammaQuantile returns the point below which a gamma distribution of the given
// shape and of rate 1 has probability p. Uniform noise as p gives reparametrised
// draws: it has gradients with respect to the shape, but none with respect to p.
func GammaQuantile(shape, p *Node) *Node {
	both := broadcastShape("GammaQuantile", shape.Shape(), p.Shape())
	shape = Broadcast(shape, both...)
	r := scalarRule("GammaQuantile", gammaQuantile, shape, Broadcast(p, both...))
	r.fixed = []int{1}
	r.grad = func(x, g Nodes, _ []bool) Nodes {
		return Nodes{Mul(g[0], byDifferences("GammaQuantileGrad", gammaQuantileSlope, shape, x[0])), nil}
	}
	return apply(r, both)
}

func gammaQuantile(shape, p float64) float64 {
	if !(shape > 0 && p > 0 && p < 1) || math.IsInf(shape, 1) {
		return math.NaN()
	}
	return mathext.GammaIncRegInv(shape, p)
}

// gammaQuantileSlope returns how the quantile x moves with the shape: against the
// change in the probability below it, over the density (Figurnov et al. 2018).
func gammaQuantileSlope(shape, x float64) float64 {
	if !(x > 0) {
		return x // 0 if the quantile has underflowed, or NaN
	}
	tail, sign := mathext.GammaIncReg, -1.0
	if x > shape {
		tail, sign = mathext.GammaIncRegComp, 1 // the smaller tail has the digits
	}
	logGamma, _ := math.Lgamma(shape)
	return sign * difference(tail)(shape, x) / math.Exp((shape-1)*math.Log(x)-x-logGamma)
}

// difference returns the derivative of f by a > 0, to about eight digits. The
// step follows the spread of a gamma distribution of shape a.
func difference(f func(a, b float64) float64) func(a, b float64) float64 {
	return func(a, b float64) float64 {
		h := 1e-4 * min(a, math.Sqrt(a))
		return (f(a+h, b) - f(a-h, b)) / (2 * h)
	}
}

// byDifferences applies a smooth f of positive numbers, which has no derivatives in closed form.
func byDifferences(name string, f func(a, b float64) float64, a, b *Node) *Node {
	r := scalarRule(name, f, a, b)
	r.grad = func(_, g Nodes, _ []bool) Nodes {
		swapped := func(b, a float64) float64 { return f(a, b) }
		return Nodes{Mul(g[0], byDifferences(name, difference(f), a, b)), Mul(g[0], byDifferences(name, difference(swapped), b, a))}
	}
	return apply(r, a.Shape())
}
