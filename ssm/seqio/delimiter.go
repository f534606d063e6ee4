package seqio

import (
	"math"
	"slices"
	"strings"
)

// findDelimiter returns the delimiter that cuts the most numbers and dates out of
// the first rows, and leaves the fewest other delimiters inside cells.
func findDelimiter(text string) rune {
	const enoughBytes, maxBytes = 16 << 10, 1 << 20
	for strings.HasPrefix(text, "# ") || strings.HasPrefix(text, "#\n") || strings.HasPrefix(text, "#\r") {
		_, text, _ = strings.Cut(text, "\n")
	}
	size, lines := 0, 0
	for line := range strings.Lines(text) {
		if size, lines = size+len(line), lines+1; lines == maxSample || lines >= minSample && size > enoughBytes {
			break
		}
	}
	text = text[:min(size, maxBytes)]
	present := slices.DeleteFunc([]rune(";\t| "), func(r rune) bool { return !strings.ContainsRune(text, r) })
	if len(present) == 0 {
		return ','
	}
	best, bestScore := ',', delimiterScore(text, ',')
	for _, delimiter := range present {
		if score := delimiterScore(text, delimiter); score > bestScore {
			best, bestScore = delimiter, score
		}
	}
	return best
}

func delimiterScore(text string, delimiter rune) (score int) {
	isOther := func(c rune) bool { return c == ';' || c == '\t' || c == '|' }
	d, _, _ := newDelimited(text, delimiter, math.MaxInt)
	for d.offset < len(text) {
		start := d.offset
		r, _ := d.next() // The full reading reports faults.
		if delimiter == ' ' && strings.ContainsAny(text[start:min(d.offset, len(text))], ",;\t|") {
			continue
		}
		for j := range int(r.width) {
			if cell := d.cell(r, j); isBareValue(cell) {
				score++
			} else if strings.ContainsFunc(cell, isOther) {
				score--
			} else if isNumber(cell) {
				score++
			}
		}
	}
	return score
}

// checkCommas refuses to cut rows at their commas if each, as 1,5 does, makes one number as
// well. Names settle it, unless they are spaced as a title is: "Sales, net". all includes their row.
func (s *sheet) checkCommas(d *delimited, all []row) error {
	if s.headerLine > 0 {
		header := all[slices.IndexFunc(all, func(r row) bool { return int(r.line) == s.headerLine })]
		if !strings.Contains(d.raw(header), ", ") {
			return nil
		}
	}
	first := slices.IndexFunc(s.rows, func(r row) bool { return r.width > 1 })
	needsCutting := func(r row) bool { return r.width > 1 && !isNumber(d.raw(r)) }
	if first < 0 || slices.ContainsFunc(s.rows, needsCutting) {
		return nil
	}
	return s.rowError(s.rows[first], "%.40q could be one number or several, as could each row; set Options.Delimiter to ';' for one column, or to ',' to cut them", d.raw(s.rows[first]))
}

// isBareValue reports whether a cell looks like one number, or one numeric date with or without a time.
func isBareValue(cell string) bool {
	cell = strings.TrimPrefix(cell, "−")
	if i := strings.IndexByte(cell, ' '); i >= 0 && !strings.Contains(cell[i:], ":") {
		return false
	}
	digits := 0
	for i := range len(cell) {
		switch c := cell[i]; c {
		case '-', '+', '.', ',':
		case '/', ':', 'e', 'E', 'T', 'Z', 'Q', ' ':
			if digits == 0 {
				return false
			}
		default:
			if digits++; !isDigit(c) {
				return false
			}
		}
	}
	return digits > 0
}
