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

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/ssm"
)

// delimited is a table of text, cut into cells.
//
// It cuts ordinary lines itself and keeps only offsets, because encoding/csv alone
// takes longer over a table of numbers than all of ReadCSV does. It leaves to that
// package each row that has a quote or a line break within quotes.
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
	// joined says that a cell has the delimiter in it, or may have.
	joined bool
	// isPart says that the text may begin within quotes, so that nothing is left to encoding/csv.
	isPart bool

	rest   strings.Reader
	buffer *bufio.Reader
	quoted *csv.Reader
}

// countCells counts the line ends of a text, and the most cells that they and its delimiters can end.
func countCells(text string, delimiter rune) (lines, cells int) {
	lines = strings.Count(text, "\n")
	return lines, lines + strings.Count(text, string(delimiter))
}

// newDelimited returns a table of which nothing is cut yet, unless it has more than maxCells.
func newDelimited(text string, delimiter rune, maxCells int) (d *delimited, lines int, err error) {
	lines, cells := countCells(text, delimiter)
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
	guessed := o.Delimiter == 0
	if guessed {
		o.Delimiter = findDelimiter(text)
	}
	d, lines, err := newDelimited(text, o.Delimiter, o.MaxCells)
	if err != nil {
		return nil, err
	}
	s := &sheet{Options: o, source: d, rowWord: "line"}
	d.lines = skip
	if s.rows, err = d.cutAll(make([]row, 0, lines), o.Workers); err != nil {
		return nil, err
	}
	all := s.rows
	if err := s.takeHeader(); err != nil {
		return nil, err
	}
	if guessed && o.Delimiter == ',' {
		if err := s.checkCommas(d, all); err != nil {
			return nil, err
		}
	}
	s.pointsOnly = o.Delimiter == ',' && len(s.names) > 1 && !d.joined
	return s, nil
}

var errHardRow = errors.New("the row needs encoding/csv")

// cutAll appends all the rows. Workers take a part each, which is sound if every row is one line.
func (d *delimited) cutAll(rows []row, workers int) (_ []row, err error) {
	const head, leastPart = 1 << 12, 1 << 17
	if rows, err = d.cutTo(rows, min(head, len(d.text))); err != nil || d.offset >= len(d.text) {
		return rows, err
	}
	size := len(d.text) - d.offset
	workers = parallel.Workers(workers, max(size/leastPart, 1))
	if workers == 1 || d.delimiter >= utf8.RuneSelf {
		return d.cutTo(rows, len(d.text))
	}
	// Each part appends to the whole's bounds and rows, after room for the parts before it.
	type part struct {
		*delimited
		rows []row
		end  int
	}
	var parts []part
	offset, line, bounds, room := d.offset, d.lines, d.bounds, rows
	for {
		p := part{
			&delimited{text: d.text, delimiter: d.delimiter, bounds: bounds, offset: offset, lines: line, quote: -1, isPart: true},
			room[len(room):], min(d.find('\n', min(offset+size/workers, len(d.text)))+1, len(d.text)),
		}
		if parts = append(parts, p); p.end == len(d.text) {
			break
		}
		lines, cells := countCells(d.text[offset:p.end], d.delimiter)
		offset, line, bounds, room = p.end, line+lines, bounds[:len(bounds)+cells+lines], room[:len(room)+lines]
	}
	err = parallel.For(workers, len(parts), func(_, i int) (err error) {
		parts[i].rows, err = parts[i].cutTo(parts[i].rows, parts[i].end)
		return err
	})
	if errors.Is(err, errHardRow) {
		return d.cutTo(rows, len(d.text))
	}
	for _, p := range parts {
		rows, d.bounds, d.joined = append(rows, p.rows...), p.bounds, d.joined || p.joined
	}
	return rows, err
}

// cutTo appends the rows that begin before end.
func (d *delimited) cutTo(rows []row, end int) ([]row, error) {
	for d.offset < end {
		r, err := d.next()
		if err != nil {
			return nil, err
		}
		if r.cells > maxColumns {
			return nil, lineError(int(r.line), "the row has %d cells, and a table at most %d columns", r.cells, maxColumns)
		}
		if r.cells > 0 {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// next cuts the next row. It has no cells if its line is blank, or the fence of a code block.
func (d *delimited) next() (r row, err error) {
	start := d.offset
	end := d.find('\n', start)
	d.offset, d.lines = end+1, d.lines+1
	line := d.text[start:end]
	if line != "" && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	r = row{line: int32(d.lines), at: uint32(len(d.bounds))}
	if line == "" || line[0] == ' ' && strings.Trim(line, " ") == "" || line[0] == '`' && strings.HasPrefix(line, "```") {
		return r, nil
	}
	if d.delimiter < utf8.RuneSelf {
		r.cells = d.cut(start, start+len(line))
	}
	if d.quote < start {
		d.quote = d.find('"', start)
	}
	if r.cells > 0 && d.quote < end {
		r.cells = d.joinQuoted(r)
	}
	if r.cells == 0 {
		if d.isPart {
			return r, errHardRow
		}
		d.bounds, d.joined = d.bounds[:r.at], true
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
	text, delimiter, bounds, first, i := d.text, byte(d.delimiter), d.bounds, len(d.bounds), start
	bounds = append(bounds, uint32(start))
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
	bounds = append(bounds, uint32(end+1))
	d.bounds = d.bounds[:len(bounds)] // There was room, and setting only a length needs no write barrier.
	return int32(len(bounds) - first - 1)
}

// joinQuoted removes the bounds of the last row that lie within quotes, and returns its number
// of cells. That is 0 unless each cell that begins with a quote ends with the next one.
func (d *delimited) joinQuoted(r row) (cells int32) {
	bounds := d.bounds[r.at:]
	last := len(bounds) - 1
	for j := 0; j < last; j++ {
		start := bounds[j]
		if inner, ok := strings.CutPrefix(trim(d.text[start:bounds[j+1]-1]), `"`); ok {
			quote := strings.IndexByte(inner, '"')
			for ; quote < 0 && j+1 < last; quote = strings.IndexByte(inner, '"') {
				j, d.joined = j+1, true
				inner = trim(d.text[bounds[j] : bounds[j+1]-1])
			}
			if quote < 0 || quote != len(inner)-1 {
				return 0
			}
		}
		bounds[cells], cells = start, cells+1
	}
	bounds[cells], d.bounds = bounds[last], d.bounds[:int(r.at)+int(cells)+1]
	return cells
}

// trim is strings.TrimSpace, but quick for the cells that need none.
func trim(cell string) string {
	if cell == "" || cell[0]-'!' <= '~'-'!' && cell[len(cell)-1]-'!' <= '~'-'!' {
		return cell
	}
	return strings.TrimSpace(cell)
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
	if slices.ContainsFunc(cells, func(cell string) bool { return d.holdsRows(cell, len(cells)) }) && slices.ContainsFunc(cells, isValue) {
		return 0, errors.New("a quote opens here that takes in the rows below")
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

// holdsRows reports whether a cell has values in it, and for each of its line breaks the
// delimiters of one row. Two stray quotes in a column, such as ditto marks, give such a cell.
func (d *delimited) holdsRows(cell string, cells int) bool {
	lines := strings.Count(cell, "\n")
	return lines > 0 && cells > 1 && strings.Count(cell, string(d.delimiter)) == lines*(cells-1) &&
		slices.ContainsFunc(strings.FieldsFunc(cell, func(r rune) bool { return r == d.delimiter || r == '\n' }), isValue)
}

// locate returns the text that holds a row's cells, their bounds, and the offset of that text.
func (d *delimited) locate(r row) (text string, bounds []uint32, base uint32) {
	if bounds = d.bounds[r.at:][:r.cells+1]; int(bounds[0]) >= len(d.text) {
		return d.unquoted.String(), bounds, uint32(len(d.text))
	}
	return d.text, bounds, 0
}

// raw returns the cells of a row with what stands between them.
func (d *delimited) raw(r row) string {
	text, bounds, base := d.locate(r)
	return trim(text[bounds[0]-base : bounds[r.cells]-base-1])
}

func (d *delimited) cell(r row, j int) string {
	if j >= int(r.cells) {
		return ""
	}
	text, bounds, base := d.locate(r)
	cell := trim(text[bounds[j]-base : bounds[j+1]-base-1])
	if base == 0 && len(cell) > 1 && cell[0] == '"' {
		return trim(cell[1 : len(cell)-1])
	}
	return cell
}

func (d *delimited) plain(dst []float64, rows []row, columns []int, marks []byte) {
	marks = marks[:len(columns)]
	for i, r := range rows {
		text, bounds, base := d.locate(r)
		for k, j := range columns {
			v, ok := 0.0, j+1 < len(bounds)
			if ok {
				v, ok = parsePlain(text[bounds[j]-base:bounds[j+1]-base-1], marks[k])
			}
			if !ok { // It may be in quotes, or have spaces around it.
				if v, ok = parsePlain(d.cell(r, j), marks[k]); !ok {
					v = math.NaN()
				}
			}
			dst[i*len(columns)+k] = v
		}
	}
}
