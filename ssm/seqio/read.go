package seqio

import (
	"cmp"
	"io"
	"slices"
	"unicode/utf8"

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
