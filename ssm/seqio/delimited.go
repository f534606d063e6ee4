package seqio

import (
	"bufio"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/latent/latent/ssm"
)

// delimited is a table of text, cut into cells.
//
// It cuts ordinary lines itself and keeps only offsets, because encoding/csv alone
// takes longer over a table of numbers than all of ReadCSV does. It leaves to that
// package each row that has a delimiter, a quote or a line break within quotes.
type delimited struct {
	text      string
	delimiter rune
	// bounds holds the offset of each cell of a row, and then the one past the
	// delimiter that would follow the last.
	bounds []uint32
	// unquoted holds the cells that encoding/csv has read. Their offsets go on after the text's.
	unquoted strings.Builder

	// The next row begins at this offset, after this many lines.
	offset, lines int
	// quote is the offset of the next quote, unless that lies behind.
	quote int

	rest   strings.Reader
	buffer *bufio.Reader
	quoted *csv.Reader
}

// newDelimited returns a table of which nothing is cut yet, unless it has more than maxCells.
func newDelimited(text string, delimiter rune, maxCells int) (d *delimited, lines int, err error) {
	lines = strings.Count(text, "\n")
	cells := lines + strings.Count(text, string(delimiter))
	if cells > maxCells {
		return nil, 0, fmt.Errorf("%w: the table has %d cells, more than Options.MaxCells, %d", ssm.ErrData, cells, maxCells)
	}
	return &delimited{text: text, delimiter: delimiter, quote: -1, bounds: make([]uint32, 0, cells+lines+2)}, lines + 1, nil
}

// delimiterHint is the first line with which Excel is told the delimiter.
var delimiterHint = regexp.MustCompile(`\A"?sep=([^"\r\n\x{FFFD}])"?\r?\n`)

// readSheet cuts the input's text into rows, and finds their header.
func (in *input) readSheet() (*sheet, error) {
	text, err := in.text()
	if err != nil {
		return nil, err
	}
	o, skip := in.Options, max(in.HeaderLine-1, 0)
	if hint := delimiterHint.FindStringSubmatch(text[:min(len(text), 16)]); hint != nil {
		if skip = max(skip, 1); o.Delimiter == 0 {
			o.Delimiter, _ = utf8.DecodeRuneInString(hint[1])
		}
	}
	for i := 0; i < skip && text != ""; i++ {
		_, text, _ = strings.Cut(text, "\n")
	}
	if o.Delimiter == 0 {
		o.Delimiter = findDelimiter(text)
	}
	d, lines, err := newDelimited(text, o.Delimiter, o.MaxCells)
	if err != nil {
		return nil, err
	}
	s := &sheet{Options: o, source: d, rowWord: "line", rows: make([]row, 0, lines)}
	for d.lines = skip; d.offset < len(text); {
		r, err := d.next()
		if err != nil {
			return nil, err
		}
		if r.cells > maxColumns {
			return nil, s.rowError(r, "the row has %d cells, and a table at most %d columns", r.cells, maxColumns)
		}
		if r.cells > 0 {
			s.rows = append(s.rows, r)
		}
	}
	if err := s.takeHeader(); err != nil {
		return nil, err
	}
	s.pointsOnly = o.Delimiter == ',' && len(s.names) > 1 && d.unquoted.Len() == 0
	return s, nil
}

// next cuts the next row. It has no cells if its line is blank, or the fence of a code block.
func (d *delimited) next() (r row, err error) {
	start := d.offset
	end := d.find('\n', start)
	d.offset, d.lines = end+1, d.lines+1
	line := strings.TrimSuffix(d.text[start:end], "\r")
	r = row{line: int32(d.lines), at: uint32(len(d.bounds))}
	if line == "" || line[0] == ' ' && strings.Trim(line, " ") == "" || strings.HasPrefix(line, "```") {
		return r, nil
	}
	if d.delimiter < utf8.RuneSelf {
		r.cells = d.cut(start, start+len(line))
	}
	if d.quote < start {
		d.quote = d.find('"', start)
	}
	if r.cells == 0 || d.quote < end && !d.hasSimpleQuotes(r) {
		d.bounds = d.bounds[:r.at]
		if r.cells, err = d.unquote(start); err != nil {
			return row{}, lineError(int(r.line), "%v; a cell with quotes in it goes in quotes, with its own doubled", err)
		}
	}
	if !isDigit(line[0]) && isComment(d.cell(r, 0)) {
		if d.delimiter == ' ' && r.cells > 1 && d.cell(r, 0) == "#" { // The mark of a comment is no cell.
			d.bounds, r.cells = slices.Delete(d.bounds, int(r.at)+1, int(r.at)+2), r.cells-1
		}
		r.width = commentWidth
		return r, nil
	}
	for r.width = r.cells; !isDigit(line[len(line)-1]) && r.width > 0 && d.cell(r, int(r.width)-1) == ""; {
		r.width--
	}
	return r, nil
}

// find returns the offset of the first c from start on, or else that of the end.
func (d *delimited) find(c byte, start int) int {
	if i := strings.IndexByte(d.text[start:], c); i >= 0 {
		return start + i
	}
	return len(d.text)
}

// cut appends the bounds of a line as if it had no quotes, and returns its number of cells.
func (d *delimited) cut(start, end int) int32 {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	text, delimiter, first := d.text, byte(d.delimiter), len(d.bounds)
	bounds, i := append(d.bounds, uint32(start)), start
	// In eight bytes at a time, the top bit of each delimiter is set, and no other.
	for ; i < end && i+8 <= len(text); i += 8 {
		other := binary.LittleEndian.Uint64([]byte(text[i:i+8])) ^ ones*uint64(delimiter)
		found := ^(other&lows + lows | other | lows)
		for found &= math.MaxUint64 >> (8 * uint(max(i+8-end, 0))); found != 0; found &= found - 1 {
			bounds = append(bounds, uint32(i+1+bits.TrailingZeros64(found)/8))
		}
	}
	for ; i < end; i++ {
		if text[i] == delimiter {
			bounds = append(bounds, uint32(i+1))
		}
	}
	if delimiter == ' ' { // Only the first of a run of spaces ends a cell.
		kept := slices.DeleteFunc(bounds[first+1:], func(next uint32) bool { return int(next) == start+1 || text[next-2] == ' ' })
		bounds = bounds[:first+1+len(kept)]
	}
	d.bounds = append(bounds, uint32(end+1))
	return int32(len(bounds) - first)
}

// hasSimpleQuotes reports whether each cell that begins with a quote ends with the next one.
func (d *delimited) hasSimpleQuotes(r row) bool {
	for j := range int(r.cells) {
		cell := strings.TrimSpace(d.text[d.bounds[int(r.at)+j] : d.bounds[int(r.at)+j+1]-1])
		if inner, ok := strings.CutPrefix(cell, `"`); ok && (inner == "" || strings.IndexByte(inner, '"') != len(inner)-1) {
			return false
		}
	}
	return true
}

// unquote has encoding/csv read the row that begins at start, appends its bounds,
// and returns its number of cells.
func (d *delimited) unquote(start int) (int32, error) {
	if d.quoted == nil {
		d.buffer = bufio.NewReader(nil)
		d.quoted = csv.NewReader(d.buffer)
		d.quoted.Comma, d.quoted.FieldsPerRecord, d.quoted.ReuseRecord = d.delimiter, -1, true
		// Trimming would swallow the tab that follows an empty cell.
		d.quoted.TrimLeadingSpace = d.delimiter != '\t'
	}
	before := d.quoted.InputOffset()
	// The reader goes on from its buffer, unless rows have been cut without it.
	if len(d.text)-d.rest.Len()-d.buffer.Buffered() != start {
		d.rest.Reset(d.text[start:])
		d.buffer.Reset(&d.rest)
	}
	cells, err := d.quoted.Read()
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		return 0, syntax.Err
	}
	d.offset = start + int(d.quoted.InputOffset()-before)
	d.lines += strings.Count(strings.TrimSuffix(d.text[start:d.offset], "\n"), "\n")
	for _, cell := range cells {
		d.bounds = append(d.bounds, uint32(len(d.text)+d.unquoted.Len()))
		d.unquoted.WriteString(cell)
		d.unquoted.WriteByte(' ')
	}
	d.bounds = append(d.bounds, uint32(len(d.text)+d.unquoted.Len()))
	return int32(len(cells)), err
}

// locate returns the text that holds a row's cells, their bounds, and the offset of that text.
func (d *delimited) locate(r row) (text string, bounds []uint32, base uint32) {
	if bounds = d.bounds[r.at:][:r.cells+1]; int(bounds[0]) >= len(d.text) {
		return d.unquoted.String(), bounds, uint32(len(d.text))
	}
	return d.text, bounds, 0
}

func (d *delimited) cell(r row, j int) string {
	if j >= int(r.cells) {
		return ""
	}
	text, bounds, base := d.locate(r)
	cell := text[bounds[j]-base : bounds[j+1]-base-1]
	if cell == "" || isDigit(cell[0]) && isDigit(cell[len(cell)-1]) {
		return cell
	}
	if cell = strings.TrimSpace(cell); base == 0 && len(cell) > 1 && cell[0] == '"' {
		return strings.TrimSpace(cell[1 : len(cell)-1])
	}
	return cell
}

func (d *delimited) plain(dst []float64, r row, columns []int, marks []byte) bool {
	text, bounds, base := d.locate(r)
	dst, marks = dst[:len(columns)], marks[:len(columns)]
	all := true
	for k, j := range columns {
		v, ok := 0.0, j+1 < len(bounds)
		if ok {
			v, ok = parsePlain(text[bounds[j]-base:bounds[j+1]-base-1], marks[k])
		}
		if !ok {
			v, all = math.NaN(), false
		}
		dst[k] = v
	}
	return all
}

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
				score += 2
			} else if strings.ContainsFunc(cell, isOther) {
				score--
			}
		}
	}
	return score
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
