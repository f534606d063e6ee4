package op

import "math"

// TanhRoot returns the s for which s + c tanh(s) = y. There is exactly one for
// c > -1; any other c gives NaN. It inverts a planar flow.
func TanhRoot(y, c *Node) *Node {
	shape := broadcastShape("TanhRoot", y.Shape(), c.Shape())
	y, c = Broadcast(y, shape...), Broadcast(c, shape...)
	r := scalarRule("TanhRoot", tanhRoot, y, c)
	r.grad = func(s, g Nodes, _ []bool) Nodes {
		t := Tanh(s[0])
		dy := Div(g[0], Affine(Mul(c, Affine(Square(t), -1, 1)), 1, 1))
		return Nodes{dy, Neg(Mul(dy, t))}
	}
	return apply(r, shape)
}

// tanhRoot solves for |y| by Newton's method. For s > 0 the left side is concave
// or convex, so that from the proper side the steps never overshoot.
func tanhRoot(y, c float64) float64 {
	if !(c > -1) {
		return math.NaN()
	}
	const maxSteps = 100
	s := max(math.Abs(y)-c, 0)
	for range maxSteps {
		t := math.Tanh(s)
		step := (s + c*t - math.Abs(y)) / (1 + c*(1-t*t))
		if s -= step; !(math.Abs(step) > 1e-10*s) {
			break
		}
	}
	return math.Copysign(s, y)
}
