package seqio

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/npy"
	"github.com/latent/latent/ssm"
)

// textMark before a cell keeps a spreadsheet from evaluating it.
const textMark = "'"

// Column is a named column of results, with either Text or Values.
type Column struct {
	Name   string
	Text   []string
	Values []float64
	// Shape, which only [WriteNPZ] takes, makes them an array in row-major order.
	Shape []int
}

func (c Column) len() int { return len(c.Text) + len(c.Values) }

func (c Column) check(length int) error {
	if c.len() != length || len(c.Text) > 0 && len(c.Values) > 0 {
		return fmt.Errorf("%w: column %q has %d texts and %d values, want %d of one kind", ssm.ErrShape, c.Name, len(c.Text), len(c.Values), length)
	}
	return nil
}

// Columns returns the columns of m under the given names, each followed by suffix.
// It panics unless there is a name for each column.
func Columns(m mat.Matrix, names []string, suffix string) []Column {
	if _, width := m.Dims(); width != len(names) {
		panic(mat.ErrShape)
	}
	columns := make([]Column, len(names))
	for j, name := range names {
		columns[j] = Column{Name: name + suffix, Values: mat.Col(nil, j, m)}
	}
	return columns
}

// Matrix returns a copy of m as one array for [WriteNPZ].
func Matrix(name string, m mat.Matrix) Column {
	rows, cols := m.Dims()
	return Column{Name: name, Values: mat.DenseCopyOf(m).RawMatrix().Data, Shape: []int{rows, cols}}
}

var errNoColumns = fmt.Errorf("%w: there are no columns to write", ssm.ErrShape)

// WriteNPZ writes each column as an array of its name, of float64s or of Unicode
// strings, which numpy.load opens without pickles. Their lengths may differ.
// It writes nothing unless all are valid.
func WriteNPZ(w io.Writer, columns ...Column) error {
	if len(columns) == 0 {
		return errNoColumns
	}
	names, shapes := make([]string, len(columns)), make([][]int, len(columns))
	for j, c := range columns {
		if names[j], shapes[j] = c.Name, c.Shape; c.Shape == nil {
			shapes[j] = []int{c.len()}
		}
		if err := c.check(npy.Count(shapes[j])); err != nil {
			return err
		}
	}
	if err := npy.CheckNames(names); err != nil {
		return fmt.Errorf("%w: %w", ssm.ErrSettings, err)
	}
	z := npy.NewWriter(w)
	for j, c := range columns {
		if len(c.Text) > 0 {
			z.Array(c.Name, npy.Texts(c.Text, shapes[j]))
		} else {
			z.Array(c.Name, npy.Floats(c.Values, shapes[j]))
		}
	}
	return z.Close()
}

// Dialect is a way to write delimited text. The zero value has commas and decimal points.
type Dialect struct {
	Delimiter, Decimal rune
}

// WriteCSV is [Dialect.WriteCSV] with commas and decimal points.
func WriteCSV(w io.Writer, columns ...Column) error { return Dialect{}.WriteCSV(w, columns...) }

// WriteCSV writes columns of equal length as UTF-8 with a header. Numbers keep all
// their digits, and NaN is written as NA. Text that is not all ASCII gets a byte-order
// mark, without which Excel garbles it.
//
// An apostrophe goes before text that a spreadsheet would run as a formula or change,
// as it does 007, and before a name that it would turn into a number or a date.
// [Read] removes it from names and ids.
func (d Dialect) WriteCSV(w io.Writer, columns ...Column) error {
	d = Dialect{cmp.Or(d.Delimiter, ','), cmp.Or(d.Decimal, '.')}
	if !isDelimiter(d.Delimiter) || d.Decimal != '.' && d.Decimal != ',' {
		return fmt.Errorf("%w: no table has the delimiter %q and the decimal mark %q", ssm.ErrSettings, d.Delimiter, d.Decimal)
	}
	if len(columns) == 0 {
		return errNoColumns
	}
	cells, ascii := make([]string, len(columns)), true
	isWide := func(text string) bool {
		return strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
	}
	for j, c := range columns {
		if len(c.Shape) > 1 {
			return fmt.Errorf("%w: %q has shape %v; make columns of it with Columns", ssm.ErrShape, c.Name, c.Shape)
		}
		if err := c.check(columns[0].len()); err != nil {
			return err
		}
		if cells[j] = c.Name; isFormula(c.Name) || isValue(c.Name) || isMonthAndDay(c.Name) {
			cells[j] = textMark + c.Name
		}
		ascii = ascii && !isWide(c.Name) && !slices.ContainsFunc(c.Text, isWide)
	}
	buffer := bufio.NewWriterSize(w, 32<<10)
	if !ascii {
		_, _ = buffer.WriteRune('\uFEFF') // The buffer is empty, and would keep an error anyway.
	}
	out := csv.NewWriter(buffer)
	out.Comma = d.Delimiter
	err := out.Write(cells)
	for i := 0; i < columns[0].len() && err == nil; i++ {
		for j, c := range columns {
			if len(c.Text) == 0 {
				cells[j] = d.number(c.Values[i])
			} else {
				cells[j] = d.text(c.Text[i])
			}
		}
		if len(cells) == 1 && cells[0] == "" {
			cells[0] = "NA" // An empty line would be no row.
		}
		err = out.Write(cells)
	}
	return cmp.Or(err, buffer.Flush())
}

func (d Dialect) number(v float64) string {
	if math.IsNaN(v) {
		return "NA"
	}
	format := byte('g')
	if size := math.Abs(v); size >= 1 && size < 1e15 {
		format = 'f'
	}
	number := strconv.FormatFloat(v, format, -1, 64)
	if d.Decimal == ',' {
		return strings.Replace(number, ".", ",", 1)
	}
	return number
}

// text marks text that a spreadsheet would run or change. Dates, and numbers that
// come back the same, are left to be converted.
func (d Dialect) text(text string) string {
	// A spreadsheet keeps 15 digits, which is a loss only for an id.
	if v, ok := parseNumber(text, byte(d.Decimal)); ok && math.Abs(v) < 1e15 && strconv.FormatFloat(v, 'f', -1, 64) == strings.Replace(text, ",", ".", 1) {
		return text
	}
	if isNumber(strings.Trim(text, "() ")) || isFormula(text) || isMonthAndDay(text) {
		return textMark + text
	}
	return text
}

// isFormula reports whether text begins as a formula does, or as a comment or marked text does.
func isFormula(text string) bool {
	return strings.IndexAny(strings.TrimSpace(text), "=+-@#"+textMark) == 0
}

var monthAndDay = regexp.MustCompile(`^(?:(\pL{3,9})[- ]?|\d\d?[-/])\d\d?$`)

// isMonthAndDay reports whether a spreadsheet would take text such as SEPT2 or 1-2 for a date.
func isMonthAndDay(text string) bool {
	if text == "" || !isDigit(text[len(text)-1]) || len(text) > 12 {
		return false
	}
	m := monthAndDay.FindStringSubmatch(text)
	return m != nil && (m[1] == "" || englishMonths[fold(m[1])] != "")
}
