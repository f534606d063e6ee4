package kernel

// Transpose plans writing the transpose of src, which is rows × cols, to dst.
// The two may not overlap.
func Transpose(p Precision, rows, cols int, src, dst Operand) []Call {
	switch {
	case rows == 0 || cols == 0:
		return nil
	case rows == 1:
		src.Stride = int(p)
		return Map(Copy, p, cols, 1, nil, src, dst)
	case cols == 1:
		dst.Stride = int(p)
		return Map(Copy, p, rows, 1, nil, src, dst)
	case native() && rows >= p.lanes() && cols >= p.lanes()/2:
		return transposeInBlocks(p, rows, cols, src, dst)
	case p == Single:
		return []Call{Go(func(t int) { transposePortable[float32](rows, cols, &src, &dst, t) })}
	default:
		return []Call{Go(func(t int) { transposePortable[float64](rows, cols, &src, &dst, t) })}
	}
}

// transposeInBlocks covers the matrix with the blocks of the assembly routine.
// Those at the far edges overlap the ones before them.
func transposeInBlocks(p Precision, rows, cols int, src, dst Operand) []Call {
	band := cacheLine / int(p) // rows that fill one cache line in each row of dst
	var calls []Call
	for _, r := range cover(rows, p.lanes(), band) {
		for _, c := range cover(cols, p.lanes()/2, cols) {
			o := []Operand{src.from(p, r.first, c.first), dst.from(p, c.first, r.first)}
			calls = append(calls, Call{routine: transposeBlocksRoutine.in(p), rows: r.length, cols: c.length, operands: &o[0]})
		}
	}
	return calls
}

type span struct{ first, length int }

// cover covers 0..n with spans no longer than limit whose lengths are multiples of unit.
func cover(n, unit, limit int) []span {
	var spans []span
	whole := n - n%unit
	for first := 0; first < whole; first += limit {
		spans = append(spans, span{first, min(limit, whole-first)})
	}
	if whole < n {
		spans = append(spans, span{n - unit, unit})
	}
	return spans
}

// transposePortable works on bands of rows, so that it reads few cache lines at a time.
func transposePortable[T Float](rows, cols int, src, dst *Operand, t int) {
	const band = 32
	from := *src
	for first := 0; first < rows; first += band {
		for c := range cols {
			out := row[T](dst, t, c, rows)[first:min(first+band, rows)]
			for r := range out {
				out[r] = row[T](&from, t, first+r, cols)[c]
			}
		}
	}
}
