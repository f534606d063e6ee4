package factor

// The portable inner loops. Every width is a multiple of lanes.

// reflectGo applies one reflection to the pivot row and to the sources:
//
//	c = (old·row + Σ weighted[k]·sources[k]) · inverse
//	sources[k] -= column[k] · (ofOld·row + ofNew·c)
//	row = c
func reflectGo(row, sources []float64, stride int, column, weighted []float64, old, inverse, ofOld, ofNew float64) {
	for at := 0; at < len(row); at += lanes {
		l := (*[lanes]float64)(row[at:])
		c0, c1, c2, c3 := old*l[0], old*l[1], old*l[2], old*l[3]
		for k, v := range weighted {
			s := (*[lanes]float64)(sources[k*stride+at:])
			c0, c1, c2, c3 = c0+v*s[0], c1+v*s[1], c2+v*s[2], c3+v*s[3]
		}
		c0, c1, c2, c3 = c0*inverse, c1*inverse, c2*inverse, c3*inverse
		g0, g1, g2, g3 := ofOld*l[0]+ofNew*c0, ofOld*l[1]+ofNew*c1, ofOld*l[2]+ofNew*c2, ofOld*l[3]+ofNew*c3
		l[0], l[1], l[2], l[3] = c0, c1, c2, c3
		for k, v := range column {
			s := (*[lanes]float64)(sources[k*stride+at:])
			s[0], s[1], s[2], s[3] = s[0]-v*g0, s[1]-v*g1, s[2]-v*g2, s[3]-v*g3
		}
	}
}

// loadingsGo sets dst[j] to the product of h with row j of a triangle with n pivots.
func loadingsGo(dst, triangle []float64, stride, n int, h []float64) {
	for j := range n {
		row, sum := triangle[j*stride+j:][:n-j], 0.0
		for i, v := range h[j:n] {
			sum += row[i] * v
		}
		dst[j] = sum
	}
}

// sweepGo is the vector part of Bierman's recursion. From the last row of the
// triangle to the first, with sum starting at zero:
//
//	row, sum = row + ofSum[j]·sum, sum + ofRow[j]·row
func sweepGo(sum, triangle []float64, stride int, ofSum, ofRow []float64) {
	for at := 0; at < len(sum); at += lanes {
		var s0, s1, s2, s3 float64
		for j := min(len(ofRow), at+lanes) - 1; j >= 0; j-- {
			row, p, q := (*[lanes]float64)(triangle[j*stride+at:]), ofSum[j], ofRow[j]
			r0, r1, r2, r3 := row[0], row[1], row[2], row[3]
			row[0], row[1], row[2], row[3] = r0+p*s0, r1+p*s1, r2+p*s2, r3+p*s3
			s0, s1, s2, s3 = s0+q*r0, s1+q*r1, s2+q*r2, s3+q*r3
		}
		sum[at], sum[at+1], sum[at+2], sum[at+3] = s0, s1, s2, s3
	}
}

// multiplyGo sets row i of dst to Σ a[i·aRow + k·aCol]·(row k of b), for k from
// i·slant up to depth. A slant of one skips the zeros of a triangle.
func multiplyGo(dst []float64, dstStride int, a []float64, aRow, aCol int, b []float64, bStride, rows, depth, width, slant int) {
	for i := range rows {
		for at := 0; at < width; at += lanes {
			var s0, s1, s2, s3 float64
			for k := i * slant; k < depth; k++ {
				v, r := a[i*aRow+k*aCol], (*[lanes]float64)(b[k*bStride+at:])
				s0, s1, s2, s3 = s0+v*r[0], s1+v*r[1], s2+v*r[2], s3+v*r[3]
			}
			d := (*[lanes]float64)(dst[i*dstStride+at:])
			d[0], d[1], d[2], d[3] = s0, s1, s2, s3
		}
	}
}

func dot(a, b []float64) float64 {
	sum := 0.0
	for j, v := range b[:len(a)] {
		sum += a[j] * v
	}
	return sum
}

// addScaledGo adds by·src to dst.
func addScaledGo(dst []float64, by float64, src []float64) {
	for j, v := range src[:len(dst)] {
		dst[j] += by * v
	}
}
