package seqio

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latent/latent/ssm"
)

const none = -1

// baseName returns a column's name in English and without its unit: "time" for "Zeit (s)".
// A capital T is more often a temperature than a time.
func baseName(name string) string {
	if i := strings.IndexAny(name, "(["); i > 0 {
		name = name[:i]
	}
	if strings.TrimSpace(name) == "T" {
		return "T"
	}
	name = fold(name)
	return cmp.Or(englishNames[name], name)
}

// roles says what each column is for.
type roles struct {
	time, id               int
	observations, controls []int
	// clock is a column of times of day beside a column of dates.
	clock int
	// parts holds the column of each of dateParts, or none, if the time is spread over them.
	parts []int
	// taken marks the columns that have a role.
	taken []bool
}

// nameIndex holds the columns of each name, as it is and folded.
type nameIndex struct{ exact, folded map[string][]int }

// find returns the columns of the given name: one, or all those of an array. An
// exact match goes before others.
func (s *sheet) find(name string) ([]int, error) {
	if s.byName.exact == nil {
		s.byName = nameIndex{map[string][]int{}, map[string][]int{}}
		for j := range s.names {
			exact, folded := s.name(j), fold(s.name(j))
			s.byName.exact[exact], s.byName.folded[folded] = append(s.byName.exact[exact], j), append(s.byName.folded[folded], j)
		}
	}
	found := s.byName.exact[name]
	if arrays, ok := s.source.(*stacked); ok && len(found) == 0 {
		if found = arrays.columnsOf(name); found != nil {
			return found, nil
		}
	}
	if len(found) == 0 {
		found = s.byName.folded[fold(name)]
	}
	if len(found) != 1 {
		listing := make([]string, min(len(s.names), 30))
		for j := range listing {
			listing[j] = s.name(j)
		}
		return nil, fmt.Errorf("%w: %d columns are called %q among %.40q", ssm.ErrSettings, len(found), name, listing)
	}
	return found, nil
}

// claim gives the named columns a role.
func (s *sheet) claim(r *roles, names ...string) (columns []int, err error) {
	for _, name := range names {
		found, err := s.find(name)
		if err != nil {
			return nil, err
		}
		for _, j := range found {
			if r.taken[j] {
				return nil, fmt.Errorf("%w: the options name the column %q twice", ssm.ErrSettings, name)
			}
			r.taken[j], columns = true, append(columns, j)
		}
	}
	return columns, nil
}

// claimFirst gives a role to the first free column that fits, if any.
func (r *roles) claimFirst(fits func(j int) bool) int {
	for j, taken := range r.taken {
		if !taken && fits(j) {
			r.taken[j] = true
			return j
		}
	}
	return none
}

func (s *sheet) assignRoles() (r roles, err error) {
	r = roles{time: none, id: none, clock: none, taken: make([]bool, len(s.names))}
	if r.observations, err = s.claim(&r, s.Observations...); err != nil {
		return r, err
	}
	if r.controls, err = s.claim(&r, s.Controls...); err != nil {
		return r, err
	}
	for _, role := range []struct {
		name   string
		column *int
	}{{s.Time, &r.time}, {s.ID, &r.id}} {
		if role.name != "" {
			columns, err := s.claim(&r, role.name)
			if err != nil {
				return r, err
			}
			if len(columns) > 1 {
				return r, fmt.Errorf("%w: %q has %d columns, but times and ids have one", ssm.ErrSettings, role.name, len(columns))
			}
			*role.column = columns[0]
		}
	}
	if !s.NoTime {
		s.findTime(&r)
	}
	if r.id == none {
		r.id = r.claimFirst(func(j int) bool { return slices.Contains(idNames, fold(s.names[j])) && s.repeats(j) })
	}
	for j := range s.names {
		if len(s.Observations) == 0 && !r.taken[j] && s.isMeasured(j, r.time != none) {
			r.taken[j], r.observations = true, append(r.observations, j)
		}
	}
	if r.time == none && r.id == none && len(s.Observations) == 0 {
		if err := s.checkUngrouped(r); err != nil {
			return r, err
		}
	}
	if len(r.observations) == 0 {
		return r, fmt.Errorf("%w: no column of numbers is left to observe; name one in Options.Observations", ssm.ErrData)
	}
	return r, nil
}

// findTime settles the time column and those that complete it.
func (s *sheet) findTime(r *roles) {
	try := func(fits func(c column) bool) {
		if r.time == none {
			r.time = r.claimFirst(func(j int) bool { return fits(s.columns[j]) })
		}
	}
	for _, name := range timeNames {
		try(func(c column) bool { return c.base == name && c.dated && !c.isClock() })
	}
	try(func(c column) bool { return c.dated && !c.isClock() })
	for _, name := range timeNames {
		try(func(c column) bool { return c.base == name && (hasDigit(c.first) || c.isMonthName()) })
	}
	try(func(c column) bool { return c.isClock() || isCompactDate(c.first) || c.isDigitDate() })
	if r.time == none && !r.taken[0] && s.startsWithYears() {
		r.time, r.taken[0] = 0, true
	}
	if r.time == none {
		r.time = r.claimFirst(func(j int) bool { return s.isIndex(j) && isValue(s.columns[j].first) })
	}
	if r.time == none {
		return
	}
	if c := s.columns[r.time]; c.base == "year" && !c.dated {
		r.parts = []int{r.time}
		for _, part := range dateParts[1:] {
			// The German for a day is an English word too.
			r.parts = append(r.parts, r.claimFirst(func(j int) bool {
				return s.columns[j].base == part || part == "day" && s.columns[j].base == "tag" && fold(s.names[r.time]) == "jahr"
			}))
		}
	} else if !strings.Contains(c.first, ":") {
		r.clock = r.claimFirst(func(j int) bool { return s.columns[j].isClock() })
	}
}

// isClock reports whether a column holds times of day alone.
func (c column) isClock() bool {
	date, clock := splitClock(c.first)
	return date == "" && clock != "" && c.dated
}

func (c column) isMonthName() bool {
	return c.base == "month" && englishMonths[strings.TrimSuffix(fold(c.first), ".")] != ""
}

// isDigitDate reports whether a column such as "order_date" begins with a date such as 2024013112.
func (c column) isDigitDate() bool {
	word := lastWord(c.base)
	return cmp.Or(englishNames[word], word) == "date" && c.first >= "19" && c.first < "21" && len(layoutsOf(c.first, digitLayouts)) > 0
}

// startsWithYears reports whether the first column, whatever its name, counts years beside other numbers.
func (s *sheet) startsWithYears() bool {
	var years []int
	all := slices.ContainsFunc(s.columns[1:], func(c column) bool { return c.numeric })
	s.scan([]int{0}, func(_ row, _ int, cell string) bool {
		year, ok := parseYear(cell)
		years, all = append(years, year), all && ok
		return !all
	})
	return all && areYears(years)
}

func parseYear(cell string) (int, bool) {
	year, err := strconv.Atoi(cell)
	return year, err == nil && year >= 1800 && year <= 2100
}

// areYears reports whether three or more numbers run one way, at least half of the time by one.
func areYears(years []int) bool {
	if len(years) < 3 {
		return false
	}
	direction, neighbours := cmp.Compare(years[1], years[0]), 0
	for i := 1; i < len(years); i++ {
		if gap := direction * (years[i] - years[i-1]); gap < 1 {
			return false
		} else if gap == 1 {
			neighbours++
		}
	}
	return 2*neighbours >= len(years)-1
}

// isIndex reports whether column j is the index of a data frame, which has no name.
func (s *sheet) isIndex(j int) bool {
	_, isText := s.source.(*delimited)
	return isText && j == 0 && s.names[0] == "" && slices.ContainsFunc(s.names, func(name string) bool { return name != "" })
}

func (s *sheet) repeats(j int) (repeats bool) {
	seen := map[string]bool{}
	s.scan([]int{j}, func(_ row, _ int, cell string) bool {
		repeats, seen[cell] = seen[cell], true
		return repeats
	})
	return repeats
}

// isMeasured reports whether column j is an observation by default: it holds
// values, and they neither number the rows nor give their time.
func (s *sheet) isMeasured(j int, timed bool) bool {
	c := s.columns[j]
	return c.numeric && !c.dated && !s.isIndex(j) && lastWord(c.base) != "id" && c.base != "index" && (!timed || !slices.Contains(dateParts[:], c.base))
}
