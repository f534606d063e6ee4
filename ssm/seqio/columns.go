package seqio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latent/latent/ssm"
)

const none = -1

var (
	// timeNames are in order of preference.
	timeNames = []string{"datetime", "timestamp", "date", "year", "time", "t", "month", "quarter", "week", "day", "period", "step", "timestep", "epoch", "index"}
	// dateParts are columns that spell out one time together.
	dateParts = []string{"year", "quarter", "month", "day", "hour", "minute"}
	idNames   = []string{"id", "unique_id", "series", "series_id", "sequence", "sequence_id", "seq", "trial", "episode"}
	totals    = []string{"total", "totals", "grand total", "sum", "average"}
)

// baseName returns a column's name without its unit: "time" for "Time (s)".
// A capital T is more often a temperature than a time.
func baseName(name string) string {
	if i := strings.IndexAny(name, "(["); i > 0 {
		name = name[:i]
	}
	if strings.TrimSpace(name) == "T" {
		return "T"
	}
	return fold(name)
}

// roles says what each column is for.
type roles struct {
	time, id               int
	observations, controls []int
	// clock is a column of times of day beside a column of dates.
	clock int
	// parts holds the columns of dateParts, if the time is spread over them.
	parts map[string]int
	// taken marks the columns that have a role.
	taken []bool
}

// find returns the column of the given name. An exact match goes before others.
func (s *sheet) find(name string) (int, error) {
	var exact, loose []int
	all := make([]string, len(s.names))
	for j := range all {
		if all[j] = s.name(j); all[j] == name {
			exact = append(exact, j)
		} else if fold(all[j]) == fold(name) {
			loose = append(loose, j)
		}
	}
	if exact == nil {
		exact = loose
	}
	if len(exact) != 1 {
		return none, fmt.Errorf("%w: %d columns are called %q among %.40q", ssm.ErrSettings, len(exact), name, all[:min(len(all), 30)])
	}
	return exact[0], nil
}

// claim gives the named columns a role.
func (s *sheet) claim(r *roles, names ...string) (columns []int, err error) {
	for _, name := range names {
		j, err := s.find(name)
		if err != nil {
			return nil, err
		}
		if r.taken[j] {
			return nil, fmt.Errorf("%w: the options name the column %q twice", ssm.ErrSettings, name)
		}
		r.taken[j], columns = true, append(columns, j)
	}
	return columns, nil
}

// claimFirst gives a role to the first free column that fits, if any.
func (r *roles) claimFirst(fits func(j int) bool) int {
	for j, taken := range r.taken {
		if !taken && fits(j) {
			r.taken[j] = true
			return j
		}
	}
	return none
}

// firstCell returns the first cell of column j that is not missing.
func (s *sheet) firstCell(j int) string {
	for _, row := range s.rows {
		if !s.isMissing(row.cell(j)) && !isComment(row) {
			return row.cell(j)
		}
	}
	return ""
}

func (s *sheet) assignRoles() (r roles, err error) {
	r = roles{time: none, id: none, clock: none, taken: make([]bool, len(s.names))}
	if r.observations, err = s.claim(&r, s.Observations...); err != nil {
		return r, err
	}
	if r.controls, err = s.claim(&r, s.Controls...); err != nil {
		return r, err
	}
	for _, role := range []struct {
		name   string
		column *int
	}{{s.Time, &r.time}, {s.ID, &r.id}} {
		if role.name != "" {
			columns, err := s.claim(&r, role.name)
			if err != nil {
				return r, err
			}
			*role.column = columns[0]
		}
	}
	if !s.NoTime {
		s.findTime(&r)
	}
	if r.id == none {
		r.id = r.claimFirst(func(j int) bool { return slices.Contains(idNames, fold(s.names[j])) && s.repeats(j) })
	}
	for j := range s.names {
		if len(s.Observations) == 0 && !r.taken[j] && s.isMeasured(j, r.time != none) {
			r.taken[j], r.observations = true, append(r.observations, j)
		}
	}
	if r.time == none && r.id == none && len(s.Observations) == 0 {
		if err := s.checkUngrouped(r); err != nil {
			return r, err
		}
	}
	if len(r.observations) == 0 {
		return r, fmt.Errorf("%w: no column of numbers is left to observe; name one in Options.Observations", ssm.ErrData)
	}
	return r, nil
}

// checkUngrouped refuses to join rows into one sequence beside a column of text that
// may group them. In a table with times, those would repeat and give it away.
func (s *sheet) checkUngrouped(r roles) error {
	for j, taken := range r.taken {
		if taken || !s.repeats(j) || slices.ContainsFunc(s.rows, func(row record) bool { return row.cell(j) == "" && row.width() > 0 && !isComment(row) }) {
			continue
		}
		first := s.firstCell(j)
		if i := slices.IndexFunc(s.rows, func(row record) bool { return !s.isMissing(row.cell(j)) && row.cell(j) != first && !isComment(row) }); i >= 0 {
			return s.cellError(s.rows[i], j, "could begin another sequence; name the column in Options.ID if it does, or else set Options.Observations")
		}
	}
	return nil
}

// findTime settles the time column and those that complete it.
func (s *sheet) findTime(r *roles) {
	named := func(name string) func(int) bool {
		return func(j int) bool { return baseName(s.names[j]) == name && hasDigit(s.firstCell(j)) }
	}
	clock := func(j int) bool { date, clock := splitClock(s.firstCell(j)); return date == "" && clock != "" }
	for _, name := range timeNames {
		if r.time == none {
			r.time = r.claimFirst(func(j int) bool { return named(name)(j) && isDate(s.firstCell(j)) && !clock(j) })
		}
	}
	if r.time == none {
		r.time = r.claimFirst(func(j int) bool { return isDate(s.firstCell(j)) && !clock(j) })
	}
	for _, name := range timeNames {
		if r.time == none {
			r.time = r.claimFirst(named(name))
		}
	}
	if r.time == none {
		r.time = r.claimFirst(func(j int) bool { return clock(j) || isCompactDate(s.firstCell(j)) })
	}
	if r.time == none {
		r.time = r.claimFirst(func(j int) bool { return s.isIndex(j) && isValue(s.firstCell(j)) })
	}
	if r.time == none {
		return
	}
	if first := s.firstCell(r.time); baseName(s.names[r.time]) == "year" && !isDate(first) {
		r.parts = map[string]int{"year": r.time}
		for _, part := range dateParts[1:] {
			if j := r.claimFirst(func(j int) bool { return baseName(s.names[j]) == part }); j != none {
				r.parts[part] = j
			}
		}
	} else if !strings.Contains(first, ":") {
		r.clock = r.claimFirst(clock)
	}
}

// isIndex reports whether column j is the index of a data frame, which has no name.
func (s *sheet) isIndex(j int) bool {
	return j == 0 && s.names[0] == "" && slices.ContainsFunc(s.names, func(name string) bool { return name != "" })
}

func (s *sheet) repeats(j int) bool {
	seen := map[string]bool{}
	for _, row := range s.rows {
		if row.cell(j) != "" && seen[row.cell(j)] {
			return true
		}
		seen[row.cell(j)] = true
	}
	return false
}

// isMeasured reports whether column j is an observation by default: it holds
// values, and they neither number the rows nor give their time.
func (s *sheet) isMeasured(j int, timed bool) bool {
	name := baseName(s.names[j])
	if s.isIndex(j) || name == "id" || name == "index" || isDate(s.firstCell(j)) || timed && slices.Contains(dateParts, name) {
		return false
	}
	return slices.ContainsFunc(s.rows, func(row record) bool { return isNumeric(row.cell(j)) && !isComment(row) })
}

// dropTotals removes a last row that sums up the others.
func (s *sheet) dropTotals() {
	last := len(s.rows) - 1
	for j, cell := range s.rows[last].cells {
		if last > 0 && slices.Contains(totals, strings.TrimSuffix(fold(cell), ":")) &&
			!slices.ContainsFunc(s.rows[:last], func(row record) bool { return row.cell(j) == cell }) {
			s.rows = s.rows[:last]
			return
		}
	}
}

// cleanRows removes comments and settles empty rows. Where rows are placed by
// their order alone, an empty one may be a step without observations.
func (s *sheet) cleanRows(byOrder bool) error {
	rows := make([]record, 0, len(s.rows))
	for i, row := range s.rows {
		if row.width() > len(s.names) && !isComment(row) {
			return lineError(row.line, "the row has %d cells, and the table %d columns; quote cells that hold a %q, or set Options.Delimiter or Options.HeaderLine", row.width(), len(s.names), s.Delimiter)
		}
		// Only in a table of one column does a bare line have as many cells as a row.
		empty, line := 0, row.line
		if len(s.names) == 1 && i > 0 {
			line = s.rows[i-1].line + 1
			empty = row.line - line
		}
		isRow := !isComment(row) && (row.width() > 0 || len(s.names) == 1)
		if !isRow && len(row.cells) > 1 && row.width() == 0 {
			empty++
		}
		if byOrder && empty > 0 && s.EmptyRows == RefuseEmpty {
			return lineError(line, "without a time column, an empty row could be a missing step or a spacer; write NA in it, remove it, or set Options.EmptyRows")
		}
		for ; byOrder && s.EmptyRows == KeepEmpty && empty > 0; empty-- {
			rows = append(rows, record{line: line})
		}
		if isRow {
			rows = append(rows, row)
		}
	}
	if s.rows = rows; len(rows) == 0 {
		return errNoRows
	}
	return nil
}
