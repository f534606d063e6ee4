package seqio

import (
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
	wordyNumbers = slices.Concat(truths, falsehoods, strings.Fields("inf -inf +inf infinity -infinity +infinity"))
	gluedWord    = regexp.MustCompile(`^\d+(\pL+[ _]\pL|_|st|nd|rd|th)|^[#(\[].*\pL`)
)

// isNumeric reports whether a cell is meant as a number, even a faulty one such as
// "12 kg". "10m wind" and "2nd" are words.
func isNumeric(cell string) bool {
	if !strings.ContainsFunc(cell, unicode.IsDigit) {
		// An amount of zero, "- €", has no digit either.
		return isAmong(cell, wordyNumbers) || strings.Contains(cell, "-") && isNumber(cell)
	}
	if first, _ := utf8.DecodeRuneInString(cell); unicode.IsLetter(first) || strings.HasPrefix(cell, textMark) {
		return len(cell) > 4 && cell[3] == ' ' && slices.Contains(currencyCodes, cell[:3]) && isNumber(cell)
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
