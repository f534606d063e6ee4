package seqio

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A file's layout is judged by its first rows: maxSample of them, or fewer if they are long.
const minSample, maxSample = 20, 200

// record is a row with its cells at hand.
type record struct {
	line  int
	cells []string
}

func (s *sheet) record(r row) record {
	cells := make([]string, r.cells)
	for j := range cells {
		cells[j] = s.cell(r, j)
	}
	return record{int(r.line), cells}
}

// cell returns cell j, which is empty past the end of the row.
func (r record) cell(j int) string {
	if j < len(r.cells) {
		return r.cells[j]
	}
	return ""
}

func (r record) isComment() bool { return isComment(r.cell(0)) }

// takeHeader sets the names, and removes the rows above and below the data.
func (s *sheet) takeHeader() error {
	const enoughCells = 2000
	sample, cells := make([]record, 0, min(len(s.rows), maxSample)), 0
	for _, r := range s.rows {
		if len(sample) == maxSample || len(sample) >= minSample && cells > enoughCells {
			break
		}
		// Comments do not count, since there may be hundreds. The last may be the header.
		if last := len(sample) - 1; r.width == commentWidth && last > 0 && sample[last-1].isComment() && sample[last].isComment() {
			sample[last] = s.record(r)
		} else if r.width != 0 {
			sample, cells = append(sample, s.record(r)), cells+int(r.width)
		}
	}
	header, firstLine, err := s.findHeader(sample)
	if err != nil {
		return err
	}
	for len(s.rows) > 0 && int(s.rows[0].line) < firstLine {
		s.rows = s.rows[1:]
	}
	first := slices.IndexFunc(s.rows, row.isData)
	if first < 0 {
		return errNoRows
	}
	// Dashes below the names are no units, or no values, so they count as an empty row.
	if r := &s.rows[first]; header.cells != nil && r.cells > 1 && strings.Trim(strings.Join(s.record(*r).cells, ""), "-–") == "" {
		r.width = 0
		if !slices.ContainsFunc(s.rows, row.isData) {
			return errNoRows
		}
	}
	if header.cells == nil {
		s.names = make([]string, s.rows[first].cells)
	}
	for _, name := range header.cells {
		name = strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(name, "# ")), textMark)
		// A copy lets go of the file's text.
		s.names = append(s.names, strings.Clone(norm.NFC.String(name)))
	}
	s.headerLine = header.line
	s.dropFooter()
	return nil
}

// profile counts what a row has in the columns that mostly hold values.
type profile struct{ values, words, empty int }

// profiles judges the columns by the later half of the rows, clear of any titles.
func (s *sheet) profiles(rows []record) (profiles []profile, columns int) {
	var balance []int
	for _, r := range rows[len(rows)/2:] {
		balance = append(balance, make([]int, max(0, len(r.cells)-len(balance)))...)
		for j, cell := range r.cells {
			if isValue(cell) {
				balance[j] += 2
			} else if !s.isMissing(cell) {
				balance[j]--
			}
		}
	}
	profiles = make([]profile, len(rows))
	for j := range balance {
		if balance[j] <= 0 {
			continue
		}
		columns++
		for i, r := range rows {
			switch cell := r.cell(j); {
			case isValue(cell):
				profiles[i].values++
			case !s.isMissing(cell):
				profiles[i].words++
			case cell == "" && j > 0: // The index column of a data frame has no name.
				profiles[i].empty++
			}
		}
	}
	return profiles, columns
}

// findHeader returns the header, which has no cells if there is none, and the
// line from which on there is only data. rows are the first that are not empty.
func (s *sheet) findHeader(rows []record) (header record, firstLine int, err error) {
	profiles, columns := s.profiles(rows)
	if columns == 0 && (s.HeaderLine <= 0 || len(rows) == 0) {
		return header, 0, errNoRows
	}
	// Titles and header stand above the first row that is plainly data.
	plain := slices.IndexFunc(profiles, func(p profile) bool { return p.words == 0 && p.values >= min(2, columns) })
	if plain < 0 {
		plain = len(rows)
	}
	at := 0
	switch s.HeaderLine {
	case NoHeader:
		at = -1
	case 0:
		if at, err = s.chooseHeader(rows[:plain], profiles[:plain]); err != nil {
			return header, 0, err
		}
	}
	if at >= 0 {
		header, firstLine = rows[at], rows[at].line+1
		if next := at + 1; next < plain && profiles[next].values == 0 && profiles[next].words > 0 && columns > 1 && areUnits(rows[next:]) {
			firstLine = rows[next].line + 1
		}
		return header, firstLine, nil
	}
	first := slices.IndexFunc(profiles, func(p profile) bool { return p.values > 0 })
	if s.HeaderLine == 0 {
		if above := first - 1; above >= 0 && rows[above].line+1 == rows[first].line && !rows[above].isComment() && profiles[above].words > 0 {
			return rows[above], rows[first].line, nil
		}
		if err := checkUpright(rows[first]); err != nil {
			return header, 0, err
		}
		if names, err := numbersAreNames(rows[first:]); names || err != nil {
			return rows[first], rows[first].line + 1, err
		}
	}
	for first > 0 && profiles[first-1].words == 0 && len(rows[first-1].cells) == len(rows[first].cells) && !rows[first-1].isComment() {
		first-- // a row of missing values
	}
	return header, rows[first].line, nil
}

// areUnits reports whether the first of the rows, which has only words, can be one of units.
// With a failed formula, or with the id of the next row, it is data.
func areUnits(rows []record) bool {
	for j, cell := range rows[0].cells {
		if isSpreadsheetError(cell) || len(rows) > 1 && cell == rows[1].cell(j) && cell != "" && !isAmong(cell, missingSpellings) {
			return false
		}
	}
	return true
}

// chooseHeader returns the index of the header among the rows above the data, or -1.
func (s *sheet) chooseHeader(rows []record, profiles []profile) (int, error) {
	named, worded, previous := -1, -1, -1
	isKnownName := s.knownNames()
	for i, p := range profiles {
		if p.empty > 0 || p.words == 0 {
			continue
		}
		// Only the first of a header's names need be a word: "date,101,102".
		if p.values == 0 || p.words == 1 && !isValue(rows[i].cell(0)) && isKnownName(rows[i].cell(0)) && worded < 0 {
			if previous, worded = worded, i; slices.ContainsFunc(rows[i].cells, isKnownName) && (named < 0 || rows[named].line+1 < rows[i].line || profiles[named].values > 0) {
				named = i
			}
		}
	}
	if previous < 0 || rows[previous].line+1 < rows[worded].line || rows[previous].isComment() {
		return worded, nil
	}
	if named >= previous {
		return named, nil
	}
	return 0, lineError(rows[previous].line, "both this line and the next could be the column names; set Options.HeaderLine, or remove one")
}

// knownNames returns a test of whether a cell is a name that the options or the defaults look for.
func (s *sheet) knownNames() func(cell string) bool {
	known := map[string]bool{}
	for _, name := range slices.Concat(idNames, s.Observations, s.Controls, []string{s.Time, s.ID}) {
		known[fold(name)] = name != ""
	}
	return func(cell string) bool { return known[fold(cell)] || slices.Contains(timeNames, baseName(cell)) }
}

// checkUpright refuses a first row that ends in years or dates: its table has a column for each step.
func checkUpright(r record) error {
	var years []int
	dates := 0
	for _, cell := range r.cells {
		if year, ok := parseYear(cell); ok {
			years = append(years, year)
		} else if isDate(cell) {
			dates++
		} else if cell != "" {
			years, dates = nil, 0
		}
	}
	if areYears(years) || dates >= 3 {
		return lineError(r.line, "the times run along this row, but each step needs a row of its own; transpose the table, or set Options.HeaderLine")
	}
	return nil
}

// numbersAreNames reports whether a first row of numbers is a header, such as one
// of sensor ids: distinct whole numbers that dwarf all those below. Distinct whole
// numbers above fractions could be either.
func numbersAreNames(rows []record) (bool, error) {
	width := len(rows[0].cells)
	for width > 0 && rows[0].cells[width-1] == "" {
		width--
	}
	if width < 2 || len(rows) < 3 {
		return false, nil
	}
	seen, dwarfs, fractions := map[int]bool{}, true, 0
	for j, cell := range rows[0].cells[:width] {
		n, err := strconv.Atoi(cell)
		if whole := err == nil; !whole || seen[n] {
			return false, nil
		}
		seen[n] = true
		for _, r := range rows[1:] {
			v, _ := parseNumber(strings.ReplaceAll(r.cell(j), ",", "."), '.')
			dwarfs = dwarfs && float64(n) > 100*math.Abs(v)
			if v != math.Trunc(v) {
				fractions++
			}
		}
	}
	if !dwarfs && 4*fractions > 3*width*(len(rows)-1) {
		return false, lineError(rows[0].line, "these whole numbers could be column names or data; set Options.HeaderLine to %d or to NoHeader", rows[0].line)
	}
	return dwarfs, nil
}
