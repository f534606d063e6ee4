package kernel

import "math"

// SumRows plans dst = addend + the sum of the rows of src, which is rows × cols.
// dst and addend are one row. addend is absent if its Ptr is nil, and may be dst.
func SumRows(p Precision, rows, cols int, src, addend, dst Operand) []Call {
	return reduction{rows: rows, cols: cols, o: [3]Operand{src, dst, addend}}.plan(p)
}

// MaxRows plans the maximum of each column of src into the one row dst.
// NaN propagates, and the maximum of nothing is -Inf.
func MaxRows(p Precision, rows, cols int, src, dst Operand) []Call {
	return reduction{max: true, rows: rows, cols: cols, o: [3]Operand{src, dst}}.plan(p)
}

// SumCols plans the sum of each row of src into dst, which is rows × 1.
func SumCols(p Precision, rows, cols int, src, dst Operand) []Call {
	return reduction{across: true, rows: rows, cols: cols, o: [3]Operand{src, dst}}.plan(p)
}

// MaxCols plans the maximum of each row of src into dst, which is rows × 1.
// NaN propagates, and the maximum of nothing is -Inf.
func MaxCols(p Precision, rows, cols int, src, dst Operand) []Call {
	return reduction{max: true, across: true, rows: rows, cols: cols, o: [3]Operand{src, dst}}.plan(p)
}

type reduction struct {
	max, across bool
	rows, cols  int
	o           [3]Operand
}

func (r reduction) plan(p Precision) []Call {
	if p == Single {
		return []Call{Go(func(t int) { reduce[float32](&r, t) })}
	}
	return []Call{Go(func(t int) { reduce[float64](&r, t) })}
}

func reduce[T Float](r *reduction, t int) {
	outer, inner := r.cols, r.rows
	if r.across {
		outer, inner = inner, outer
	}
	for i := range outer {
		s := choose(r.max, math.Inf(-1), 0)
		for j := range inner {
			var x T
			if r.across {
				x = row[T](&r.o[0], t, i, r.cols)[j]
			} else {
				x = row[T](&r.o[0], t, j, r.cols)[i]
			}
			s = choose(r.max, max(s, float64(x)), s+float64(x))
		}
		if r.o[2].Ptr != nil {
			s += float64(row[T](&r.o[2], t, 0, r.cols)[i])
		}
		if r.across {
			row[T](&r.o[1], t, i, 1)[0] = T(s)
		} else {
			row[T](&r.o[1], t, 0, r.cols)[i] = T(s)
		}
	}
}
