package seqio

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func (s *sheet) isMissing(cell string) bool {
	return cell == "" || !isDigit(cell[0]) && isAmong(cell, missingSpellings) || isAmong(cell, s.Missing)
}

func hasDigit(cell string) bool {
	for i := range len(cell) {
		if isDigit(cell[i]) {
			return true
		}
	}
	return false
}

// isValue reports whether a cell is meant as a number or a date, and not as a word.
func isValue(cell string) bool { return isNumeric(cell) || isDate(cell) }

var (
	infinities = strings.Fields("inf -inf +inf infinity -infinity +infinity")
	gluedWord  = regexp.MustCompile(`^\d+(\pL+[ _]\pL|_|st|nd|rd|th)|^[#(\[].*\pL`)
)

// isNumeric reports whether a cell is meant as a number, even a faulty one such as
// "12 kg". "10m wind" and "2nd" are words.
func isNumeric(cell string) bool {
	if !strings.ContainsFunc(cell, unicode.IsDigit) {
		return isAmong(cell, truths) || isAmong(cell, falsehoods) || isAmong(cell, infinities)
	}
	if first, _ := utf8.DecodeRuneInString(cell); unicode.IsLetter(first) || strings.HasPrefix(cell, textMark) {
		_, unit := cutUnit(cell)
		return slices.Contains(currencyCodes, unit)
	}
	return isBareValue(cell) || !gluedWord.MatchString(cell)
}

// isNumber reports whether a cell is a number with one decimal mark or the other.
func isNumber(cell string) bool {
	number, _ := cutUnit(cell)
	_, point := parseNumber(number, '.')
	if point {
		return true
	}
	_, comma := parseNumber(number, ',')
	return comma
}

// parseNumber reads a number with the given decimal mark, or a truth value.
func parseNumber(cell string, mark byte) (float64, bool) {
	if v, ok := parsePlain(cell, mark); ok {
		return v, true
	}
	if !hasDigit(cell) {
		if isAmong(cell, truths) {
			return 1, true
		}
		return 0, isAmong(cell, falsehoods)
	}
	// Besides 1_0 and 0x1p2, which ParseFloat would take, this keeps out the other mark.
	// group counts the digits since the start or the last separator of thousands.
	number, group, separator := make([]byte, 0, 32), 0, rune(0)
	inWhole := true
	for _, r := range cell {
		switch {
		case '0' <= r && r <= '9':
			group++
		case r == '−':
			r = '-'
		case r == '+' || r == '-':
		case r == rune(mark) || r == 'e' || r == 'E':
			if inWhole && separator != 0 && group != 3 {
				return 0, false
			}
			if inWhole = false; r == ',' {
				r = '.'
			}
		default:
			leads := separator == 0 && group >= 1 && group <= 3 && number[len(number)-group] != '0'
			if !inWhole || !separatesThousands(r) || !leads && (r != separator || group != 3) {
				return 0, false
			}
			separator, group = r, 0
			continue
		}
		number = append(number, byte(r))
	}
	v, err := strconv.ParseFloat(string(number), 64)
	return v, err == nil && (!inWhole || separator == 0 || group == 3)
}

func separatesThousands(r rune) bool {
	return r == '.' || r == ',' || r == '\'' || r == '’' || unicode.Is(unicode.Zs, r)
}

const percent = "%"

var currencyCodes = []string{"CHF", "EUR", "GBP", "USD"}

// cutUnit splits a cell into a number and its percent or currency sign, which is empty if it
// has none. It reads the accountants' ($5) and 5- as -5, and their "- €" as 0.
func cutUnit(cell string) (number, unit string) {
	if cell == "" || isDigit(cell[0]) && isDigit(cell[len(cell)-1]) {
		return cell, ""
	}
	if number, ok := strings.CutSuffix(cell, "-"); ok && number != "" && isDigit(number[len(number)-1]) {
		return "-" + number, ""
	}
	if number, ok := strings.CutSuffix(cell, percent); ok {
		return strings.TrimSpace(number), percent
	}
	if i := strings.IndexFunc(cell, func(r rune) bool { return unicode.Is(unicode.Sc, r) }); i >= 0 {
		_, size := utf8.DecodeRuneInString(cell[i:])
		unit = cell[i : i+size]
	} else if i := slices.IndexFunc(currencyCodes, func(code string) bool { return strings.Contains(cell, code) }); i >= 0 {
		unit = currencyCodes[i]
	}
	before, after, _ := strings.Cut(cell, unit)
	if unit == "" || hasDigit(before) && hasDigit(after) {
		return cell, ""
	}
	number = strings.TrimSpace(before) + strings.TrimSpace(after)
	if inner, ok := strings.CutPrefix(number, "("); ok && strings.HasSuffix(inner, ")") {
		number = "-" + strings.TrimSpace(inner[:len(inner)-1])
	}
	if number == "-" {
		return "0", unit
	}
	if first, _ := utf8.DecodeRuneInString(number); unicode.IsLetter(first) || !hasDigit(number) || len(unit) == 3 && unit[0] < utf8.RuneSelf && !strings.Contains(cell, " ") {
		return cell, "" // a word, such as "EUR3M" or "price in $"
	}
	return number, unit
}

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

// read sets dst to the finite values of a row, or NaN for those that are missing.
func (n *numberReader) read(dst []float64, r row) (err error) {
	if n.plain(dst, r, n.indices, n.marks) && !n.special {
		return nil
	}
	for k, v := range dst {
		if math.IsNaN(v) || n.special && (n.units[k] == percent || slices.Contains(n.codes, v)) {
			if dst[k], err = n.readCell(r, k); err != nil {
				return err
			}
		}
	}
	return nil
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
