package kernel

import "unsafe"

// multiplyPortable computes g in tiles of 4 × 2, whose sums stay in registers.
// A tile at the edge repeats its last row or column.
func multiplyPortable[T Float](g *Product, t int) {
	p := precisionOf[T]()
	outer, inner := g.steps(p)
	for i := 0; i < g.M; i += 4 {
		height := min(4, g.M-i)
		for j := 0; j < g.N; j += 2 {
			width := min(2, g.N-j)
			var sums [4][2]T
			for k := 0; k < g.K; k += maxDepth {
				a := unsafe.Add(g.A.At(t), i*outer+k*inner)
				b := g.B.from(p, k, j).At(t)
				rows := [3]int{min(1, height-1) * outer, min(2, height-1) * outer, (height - 1) * outer}
				addTile(&sums, min(maxDepth, g.K-k), a, rows, inner, b, (width-1)*int(p), g.B.Stride)
			}
			for r := range height {
				for c, sum := range sums[r][:width] {
					if g.Addend.Ptr != nil {
						sum += row[T](&g.Addend, t, i+r, g.N)[j+c]
					}
					if g.ReLU {
						sum = max(sum, 0)
					}
					row[T](&g.C, t, i+r, g.N)[j+c] = sum
				}
			}
		}
	}
}

// maxDepth is the most terms that a product sums in one run. Short runs keep
// a panel of B in the first-level cache, and rounding errors small.
const maxDepth = 256

// addTile adds depth terms to a tile. rows and col are the offsets of its later
// rows from a and of its second column from b; stepA and stepB lead to the next term.
func addTile[T Float](sums *[4][2]T, depth int, a unsafe.Pointer, rows [3]int, stepA int, b unsafe.Pointer, col, stepB int) {
	var s00, s01, s10, s11, s20, s21, s30, s31 T
	r1, r2, r3 := rows[0], rows[1], rows[2]
	for {
		b0, b1 := *(*T)(b), *(*T)(unsafe.Add(b, col))
		x := *(*T)(a)
		s00, s01 = s00+x*b0, s01+x*b1
		x = *(*T)(unsafe.Add(a, r1))
		s10, s11 = s10+x*b0, s11+x*b1
		x = *(*T)(unsafe.Add(a, r2))
		s20, s21 = s20+x*b0, s21+x*b1
		x = *(*T)(unsafe.Add(a, r3))
		s30, s31 = s30+x*b0, s31+x*b1
		if depth--; depth == 0 {
			break // before a pointer leaves its matrix
		}
		a, b = unsafe.Add(a, stepA), unsafe.Add(b, stepB)
	}
	for r, s := range [4][2]T{{s00, s01}, {s10, s11}, {s20, s21}, {s30, s31}} {
		sums[r][0] += s[0]
		sums[r][1] += s[1]
	}
}
