package seqio

import (
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// numberReader reads some columns of numbers.
type numberReader struct {
	*sheet
	// marks and units have an entry for each of the columns.
	indices []int
	marks   []byte
	units   []string
	// codes are the numbers among Options.Missing, so that -999 covers -999.0.
	codes []float64
	// special says that not even plain numbers can be taken as they are.
	special bool
}

// numbers returns a reader of the given columns. marks holds those of all.
func (s *sheet) numbers(columns []int, marks []byte) *numberReader {
	n := &numberReader{sheet: s, indices: columns}
	for _, j := range columns {
		_, unit := cutUnit(s.columns[j].first)
		n.marks, n.units = append(n.marks, marks[j]), append(n.units, unit)
	}
	for _, spelling := range s.Missing {
		v, ok := parseNumber(spelling, '.')
		if !ok {
			v, ok = parseNumber(spelling, ',')
		}
		if ok {
			n.codes = append(n.codes, v)
		}
	}
	n.special = n.codes != nil || slices.Contains(n.units, percent)
	return n
}

// matrix returns the finite values of the rows, each row at its step, and NaN elsewhere.
func (n *numberReader) matrix(rows []row, at steps) (_ *mat.Dense, err error) {
	data, width := n.plainRows(rows, at, n.indices, n.marks), len(n.indices)
	complete := !n.special && !floats.HasNaN(data)
	for i := 0; i < len(rows) && !complete; i++ {
		values := data[at.of(i)*width:][:width]
		for k, v := range values {
			if math.IsNaN(v) || n.special && (n.units[k] == percent || slices.Contains(n.codes, v)) {
				if values[k], err = n.readCell(rows[i], k); err != nil {
					return nil, err
				}
			}
		}
	}
	return mat.NewDense(len(data)/width, width, data), nil
}

func (n *numberReader) readCell(r row, k int) (float64, error) {
	j := n.indices[k]
	if j >= int(r.cells) && r.width > 0 {
		return 0, n.rowError(r, "the row ends before %.40q", n.name(j))
	}
	cell := n.cell(r, j)
	if n.isMissing(cell) {
		return math.NaN(), nil
	}
	number, unit := cutUnit(cell)
	v, ok := parseNumber(number, n.marks[k])
	switch own := &n.units[k]; {
	case !ok:
		return 0, n.cellError(r, j, "is not a finite number with the decimal mark %q; correct it, list it in Options.Missing, or leave the column out of Options.Observations", n.marks[k])
	case slices.Contains(n.codes, v):
		return math.NaN(), nil
	case unit != *own && (unit == percent || *own == percent || unit != "" && *own != ""):
		return 0, n.cellError(r, j, "is in another unit than the first rows; give the whole column one format")
	case unit == percent:
		// Dividing by 100 would round a second time.
		return strconv.ParseFloat(strconv.FormatFloat(v, 'f', -1, 64)+"e-2", 64)
	case unit != "":
		*own = unit
	}
	return v, nil
}

// whole is matrix for controls, which can have no gaps. It returns nil for no columns.
func (n *numberReader) whole(rows []row, at steps) (u *mat.Dense, err error) {
	if len(n.indices) == 0 {
		return nil, nil
	}
	if u, err = n.matrix(rows, at); err != nil {
		return nil, err
	}
	for i, r := range rows {
		if at.of(i) != i {
			return nil, n.rowError(r, "the steps before this row are skipped, so they have no controls; add their rows, or set Options.Spacing to Uneven")
		}
		if k := slices.IndexFunc(u.RawRowView(i), math.IsNaN); k >= 0 {
			return nil, n.cellError(r, n.indices[k], "is missing, which a control cannot be; fill it in")
		}
	}
	return u, nil
}
