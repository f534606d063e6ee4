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
	case p == Single:
		return []Call{Go(func(t int) { transposePortable[float32](rows, cols, &src, &dst, t) })}
	default:
		return []Call{Go(func(t int) { transposePortable[float64](rows, cols, &src, &dst, t) })}
	}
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
