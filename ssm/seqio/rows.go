package seqio

import (
	"slices"
	"strings"
)

// dropFooter removes the last rows if they sum up the others or are notes on them.
func (s *sheet) dropFooter() {
	first, end := slices.IndexFunc(s.rows, row.isData), len(s.rows)
	for i := end - 1; i > first && len(s.rows)-i <= maxSample; i-- {
		if !s.rows[i].isData() {
			continue
		}
		if !s.isSummary(i) && !s.isNote(i, s.rows[first]) {
			break
		}
		end = i
	}
	// An empty cell of a table with one column is a missing value.
	for end > first && s.rows[end-1].width == 0 && s.rows[end-1].cells > 1 {
		end--
	}
	s.rows = s.rows[:end]
}

// label returns the first cell of a row that is not empty, and its column.
func (s *sheet) label(r row) (string, int) {
	for j := range int(r.width) {
		if cell := s.cell(r, j); cell != "" {
			return cell, j
		}
	}
	return "", 0
}

func (s *sheet) standsAbove(i, j int) bool {
	cell := s.cell(s.rows[i], j)
	return slices.ContainsFunc(s.rows[:i], func(r row) bool { return s.cell(r, j) == cell })
}

// isSummary reports whether row i is labelled as a total, a mean or the like. With
// a date, or with a label that the rows above use, it is data.
func (s *sheet) isSummary(i int) bool {
	label, j := s.label(s.rows[i])
	if !isTotal(label) && !slices.Contains(statistics, strings.TrimRight(fold(label), ":. ")) {
		return false
	}
	return !s.standsAbove(i, j) && !slices.ContainsFunc(s.record(s.rows[i]).cells, isDate)
}

// isTotal reports whether a cell is a label such as "Total", "Summe:" or "Total 2024".
func isTotal(cell string) bool {
	word, _, _ := strings.Cut(strings.TrimPrefix(fold(cell), "grand "), " ")
	return slices.Contains(totals, strings.TrimSuffix(word, ":"))
}

// isNote reports whether row i has only words, in its first cell, where no row of data could.
func (s *sheet) isNote(i int, first row) bool {
	r, above := s.rows[i], s.rows[i-1]
	cell := s.cell(r, 0)
	if r.width != 1 || len(s.names) == 1 || isValue(cell) || s.isMissing(cell) || isSpreadsheetError(cell) {
		return false
	}
	setApart := above.width == 0 || above.line+1 < r.line
	return (setApart || r.cells == 1 || isValue(s.cell(first, 0))) && !s.standsAbove(i, 0)
}

func isSpreadsheetError(cell string) bool { return len(cell) > 1 && cell[0] == '#' }

// checkUngrouped refuses to join rows into one sequence beside a column of text that may
// group them or mark a subtotal. In a table with times, those would give that away.
func (s *sheet) checkUngrouped(r roles) (err error) {
	var free []int
	for j, taken := range r.taken {
		if !taken {
			free = append(free, j)
		}
	}
	s.scan(free, func(r row, j int, cell string) bool {
		if err == nil && isTotal(cell) {
			err = s.cellError(r, j, "seems to mark a total amid the data; remove the row, or set Options.Observations")
		}
		return err != nil
	})
	for _, j := range free {
		if err != nil || slices.ContainsFunc(s.rows, func(r row) bool { return r.isData() && s.cell(r, j) == "" }) || !s.repeats(j) {
			continue
		}
		differs := func(r row) bool {
			return r.isData() && s.cell(r, j) != s.columns[j].first && !s.isMissing(s.cell(r, j))
		}
		if i := slices.IndexFunc(s.rows, differs); i >= 0 {
			return s.cellError(s.rows[i], j, "could begin another sequence; name the column in Options.ID if it does, or else set Options.Observations")
		}
	}
	return err
}

// cleanRows removes comments and settles empty rows. Where rows are placed by
// their order alone, an empty one may be a step without observations.
func (s *sheet) cleanRows(byOrder bool) error {
	rows, previous := s.rows[:0], int32(s.headerLine+strings.Count(s.names[0], "\n"))
	if byOrder && s.EmptyRows == KeepEmpty {
		rows = make([]row, 0, len(s.rows))
	}
	for i, r := range s.rows {
		if r.isData() && int(r.width) <= len(s.names) && r.line == previous+1 {
			rows, previous = append(rows, r), r.line
			continue
		}
		if int(r.width) > len(s.names) {
			return s.rowError(r, "the row has %d cells, and the table %d columns; quote cells that hold a %q, or set Options.Delimiter or Options.HeaderLine", r.width, len(s.names), s.Delimiter)
		}
		// Only in a table of one column does a bare line have as many cells as a row.
		empty, blank := int32(0), row{line: r.line}
		if len(s.names) == 1 && (i > 0 || s.headerLine > 0) {
			blank.line = previous + 1
			empty = r.line - blank.line
		}
		previous = r.line
		isRow := r.isData() || len(s.names) == 1 && r.width == 0
		if !isRow && r.cells > 1 && r.width == 0 {
			empty++
		}
		if byOrder && empty > 0 && s.EmptyRows == RefuseEmpty {
			return s.rowError(blank, "without a time column, an empty row could be a missing step or a spacer; write NA in it, remove it, or set Options.EmptyRows")
		}
		for ; byOrder && s.EmptyRows == KeepEmpty && empty > 0; empty-- {
			rows = append(rows, blank)
		}
		if isRow {
			rows = append(rows, r)
		}
	}
	s.rows = rows
	return nil
}
