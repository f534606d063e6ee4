package seqio

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/latent/latent/internal/npy"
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

	// Dialect is the file's, in which results open in the spreadsheet that it came from.
	Dialect Dialect
}

// ReadFile is [Read] on the file at path.
func ReadFile(path string, o Options) (*Table, error) { return readPath(path, o, Read) }

// Read reads a table from delimited text or from an NPY, NPZ or IDX file, gzipped
// or not. The first bytes tell which.
//
// An array of one axis is a column, one of two is T×Obs, and one of more is N×T×…:
// N sequences whose further axes make the columns. The arrays of an NPZ file stand
// side by side under their names, so those of one axis may hold times or ids, as
// numbers, text or datetime64. If several have more axes, [Options.Observations]
// must choose.
func Read(r io.Reader, o Options) (*Table, error) {
	return read(r, o, func(in *input) (*sheet, error) {
		if in.startsWith(npy.ZipMagic) || in.startsWith(npy.Magic) || in.startsWith(idxMagic) {
			return in.stackArrays()
		}
		return in.readSheet()
	})
}

// ReadCSV is [Read] for delimited text alone.
func ReadCSV(r io.Reader, o Options) (*Table, error) { return read(r, o, (*input).readSheet) }

func read(r io.Reader, o Options, load func(*input) (*sheet, error)) (*Table, error) {
	in, err := open(r, o)
	if err != nil {
		return nil, err
	}
	s, err := load(in)
	if err != nil {
		return nil, err
	}
	s.survey()
	roles, err := s.assignRoles()
	if err != nil {
		return nil, cmp.Or(s.checkNames(indices(len(s.names))), err)
	}
	if err := s.checkNames(slices.Concat(roles.observations, roles.controls)); err != nil {
		return nil, err
	}
	if err := s.cleanRows(roles.time == none && roles.id == none); err != nil {
		return nil, err
	}
	return s.table(roles)
}

const encodingAdvice = "is not in UTF-8; save the file as \"CSV UTF-8\", or set Options.Encoding"

// checkNames refuses to hand on garbled names.
func (s *sheet) checkNames(columns []int) error {
	for _, j := range columns {
		if !utf8.ValidString(s.names[j]) {
			return lineError(s.headerLine, "the name %.40q %s", s.names[j], encodingAdvice)
		}
	}
	return nil
}

func (s *sheet) table(r roles) (*Table, error) {
	numeric := slices.Concat(r.observations, r.controls)
	limit := s.MaxCells / len(numeric)
	if r.time != none {
		numeric = append(numeric, r.time)
	}
	marks, usual, err := s.decimalMarks(numeric)
	if err != nil {
		return nil, err
	}
	all, p, err := s.arrange(r, marks)
	if err != nil {
		return nil, err
	}
	at := make([]steps, len(all))
	for i, q := range all {
		if at[i], err = s.place(q, p, r.time, limit); err != nil {
			return nil, err
		}
		if limit -= at[i].of(len(q.rows)-1) + 1; limit < 0 {
			return nil, s.rowError(q.rows[0], "with this sequence, the result has more values than Options.MaxCells, %d", s.MaxCells)
		}
	}
	t, observations, controls := s.describe(r), s.numbers(r.observations, marks), s.numbers(r.controls, marks)
	t.Dialect = Dialect{cmp.Or(s.Delimiter, ','), rune(usual)}
	for i, q := range all {
		var sequence ssm.Sequence
		if sequence.X, err = observations.matrix(q.rows, at[i]); err != nil {
			return nil, err
		}
		if sequence.U, err = controls.whole(q.rows, at[i]); err != nil {
			return nil, err
		}
		if s.Spacing == Uneven && q.times != nil {
			sequence.Durations = q.durations(p)
		}
		t.Sequences, t.Timelines, t.IDs = append(t.Sequences, sequence), append(t.Timelines, q.timeline(p, at[i])), append(t.IDs, q.id)
	}
	return t, nil
}

// describe returns a table with the names of the columns.
func (s *sheet) describe(r roles) *Table {
	t := &Table{Ignored: s.unused}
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
		case !taken && (s.names[j] != "" || s.columns[j].first != ""):
			t.Ignored = append(t.Ignored, s.name(j))
		}
	}
	return t
}

// arrange groups the rows by id, sorts each group by time, and finds their pace.
func (s *sheet) arrange(r roles, marks []byte) (all []series, p pace, err error) {
	var times []moment
	if r.time != none {
		if times, p, err = s.readTimes(r, marks); err != nil {
			return nil, p, err
		}
	} else if s.Spacing == Uneven {
		return nil, p, fmt.Errorf("%w: Uneven spacing needs a time column; name it in Options.Time", ssm.ErrSettings)
	}
	if all, err = s.group(r.id, times); err != nil || times == nil {
		return all, p, err
	}
	local := p.dated && !p.zoned && s.Location != nil && p.date(times[0]).Year() > 0 && !isDaily(times)
	for i, q := range all {
		if local {
			p.zone = s.Location
			err = s.localise(q, r.time)
		}
		if err = cmp.Or(err, s.sort(&all[i], r.time, p)); err != nil {
			return nil, p, err
		}
	}
	p.zoned = p.zoned || s.Location != nil
	p, err = s.findPace(all, p)
	return all, p, err
}

// sort puts the rows of q in order of their times, which must differ, and sets its beat.
func (s *sheet) sort(q *series, timeColumn int, p pace) error {
	rising, steady := true, len(q.times) > 1
	for k := 1; k < len(q.times) && rising; k++ {
		gap := q.times[k].since(q.times[k-1])
		rising, steady, q.beat = gap > 0, steady && gap > 0 && (k == 1 || gap == q.beat), gap
	}
	if !steady {
		q.beat = 0
	}
	if rising {
		return nil
	}
	if cyclic := slices.Contains(cycles, s.columns[timeColumn].base) && !p.dated || p.dated && p.date(q.times[0]).Year() == 0; cyclic {
		if k := q.restart(); k != none {
			return s.cellError(q.rows[k], timeColumn, "seems to begin the next day or year, which the table does not give; add a column for that, or set Options.NoTime")
		}
	}
	order, rows, times := indices(len(q.rows)), slices.Clone(q.rows), slices.Clone(q.times)
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(times[a].compare(times[b]), a-b) })
	for k, i := range order {
		q.rows[k], q.times[k] = rows[i], times[i]
	}
	for k := 1; k < len(q.times); k++ {
		if q.times[k] != q.times[k-1] {
			continue
		}
		advice := "remove one row, name the column of sequence ids in Options.ID, or set Options.Time or Options.NoTime"
		if t := p.date(q.times[k]); p.dated && !p.zoned && s.Location == nil && t.Weekday() == time.Sunday && t.Hour() >= 1 && t.Hour() <= 3 {
			advice = "if summer time ended then, set Options.Location; else " + advice
		}
		return s.cellError(q.rows[k], timeColumn, "repeats the time of %s; %s", s.where(q.rows[k-1]), advice)
	}
	return nil
}

// However short, a sequence takes the memory of about cellsASequence cells.
// Even the lowest limit allows fewSequences.
const cellsASequence, fewSequences = 32, 256

// group returns a series for each distinct id of column j. times, unless nil, are the rows'.
func (s *sheet) group(j int, times []moment) (all []series, err error) {
	if j == none {
		return []series{{rows: s.rows, times: times}}, nil
	}
	byCell, byID, spelling := map[string]int{}, map[string]int{}, map[string]string{}
	for i, r := range s.rows {
		cell := s.cell(r, j)
		g, ok := byCell[cell]
		if !ok {
			id := strings.Clone(norm.NFC.String(strings.TrimPrefix(cell, textMark)))
			if id == "" {
				return nil, s.rowError(r, "the row has no id in %.40q; fill it in, or remove the row", s.name(j))
			}
			if strings.ContainsRune(id, utf8.RuneError) {
				return nil, s.cellError(r, j, "%s", encodingAdvice)
			}
			if g, ok = byID[id]; !ok {
				loose := strings.TrimSuffix(fold(id), ".")
				if other, ok := spelling[loose]; ok && s.ID == "" {
					return nil, s.cellError(r, j, "is nearly the id %.40q; spell them alike, or name the column in Options.ID to keep them apart", other)
				}
				if len(all) >= max(s.MaxCells/cellsASequence, fewSequences) {
					return nil, s.cellError(r, j, "begins one sequence too many for Options.MaxCells, which allows %d", len(all))
				}
				g, byID[id], spelling[loose] = len(all), len(all), id
				all = append(all, series{id: id})
			}
			byCell[cell] = g
		}
		if all[g].rows = append(all[g].rows, r); times != nil {
			all[g].times = append(all[g].times, times[i])
		}
	}
	return all, nil
}
