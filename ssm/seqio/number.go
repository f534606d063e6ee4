package seqio

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// missingSpellings are in lower case.
var missingSpellings = []string{
	"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none", "nil", "missing", `\n`, ".", "..", "?", "-", "--", "–", "—",
}

func (s *sheet) isMissing(cell string) bool {
	is := func(spelling string) bool { return strings.EqualFold(cell, spelling) }
	return slices.ContainsFunc(missingSpellings, is) || slices.ContainsFunc(s.Missing, is)
}

func hasDigit(cell string) bool { return strings.ContainsAny(cell, "0123456789") }

// isValue reports whether a cell is meant as a number or a date, and not as a word.
func isValue(cell string) bool { return isNumeric(cell) || isDate(cell) }

// isNumeric reports whether a cell is meant as a number, even a faulty one such as
// "12 kg". "10m wind" and "2nd" are words.
func isNumeric(cell string) bool {
	if v, ok := parseNumber(cell, '.'); ok {
		return !math.IsNaN(v)
	}
	if strings.HasPrefix(cell, textMark) || !strings.ContainsFunc(cell, unicode.IsDigit) {
		return false
	}
	first, _ := utf8.DecodeRuneInString(cell)
	return !unicode.IsLetter(first) && !gluedWord.MatchString(cell)
}

var (
	gluedWord = regexp.MustCompile(`^\d+(\pL+[ _]\pL|_|st|nd|rd|th)|^[#(\[].*\pL`)
	// grouped matches numbers with separators of thousands, by decimal mark.
	grouped = map[rune]*regexp.Regexp{
		'.': regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([,'’\p{Zs}]\d{3})+(\.\d*)?$`),
		',': regexp.MustCompile(`^[-+]?[1-9]\d{0,2}([.'’\p{Zs}]\d{3})+(,\d*)?$`),
	}
)

// parseNumber reads a number with the given decimal mark, or a truth value.
func parseNumber(cell string, mark rune) (float64, bool) {
	// Most cells are plain. ParseFloat alone would also take Go's 1_0 and 0x1p2.
	if mark == '.' || !strings.Contains(cell, ".") {
		plain := cell
		if mark == ',' {
			plain = strings.Replace(cell, ",", ".", 1)
		}
		if v, err := strconv.ParseFloat(plain, 64); err == nil && !strings.ContainsAny(cell, "_xX") {
			return v, true
		}
	}
	switch {
	case strings.EqualFold(cell, "true"):
		return 1, true
	case strings.EqualFold(cell, "false"):
		return 0, true
	case !hasDigit(cell):
		return 0, false
	}
	cell = strings.ReplaceAll(cell, "−", "-")
	isGrouped := len(cell) > 4 && grouped[mark].MatchString(cell)
	v, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		switch {
		case r == mark:
			return '.'
		case '0' <= r && r <= '9' || strings.ContainsRune("+-eE", r):
			return r
		case isGrouped:
			return -1
		}
		return '?'
	}, cell), 64)
	return v, err == nil
}

// markOf returns the decimal mark that column j shows, or 0. In that case
// doubtful is the first row, if any, whose value depends on the mark.
func (s *sheet) markOf(j int) (mark rune, doubtful *record) {
	for i, row := range s.rows {
		if !strings.ContainsAny(row.cell(j), ".,") {
			continue
		}
		_, point := parseNumber(row.cell(j), '.')
		_, comma := parseNumber(row.cell(j), ',')
		switch {
		case point && comma && doubtful == nil:
			doubtful = &s.rows[i]
		case point && !comma:
			return '.', nil
		case comma && !point:
			return ',', nil
		}
	}
	return 0, doubtful
}

// decimalMarks returns the marks of the given columns, by column index. A column
// that does not show its own has that of the others.
func (s *sheet) decimalMarks(columns []int) (map[int]rune, error) {
	marks, shown := map[int]rune{}, map[rune]bool{}
	doubts := map[int]*record{}
	for _, j := range columns {
		if marks[j] = s.Decimal; marks[j] == 0 {
			marks[j], doubts[j] = s.markOf(j)
		}
		shown[marks[j]] = true
	}
	for _, j := range columns {
		row := doubts[j]
		switch {
		case marks[j] != 0:
		case row != nil && shown[','] && !shown['.']:
			marks[j] = ','
		case row == nil || shown['.'] && !shown[','] || s.Delimiter != ';' && !shown[','] && !strings.Contains(row.cell(j), ","):
			marks[j] = '.'
		default:
			return nil, s.cellError(*row, j, "has either a decimal mark or a separator of thousands; set Options.Decimal to '.' or ','")
		}
	}
	return marks, nil
}

// numberReader reads the cells of one column.
type numberReader struct {
	*sheet
	column int
	mark   rune
	// codes are the numbers among Options.Missing, so that -999 covers -999.0.
	codes []float64
}

func (s *sheet) numbers(j int, mark rune) numberReader {
	n := numberReader{sheet: s, column: j, mark: mark}
	for _, spelling := range s.Missing {
		if v, ok := parseNumber(spelling, '.'); ok {
			n.codes = append(n.codes, v)
		}
	}
	return n
}

// read returns the finite value of a row, or NaN if it is missing.
func (n numberReader) read(row record) (float64, error) {
	if n.column >= len(row.cells) && row.width() > 0 {
		return 0, lineError(row.line, "the row ends before %.40q", n.name(n.column))
	}
	v, ok := parseNumber(row.cell(n.column), n.mark)
	switch {
	case ok && !math.IsInf(v, 0) && !slices.Contains(n.codes, v):
		return v, nil
	case ok && slices.Contains(n.codes, v) || n.isMissing(row.cell(n.column)):
		return math.NaN(), nil
	}
	return 0, n.cellError(row, n.column, "is not a finite number with the decimal mark %q; correct it, list it in Options.Missing, or leave the column out of Options.Observations", n.mark)
}
