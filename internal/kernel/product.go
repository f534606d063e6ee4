package kernel

// A Product is C = [relu](Addend + op(A) B), where op(A) is M × K and B is K × N.
// C may not overlap A or B.
type Product struct {
	M, N, K int
	A, B, C Operand

	// TransA says that A is stored as K × M.
	TransA bool

	// Addend is absent if its Ptr is nil, and a bias row if its Stride is 0. It may be C.
	Addend Operand

	// ReLU replaces negative results by zero. NaN stays.
	ReLU bool
}

// Plan returns the calls that compute g.
func (g Product) Plan(p Precision) []Call {
	if g.Addend.Ptr == nil {
		g.Addend = Operand{}
	}
	if g.N == 1 && g.TransA && g.C.Stride == int(p) && (g.Addend.Ptr == nil || g.Addend.Stride == int(p)) {
		// The column Aᵀb lies in memory as the row bᵀA, which fills the vectors.
		g.M, g.N, g.A, g.B = 1, g.M, g.B, g.A
	}
	vector := native()
	switch {
	case g.M == 0 || g.N == 0:
		return nil
	case vector && g.K > 0 && g.isSmall(p):
		return g.planPanels(p)
	case p == Single:
		return []Call{Go(func(t int) { multiply[float32](vector, &g, t) })}
	default:
		return []Call{Go(func(t int) { multiply[float64](vector, &g, t) })}
	}
}

func multiply[T Float](vector bool, g *Product, t int) {
	switch p := precisionOf[T](); {
	case !vector || g.K == 0:
		multiplyPortable[T](g, t)
	case g.isSmall(p):
		g.multiplyPanels(p, t)
	default:
		g.multiplyBlocks(p, t)
	}
}

// Gemm sets the m × n matrix c to op(a) b, or adds that to it. All three are
// row-major with rows lda, ldb and ldc elements apart; b is k × n, and a is
// m × k, or k × m with transA.
func Gemm[T Float](m, n, k int, a []T, lda int, transA bool, b []T, ldb int, c []T, ldc int, accumulate bool) {
	if m == 0 || n == 0 {
		return
	}
	if transA {
		mustHold(len(a), k, m, lda)
	} else {
		mustHold(len(a), m, k, lda)
	}
	mustHold(len(b), k, n, ldb)
	mustHold(len(c), m, n, ldc)
	var g Product // set field by field, since copying a literal stalls on the stores that built it
	g.M, g.N, g.K, g.TransA = m, n, k, transA
	g.A, g.B, g.C = operandOf(a, lda), operandOf(b, ldb), operandOf(c, ldc)
	if accumulate {
		g.Addend = operandOf(c, ldc)
	}
	multiply[T](native(), &g, 0)
}

func mustHold(length, rows, cols, stride int) {
	if rows < 0 || cols < 0 || stride < 0 || rows > 0 && cols > 0 && length < (rows-1)*stride+cols {
		panic("kernel: slice is too short for its matrix")
	}
}

// steps returns the bytes between the rows, and between the columns, of op(A).
func (g *Product) steps(p Precision) (outer, inner int) {
	if g.TransA {
		return int(p), g.A.Stride
	}
	return g.A.Stride, int(p)
}
