package seqio

import (
	"cmp"
	"slices"
	"strings"
)

// markEvidence is what a column shows of its decimal mark.
type markEvidence struct {
	mark byte
	// If there is no mark, doubtful is the first row, if any, whose value depends on it,
	// and hasWhole says that another has a number without a mark.
	doubtful *row
	hasWhole bool
}

// consider reports whether a cell settles the mark.
func (e *markEvidence) consider(r row, cell string) bool {
	number, _ := cutUnit(cell)
	last := strings.LastIndexFunc(number, func(c rune) bool { return c == '.' || c == ',' })
	if last < 0 {
		e.hasWhole = e.hasWhole || hasDigit(number) && number != "0"
		return false
	}
	// Whole columns look like 12.345, and are not worth parsing twice.
	if whole := strings.TrimPrefix(number[:last], "-"); e.doubtful != nil && len(number)-last == 4 && len(whole) >= 1 && len(whole) <= 3 && whole[0] != '0' {
		return false
	}
	_, point := parseNumber(number, '.')
	_, comma := parseNumber(number, ',')
	switch {
	case point && comma && e.doubtful == nil:
		e.doubtful = new(r)
	case point && !comma:
		e.mark = '.'
	case comma && !point:
		e.mark = ','
	}
	return e.mark != 0
}

// decimalMarks returns the marks of the given columns, by column index, and that of
// the table. A column that does not show its own has that of the others.
func (s *sheet) decimalMarks(columns []int) (marks []byte, usual byte, err error) {
	if s.Decimal != 0 || s.pointsOnly {
		usual = byte(cmp.Or(s.Decimal, '.'))
		return slices.Repeat([]byte{usual}, len(s.names)), usual, nil
	}
	evidence := make([]markEvidence, len(s.names))
	s.scan(columns, func(r row, j int, cell string) bool { return evidence[j].consider(r, cell) })
	shown := func(mark byte) bool {
		return slices.ContainsFunc(evidence, func(e markEvidence) bool { return e.mark == mark })
	}
	points, commas := shown('.'), shown(',')
	if usual = '.'; !points && (commas || s.Delimiter == ';') {
		usual = ','
	}
	// Where dates are written 31.01.2024, a thousand is written 1.000.
	dottedDates := slices.ContainsFunc(s.columns, func(c column) bool { return c.dated && strings.Count(c.first, ".") == 2 })
	commaSeparated := s.Delimiter == ',' && len(s.names) > 1
	marks = make([]byte, len(s.names))
	for _, j := range columns {
		switch e := evidence[j]; {
		case e.mark != 0:
			marks[j] = e.mark
		case e.doubtful == nil || points != commas:
			marks[j] = usual
		case !commas && s.Delimiter != ';' && !strings.Contains(s.cell(*e.doubtful, j), ",") && (commaSeparated || !e.hasWhole && !dottedDates):
			marks[j] = '.'
		default:
			return nil, 0, s.cellError(*e.doubtful, j, "has either a decimal mark or a separator of thousands; set Options.Decimal to '.' or ','")
		}
	}
	return marks, usual, nil
}
