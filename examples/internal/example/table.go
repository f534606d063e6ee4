package example

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// Table is a small table of results, with a label and numbers in each row.
type Table struct {
	run  *Run
	rows [][]string
}

// Table starts a table. The first heading is that of the labels.
func (r *Run) Table(headings ...string) *Table {
	return &Table{run: r, rows: [][]string{headings}}
}

// Row adds a row. Fractions are shown to four digits, and NaN as a dash.
func (t *Table) Row(label string, values ...float64) {
	row := []string{label}
	for _, v := range values {
		row = append(row, formatValue(v))
	}
	t.rows = append(t.rows, row)
}

func formatValue(v float64) string {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return "-"
	case size >= 1e9 || size < 1e-4 && v != 0:
		return strconv.FormatFloat(v, 'e', 2, 64)
	case v == math.Trunc(v):
		return strconv.FormatFloat(v, 'f', 0, 64)
	default:
		return strconv.FormatFloat(v, 'f', max(0, 3-int(math.Floor(math.Log10(size)))), 64)
	}
}

// Print prints the table, with the labels flush left and the numbers flush right.
func (t *Table) Print() {
	widths := map[int]int{}
	for _, row := range t.rows {
		for j, cell := range row {
			widths[j] = max(widths[j], utf8.RuneCountInString(cell))
		}
	}
	t.run.Printf("\n")
	for _, row := range t.rows {
		for j, cell := range row {
			if j == 0 {
				t.run.Printf("%-*s", widths[j], cell)
			} else {
				t.run.Printf("  %*s", widths[j], cell)
			}
		}
		t.run.Printf("\n")
	}
	t.run.Printf("\n")
}
