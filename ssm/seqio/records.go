package seqio

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/latent/latent/ssm"
)

// sampleSize is the number of rows from which a file's layout is judged.
const sampleSize = 200

// record is one row of a file, with its cells trimmed.
type record struct {
	line  int
	cells []string
}

// cell returns cell j, which is empty past the end of the row.
func (r record) cell(j int) string {
	if j < len(r.cells) {
		return r.cells[j]
	}
	return ""
}

// width returns the number of cells up to the last that is not empty.
func (r record) width() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("%w: line %d: %s", ssm.ErrData, line, fmt.Sprintf(format, args...))
}

var (
	// delimiterHint is the first line with which Excel is told the delimiter.
	delimiterHint = regexp.MustCompile(`\A"?sep=(.)"?\n`)
	// asides are lines that hold no cells: spaces, or the fence of a code block.
	asides = regexp.MustCompile("^( +|```[a-z]*)$")
)

// readText returns r's text with every line ending in "\n" alone.
func readText(r io.Reader, o Options) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(o.MaxBytes)+1))
	if err != nil {
		return "", err
	}
	if len(data) > o.MaxBytes {
		return "", tooManyBytes(o)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return "", fmt.Errorf("%w: %w", ssm.ErrData, err)
	}
	if i := bytes.IndexByte(data, 0); i >= 0 {
		return "", lineError(1+bytes.Count(data[:i], []byte("\n")), "a NUL byte, so this is not text; save the table as CSV in UTF-8")
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n"), nil
}

func tooManyBytes(o Options) error {
	return fmt.Errorf("%w: the input is larger than Options.MaxBytes, %d", ssm.ErrData, o.MaxBytes)
}

// readRecords returns the rows of r from the header line on, and their delimiter.
func readRecords(r io.Reader, o Options) ([]record, rune, error) {
	text, err := readText(r, o)
	if err != nil {
		return nil, 0, err
	}
	delimiter, skip := o.Delimiter, max(o.HeaderLine-1, 0)
	if hint := delimiterHint.FindStringSubmatch(text[:min(len(text), 16)]); hint != nil {
		if skip = max(skip, 1); delimiter == 0 {
			delimiter = []rune(hint[1])[0]
		}
	}
	for i := 0; i < skip && text != ""; i++ {
		_, text, _ = strings.Cut(text, "\n")
	}
	if delimiter == 0 {
		delimiter = findDelimiter(text)
	}
	lines := strings.Count(text, "\n")
	if cells := lines + strings.Count(text, string(delimiter)); cells > o.MaxCells {
		return nil, 0, fmt.Errorf("%w: the table has %d cells, more than Options.MaxCells, %d", ssm.ErrData, cells, o.MaxCells)
	}
	records := make([]record, 0, lines+1)
	for reader := newReader(text, delimiter); ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, delimiter, nil
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, 0, lineError(skip+syntax.StartLine, "%v; a cell with quotes in it goes in quotes, with its own doubled", syntax.Err)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("%w: delimiter %q: %w", ssm.ErrSettings, delimiter, err)
		}
		line, _ := reader.FieldPos(0)
		if len(cells) == 1 && asides.MatchString(cells[0]) {
			continue
		}
		for j := range cells {
			cells[j] = strings.TrimSpace(cells[j])
		}
		if delimiter == ' ' && cells[0] == "#" && len(cells) > 1 {
			cells = slices.Replace(cells, 0, 2, "# "+cells[1]) // The mark of a comment is no cell.
		}
		records = append(records, record{skip + line, cells})
	}
}

func newReader(text string, delimiter rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = delimiter, -1
	// Trimming would swallow the tab that follows an empty cell.
	reader.TrimLeadingSpace = delimiter != '\t'
	return reader
}

// findDelimiter returns the delimiter that cuts the most numbers and dates out of
// the first rows, and leaves the fewest other delimiters inside cells.
func findDelimiter(text string) rune {
	text = text[:min(len(text), 1<<20)]
	best, bestScore := ',', 0
	for i, delimiter := range ",;\t| " {
		others, score := ";\t|", 0
		if delimiter == ' ' {
			others += ","
		}
		reader := newReader(text, delimiter)
		for range sampleSize {
			cells, _ := reader.Read() // The full reading reports faults.
			if delimiter == ' ' && slices.ContainsFunc(cells, func(c string) bool { return strings.ContainsAny(c, others) }) {
				continue
			}
			for _, cell := range cells {
				if strings.ContainsAny(cell, others) {
					score--
				} else if cleanValue.MatchString(strings.TrimSpace(cell)) {
					score += 2
				}
			}
		}
		if i == 0 || score > bestScore {
			best, bestScore = delimiter, score
		}
	}
	return best
}

// cleanValue matches one number or one numeric date, with or without a time.
var cleanValue = regexp.MustCompile(`^[-+−]?[.,]?\d[-+\d.,/:eETZQ]*( \d+:[-+\d:.Z]+)?$`)
