// Package factor is the linear algebra of covariances in factored form.
//
// A random vector is held as a sum of independent sources: source k has the
// variance Weight[k], and row k of an [Array] says how much of it each variable
// gets. The covariance is Σ Weight[k] row[k]ᵀ row[k], which cannot become
// asymmetric or indefinite. A triangle is an array whose row k starts with k
// zeros and a one: the L D Lᵀ form, transposed.
//
// Two operations carry every filter and smoother. [Work.Absorb] adds sources to
// a triangle by weighted Householder reflections, and [Work.Condition] takes in
// one scalar observation by Bierman's recursion. Neither subtracts variances,
// and a change of units changes their results by round-off only. Columns to the
// right of the triangle ride along, which is how the smoother replays the
// filter's rotations.
//
// The inner loops have AVX2 versions, and small sizes have unrolled ones. The
// generator in ./gen writes both.
package factor

//go:generate go run -C gen .
