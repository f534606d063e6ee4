package seqio

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/latent/latent/internal/parallel"
	"github.com/latent/latent/ssm"
)

// maxColumns bounds the memory that describes columns, which is far more than a cell's.
const maxColumns = 1 << 20

// source holds the cells of a table, which came as text or as arrays.
type source interface {
	// cell returns a cell without the space around it. It is empty past the end of the row.
	cell(r row, j int) string
	// plain sets dst, row after row, to the given columns, each with its decimal mark, if they
	// are plain finite numbers, and else to NaN. It is safe for concurrent use.
	plain(dst []float64, rows []row, columns []int, marks []byte)
}

// row is a row's place in its source. Four words without pointers stay in
// registers, and a million rows cost the collector nothing.
type row struct {
	line  int32
	at    uint32
	cells int32
	// width counts the cells up to the last that is not empty, or is commentWidth.
	width int32
}

const commentWidth = -1

func (r row) isData() bool { return r.width > 0 }

func isComment(firstCell string) bool { return firstCell == "#" || strings.HasPrefix(firstCell, "# ") }

// sheet is a table whose header has been found.
type sheet struct {
	Options
	source
	// names has an entry for each column, which is empty if the header's cell is.
	names []string
	// byName is empty until an option names a column.
	byName nameIndex
	// rows holds the data; it may include comments and empty rows.
	rows []row
	// rowWord is what errors call a row, and headerLine is that of the names.
	rowWord    string
	headerLine int
	// pointsOnly says that no number can have a decimal comma.
	pointsOnly bool
	// unused names the arrays that are no part of the table.
	unused []string
	// columns has an entry for each name, after survey.
	columns []column
}

// column is what is known of a column before it has a role.
type column struct {
	// base is its baseName, and first the first cell that is not missing.
	base, first string
	// numeric says that one of its cells is a number, or that most are meant as one, as
	// "12 kg" is. dated says that the first is a date.
	numeric, dated bool
}

// survey describes the columns.
func (s *sheet) survey() {
	s.columns = make([]column, len(s.names))
	faulty, words := make([]int, len(s.names)), make([]int, len(s.names))
	s.scan(indices(len(s.names)), func(_ row, j int, cell string) (done bool) {
		c := &s.columns[j]
		if c.first == "" && !s.isMissing(cell) {
			c.first, c.dated = cell, isDate(cell)
		}
		switch meant := isNumeric(cell); {
		case meant && isNumber(cell):
			c.numeric = true
		case meant:
			faulty[j]++
		case words[j] < maxSample && !s.isMissing(cell):
			words[j]++
		}
		return c.first != "" && (c.numeric || c.dated)
	})
	for j, name := range s.names {
		c := &s.columns[j]
		c.base, c.numeric = baseName(name), c.numeric || faulty[j] > 0 && faulty[j] >= words[j] && words[j] < maxSample
	}
}

// scan visits the cells of some columns that are not empty, row by row, until it is done with each column.
func (s *sheet) scan(columns []int, visit func(r row, j int, cell string) (done bool)) {
	open := slices.Sorted(slices.Values(columns))
	for i := 0; i < len(s.rows) && len(open) > 0; i++ {
		r, kept, k := s.rows[i], 0, 0
		for ; k < len(open) && open[k] < int(r.width); k++ {
			if cell := s.cell(r, open[k]); cell == "" || !visit(r, open[k], cell) {
				open[kept], kept = open[k], kept+1
			}
		}
		open = slices.Delete(open, kept, k)
	}
}

// inBlocks shares out stretches of n rows, of the given width, among the workers.
func (s *sheet) inBlocks(n, width int, read func(from, to int)) {
	const cellsABlock = 1 << 13
	size := max(cellsABlock/width, 1)
	blocks := (n + size - 1) / size
	_ = parallel.For(parallel.Workers(s.Workers, blocks), blocks, func(_, block int) error {
		read(block*size, min((block+1)*size, n))
		return nil
	})
}

// plainRows returns the plain numbers of the rows, each row at its step, and NaN for all else.
func (s *sheet) plainRows(rows []row, at steps, columns []int, marks []byte) []float64 {
	width := len(columns)
	data := make([]float64, (at.of(len(rows)-1)+1)*width)
	s.inBlocks(len(rows), width, func(from, to int) {
		for end := from; end < to; from = end {
			first := at.of(from) * width
			for skipped := first - 1; from > 0 && skipped >= (at.of(from-1)+1)*width; skipped-- {
				data[skipped] = math.NaN()
			}
			for end++; end < to && at.of(end) == at.of(end-1)+1; {
				end++
			}
			s.plain(data[first:], rows[from:end], columns, marks)
		}
	})
	return data
}

func indices(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// name returns the name of column j in results and errors.
func (s *sheet) name(j int) string {
	if s.names[j] == "" {
		return "column " + strconv.Itoa(j+1)
	}
	return s.names[j]
}

// fold returns the form in which names are compared.
func fold(name string) string { return strings.ToLower(norm.NFKC.String(strings.TrimSpace(name))) }

var errNoRows = fmt.Errorf("%w: the table has no rows of numbers", ssm.ErrData)

func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("%w: line %d: %s", ssm.ErrData, line, fmt.Sprintf(format, args...))
}

func (s *sheet) where(r row) string { return s.rowWord + " " + strconv.Itoa(int(r.line)) }

func (s *sheet) rowError(r row, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ssm.ErrData, s.where(r), fmt.Sprintf(format, args...))
}

func (s *sheet) cellError(r row, j int, format string, args ...any) error {
	return s.rowError(r, "%.40q in %.40q %s", s.cell(r, j), s.name(j), fmt.Sprintf(format, args...))
}
