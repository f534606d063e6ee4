package op

// MatVec multiplies each matrix of m (…×M×N) with its own vector of x (…×N),
// giving …×M. The leading axes broadcast.
func MatVec(m, x *Node) *Node { return Squeeze(BatchMatMul(m, Unsqueeze(x, -1)), -1) }

// Unflatten cuts the last axis of x into the rows of a matrix with n columns.
func Unflatten(x *Node, n int) *Node {
	shape := x.Shape()
	return Reshape(x, append(shape[:axisOf("Unflatten", shape, -1)], -1, n)...)
}
