package seqio

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm"
)

// textMark before a cell keeps a spreadsheet from evaluating it.
const textMark = "'"

// Column is a named column of results, with either Text or Values.
type Column struct {
	Name   string
	Text   []string
	Values []float64
}

func (c Column) len() int { return len(c.Text) + len(c.Values) }

// Columns returns the columns of m under the given names, each followed by suffix.
// It panics unless there is a name for each column.
func Columns(m mat.Matrix, names []string, suffix string) []Column {
	if _, width := m.Dims(); width != len(names) {
		panic(mat.ErrShape)
	}
	columns := make([]Column, len(names))
	for j, name := range names {
		columns[j] = Column{Name: name + suffix, Values: mat.Col(nil, j, m)}
	}
	return columns
}

// WriteCSV writes columns of equal length as comma-separated UTF-8 with a header.
// Numbers keep all their digits, and NaN is written as NA.
//
// An apostrophe goes before text that a spreadsheet would run as a formula, and
// before a name that it would turn into a number or a date. [ReadCSV] removes it.
func WriteCSV(w io.Writer, columns ...Column) error {
	if len(columns) == 0 {
		return fmt.Errorf("%w: there are no columns to write", ssm.ErrShape)
	}
	cells := make([]string, len(columns))
	for j, c := range columns {
		if c.len() != columns[0].len() || len(c.Text) > 0 && len(c.Values) > 0 {
			return fmt.Errorf("%w: column %q has %d texts and %d values, want %d of one kind", ssm.ErrShape, c.Name, len(c.Text), len(c.Values), columns[0].len())
		}
		if cells[j] = c.Name; needsMark(c.Name) || isValue(c.Name) {
			cells[j] = textMark + c.Name
		}
	}
	out := csv.NewWriter(w)
	if err := out.Write(cells); err != nil {
		return err
	}
	for i := range columns[0].len() {
		for j, c := range columns {
			cells[j] = c.cell(i)
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func (c Column) cell(i int) string {
	if len(c.Text) == 0 {
		v := c.Values[i]
		if math.IsNaN(v) {
			return "NA"
		}
		if size := math.Abs(v); size >= 1 && size < 1e15 {
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
		return strconv.FormatFloat(v, 'g', -1, 64)
	}
	if _, err := strconv.ParseFloat(c.Text[i], 64); err != nil && needsMark(c.Text[i]) {
		return textMark + c.Text[i]
	}
	return c.Text[i]
}

// needsMark reports whether text begins as a formula does, or as a comment or marked text does.
func needsMark(text string) bool {
	return strings.IndexAny(strings.TrimSpace(text), "=+-@#"+textMark) == 0
}
