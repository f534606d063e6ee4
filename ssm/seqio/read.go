package seqio

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm"
)

// Table is the contents of a file.
type Table struct {
	// Sequences has one entry for each id, in order of first appearance, or one in
	// all if there are no ids. Timelines and IDs have an entry for each of them.
	Sequences []ssm.Sequence
	Timelines []Timeline
	IDs       []string

	// Observations and Controls name the columns of the sequences' X and U.
	Observations, Controls []string
	// Time and ID name the columns of times and ids, or are empty.
	Time, ID string
	// Ignored names the columns that have no role, such as those of text.
	Ignored []string
}

// ReadFile is [ReadCSV] on the file at path.
func ReadFile(path string, o Options) (*Table, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	return readPath(path, func(f *os.File) (*Table, error) {
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		if info.Size() > int64(o.MaxBytes) {
			return nil, tooManyBytes(o)
		}
		return ReadCSV(f, o)
	})
}

// readPath calls read on the file at path, and names the path in its error.
func readPath[T any](path string, read func(*os.File) (*T, error)) (*T, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	result, err := read(f)
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

// ReadCSV reads a table of delimited text: UTF-8, or UTF-16 with a byte-order mark.
func ReadCSV(r io.Reader, o Options) (*Table, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	var records []record
	if records, o.Delimiter, err = readRecords(r, o); err != nil {
		return nil, err
	}
	s, err := newSheet(records, o)
	if err != nil {
		return nil, err
	}
	s.dropTotals()
	roles, err := s.assignRoles()
	if err != nil {
		return nil, err
	}
	if err := s.cleanRows(roles.time == none && roles.id == none); err != nil {
		return nil, err
	}
	return s.table(roles)
}

func (s *sheet) table(r roles) (*Table, error) {
	numeric := slices.Concat(r.observations, r.controls)
	limit := s.MaxCells / len(numeric)
	if r.time != none {
		numeric = append(numeric, r.time)
	}
	marks, err := s.decimalMarks(numeric)
	if err != nil {
		return nil, err
	}
	all, p, err := s.arrange(r, marks[r.time])
	if err != nil {
		return nil, err
	}
	steps := make([][]int, len(all))
	for i, q := range all {
		if steps[i], err = s.place(q, p, r.time, limit); err != nil {
			return nil, err
		}
		limit -= steps[i][len(q.rows)-1] + 1
	}
	t := s.describe(r)
	for i, q := range all {
		var sequence ssm.Sequence
		if sequence.X, err = s.matrix(q.rows, steps[i], r.observations, marks); err != nil {
			return nil, err
		}
		if sequence.U, err = s.controls(q.rows, steps[i], r.controls, marks); err != nil {
			return nil, err
		}
		if s.Spacing == Uneven && q.times != nil {
			sequence.Durations = q.durations(p)
		}
		t.Sequences, t.Timelines, t.IDs = append(t.Sequences, sequence), append(t.Timelines, q.timeline(p, steps[i])), append(t.IDs, q.id)
	}
	return t, nil
}

// describe returns a table with the names of the columns.
func (s *sheet) describe(r roles) *Table {
	t := new(Table)
	for _, j := range r.observations {
		t.Observations = append(t.Observations, s.name(j))
	}
	for _, j := range r.controls {
		t.Controls = append(t.Controls, s.name(j))
	}
	for j, taken := range r.taken {
		switch {
		case j == r.time:
			t.Time = s.name(j)
		case j == r.id:
			t.ID = s.name(j)
		case !taken && (s.names[j] != "" || s.firstCell(j) != ""):
			t.Ignored = append(t.Ignored, s.name(j))
		}
	}
	return t
}

// arrange groups the rows by id, sorts each group by time, and finds their pace.
func (s *sheet) arrange(r roles, mark rune) (all []series, p pace, err error) {
	ids, groups, err := s.group(r.id)
	if err != nil {
		return nil, p, err
	}
	var times []moment
	if r.time != none {
		if times, p.dated, err = s.readTimes(r, mark); err != nil {
			return nil, p, err
		}
	} else if s.Spacing == Uneven {
		return nil, p, fmt.Errorf("%w: Uneven spacing needs a time column; name it in Options.Time", ssm.ErrSettings)
	}
	for g, members := range groups {
		q := series{id: ids[g], rows: make([]record, len(members))}
		if times != nil {
			slices.SortStableFunc(members, func(a, b int) int { return times[a].compare(times[b]) })
			q.times = make([]moment, len(members))
		}
		for k, i := range members {
			if q.rows[k] = s.rows[i]; times == nil {
				continue
			}
			if q.times[k] = times[i]; k > 0 && q.times[k].compare(q.times[k-1]) == 0 {
				return nil, p, s.cellError(s.rows[i], r.time, "repeats the time of line %d; remove one row, name the column of sequence ids in Options.ID, or set Options.Time or Options.NoTime", q.rows[k-1].line)
			}
		}
		all = append(all, q)
	}
	if times != nil {
		p, err = s.findPace(all, times, p.dated)
	}
	return all, p, err
}

// group returns the distinct ids of column j, and the indices of the rows of each.
func (s *sheet) group(j int) (ids []string, groups [][]int, err error) {
	index, spelling := map[string]int{}, map[string]string{}
	for i, row := range s.rows {
		id := ""
		if j != none {
			id = norm.NFC.String(strings.TrimPrefix(row.cell(j), textMark))
			if id == "" || strings.ContainsRune(id, utf8.RuneError) {
				return nil, nil, s.cellError(row, j, "is no id: it is empty, or the file is not in UTF-8")
			}
		}
		g, ok := index[id]
		if !ok {
			loose := strings.TrimSuffix(fold(id), ".")
			if other, ok := spelling[loose]; ok && s.ID == "" {
				return nil, nil, s.cellError(row, j, "is nearly the id %.40q; spell them alike, or name the column in Options.ID to keep them apart", other)
			}
			g, index[id], spelling[loose] = len(ids), len(ids), id
			ids, groups = append(ids, id), append(groups, nil)
		}
		groups[g] = append(groups[g], i)
	}
	return ids, groups, nil
}

// matrix returns the given columns of the rows, each row at its step, and NaN elsewhere.
func (s *sheet) matrix(rows []record, steps, columns []int, marks map[int]rune) (*mat.Dense, error) {
	readers := make([]numberReader, len(columns))
	for k, j := range columns {
		readers[k] = s.numbers(j, marks[j])
	}
	length := steps[len(steps)-1] + 1
	m := mat.NewDense(length, len(columns), slices.Repeat([]float64{math.NaN()}, length*len(columns)))
	for i, row := range rows {
		for k, reader := range readers {
			v, err := reader.read(row)
			if err != nil {
				return nil, err
			}
			m.Set(steps[i], k, v)
		}
	}
	return m, nil
}

// controls is matrix for columns that can have no gaps. It returns nil for no columns.
func (s *sheet) controls(rows []record, steps, columns []int, marks map[int]rune) (u *mat.Dense, err error) {
	if len(columns) == 0 {
		return nil, nil
	}
	if u, err = s.matrix(rows, steps, columns, marks); err != nil {
		return nil, err
	}
	for i, row := range rows {
		if steps[i] != i {
			return nil, lineError(row.line, "the steps before this row are skipped, so they have no controls; add their rows, or set Options.Spacing to Uneven")
		}
		if k := slices.IndexFunc(u.RawRowView(i), math.IsNaN); k >= 0 {
			return nil, s.cellError(row, columns[k], "is missing, which a control cannot be; fill it in")
		}
	}
	return u, nil
}
