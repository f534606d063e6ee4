package seqio

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/latent/latent/ssm"
)

// arrange groups the rows by id, sorts each group by time, and finds their pace.
func (s *sheet) arrange(r roles, marks []byte) (all []series, p pace, err error) {
	var times []moment
	if r.time != none {
		if err := s.checkOneTime(r); err != nil {
			return nil, p, err
		}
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
	p, err = s.findPace(all, times, p)
	return all, p, err
}

// checkOneTime refuses tables that stand side by side, each under its own times, unless those agree.
func (s *sheet) checkOneTime(r roles) (err error) {
	name := fold(s.names[r.time])
	twins := slices.DeleteFunc(indices(len(s.names)), func(j int) bool {
		return j == r.time || j == r.clock || name == "" || s.columns[j].base != s.columns[r.time].base || fold(s.names[j]) != name
	})
	s.scan(twins, func(row row, j int, cell string) bool {
		if own := s.cell(row, r.time); err == nil && cell != own {
			err = s.cellError(row, j, "stands beside the time %.40q; save tables that stand side by side in a file each, or rename one column", own)
		}
		return err != nil
	})
	return err
}

// sort puts the rows of q in order of their times, which must differ, and sets its beat.
func (s *sheet) sort(q *series, timeColumn int, p pace) error {
	if q.beat = beatOf(q.times); q.beat > 0 || rises(q.times) {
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

// beatOf returns the time by which each of the times follows the last, or 0 if there is no one such.
func beatOf(times []moment) float64 {
	if len(times) < 2 {
		return 0
	}
	beat, last := times[1].since(times[0]), times[1]
	for _, m := range times[2:] {
		if m.since(last) != beat {
			return 0
		}
		last = m
	}
	return max(beat, 0)
}

func rises(times []moment) bool {
	for k := 1; k < len(times); k++ {
		if times[k].since(times[k-1]) <= 0 {
			return false
		}
	}
	return true
}

// However short, a sequence takes the memory of about cellsASequence cells.
// Even the lowest limit allows fewSequences.
const cellsASequence, fewSequences = 32, 256

// group returns a series for each distinct id of column j. It reorders the rows, and their
// times unless those are nil, so that each series has a stretch of them.
func (s *sheet) group(j int, times []moment) (all []series, err error) {
	if j == none {
		return []series{{rows: s.rows, times: times}}, nil
	}
	ids, groups, err := s.identify(j)
	if err != nil {
		return nil, err
	}
	starts := make([]int, len(ids)+1)
	for _, g := range groups {
		starts[g+1]++
	}
	all = make([]series, len(ids))
	for g, id := range ids {
		starts[g+1] += starts[g]
		if all[g] = (series{id: id, rows: s.rows[starts[g]:starts[g+1]]}); times != nil {
			all[g].times = times[starts[g]:starts[g+1]]
		}
	}
	if !slices.IsSorted(groups) {
		rows, unsorted := slices.Clone(s.rows), slices.Clone(times)
		for i, g := range groups {
			if s.rows[starts[g]] = rows[i]; times != nil {
				times[starts[g]] = unsorted[i]
			}
			starts[g]++
		}
	}
	return all, nil
}

// identify returns the distinct ids of column j, and the index of each row's among them.
func (s *sheet) identify(j int) (ids []string, groups []int32, err error) {
	byCell, byID, spelling := map[string]int32{}, map[string]int32{}, map[string]string{}
	groups = make([]int32, len(s.rows))
	previous, g := "", int32(0)
	for i, r := range s.rows {
		cell := s.cell(r, j)
		known := i > 0 && cell == previous
		if !known {
			g, known = byCell[cell]
		}
		if !known {
			id := strings.Clone(norm.NFC.String(strings.TrimPrefix(cell, textMark)))
			loose := strings.TrimSuffix(fold(id), ".")
			switch g, known = byID[id]; {
			case known:
			case id == "":
				return nil, nil, s.rowError(r, "the row has no id in %.40q; fill it in, or remove the row", s.name(j))
			case strings.ContainsRune(id, utf8.RuneError):
				return nil, nil, s.cellError(r, j, "%s", encodingAdvice)
			case spelling[loose] != "" && s.ID == "":
				return nil, nil, s.cellError(r, j, "is nearly the id %.40q; spell them alike, or name the column in Options.ID to keep them apart", spelling[loose])
			case len(ids) >= max(s.MaxCells/cellsASequence, fewSequences):
				return nil, nil, s.cellError(r, j, "begins one sequence too many for Options.MaxCells, which allows %d", len(ids))
			default:
				g, ids = int32(len(ids)), append(ids, id)
				byID[id], spelling[loose] = g, id
			}
			byCell[cell] = g
		}
		previous, groups[i] = cell, g
	}
	return ids, groups, nil
}
