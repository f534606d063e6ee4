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
	return byDifferences("GammaQuantile", gammaQuantile, Broadcast(shape, both...), Broadcast(p, both...))
}

func gammaQuantile(shape, p float64) float64 {
	if !(shape > 0 && p > 0 && p < 1) || math.IsInf(shape, 1) {
		return math.NaN()
	}
	return mathext.GammaIncRegInv(shape, p)
}

// byDifferences applies f, which is smooth in a > 0 and has no derivative in
// closed form. Central differences in float64 give one to about eight digits.
func byDifferences(name string, f func(a, b float64) float64, a, b *Node) *Node {
	r := scalarRule(name, f, a, b)
	r.fixed = []int{1}
	r.grad = func(_, g Nodes, _ []bool) Nodes {
		slope := func(a, b float64) float64 {
			h := 1e-4 * a
			return (f(a+h, b) - f(a-h, b)) / (2 * h)
		}
		return Nodes{Mul(g[0], byDifferences(name+"Grad", slope, a, b)), nil}
	}
	return apply(r, a.Shape())
}
