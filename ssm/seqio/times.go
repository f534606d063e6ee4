package seqio

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// readTimes returns the time of each row, and a pace that has only their kind and zone.
func (s *sheet) readTimes(r roles, marks []byte) ([]moment, pace, error) {
	c := s.columns[r.time]
	cell := func(i int) string { return s.cell(s.rows[i], r.time) }
	if s.DateLayout != "" {
		return s.readDates(r, cell, []string{s.DateLayout})
	}
	if _, ok := parseNumber(c.first, marks[r.time]); !ok && !c.isMonthName() || r.clock != none {
		return s.readDates(r, cell, slices.Concat(dateLayouts, digitLayouts[:1]))
	}
	dateName := slices.Contains(dateNames, c.base) || c.isDigitDate()
	if layouts := layoutsOf(c.first, monthLayouts); dateName && len(layouts) > 0 {
		// Years with their fractions soon fail to fit, and stay numbers.
		if times, p, err := s.readDates(r, cell, layouts); err == nil {
			return times, p, nil
		}
	}
	times, whole, err := s.readNumbers(r.time, marks[r.time])
	if err != nil {
		return nil, pace{}, err
	}
	// A program may have written 19580329 as 19580329.0.
	cell = func(i int) string {
		if text := s.cell(s.rows[i], r.time); whole && strings.IndexFunc(text, func(c rune) bool { return c < '0' || c > '9' }) < 0 {
			return text
		}
		return strconv.FormatFloat(times[i].rest, 'f', -1, 64)
	}
	first := cell(0)
	inYears, digits := whole && times[0].rest >= 1000 && times[0].rest < 3000, layoutsOf(first, digitLayouts)
	switch {
	case inYears && r.parts != nil:
		return times, pace{dated: true, zone: time.UTC}, s.joinDateParts(times, r.parts)
	case inYears && c.base == "date":
		return s.readDates(r, cell, []string{"2006"})
	case len(digits) > 0 && first >= "18" && first < "22" && (dateName || len(first) == 8 && c.base != "t" && c.base != "step"):
		return s.readDates(r, cell, digits)
	case s.Time == "" && (strings.HasPrefix(c.base, "date") || c.base == "timestamp" && isSerialDate(times[0].rest)):
		return nil, pace{}, s.cellError(s.rows[0], r.time, "is not a date; save dates as 2024-01-31, or name the column in Options.Time to take it as plain numbers")
	case slices.ContainsFunc(r.parts, func(j int) bool { return j != none && j != r.time }):
		return nil, pace{}, s.cellError(s.rows[0], r.time, "is not a year of four digits, to go with the month or the day; correct it, or set Options.NoTime")
	}
	return times, pace{}, nil
}

// isSerialDate reports whether v could be a spreadsheet's count of days since 1900,
// for the years 1980 to 2060.
func isSerialDate(v float64) bool { return v > 29_000 && v < 59_000 }

// timeError says that a row has no time, or else what is wrong with it.
func (s *sheet) timeError(r row, j int, format string, args ...any) error {
	if s.isMissing(s.cell(r, j)) {
		return s.rowError(r, "the row has no time in %.40q; fill it in, or remove the row", s.name(j))
	}
	return s.cellError(r, j, format, args...)
}

// readNumbers returns times that are plain numbers, and whether all are whole.
func (s *sheet) readNumbers(j int, mark byte) (times []moment, whole bool, err error) {
	times, whole = make([]moment, len(s.rows)), true
	columns, marks := []int{j}, []byte{mark}
	s.inBlocks(len(times), 1, func(from, to int) {
		values := make([]float64, min(to-from, 512))
		for ; from < to; from += len(values) {
			values = values[:min(len(values), to-from)]
			s.plain(values, s.rows[from:][:len(values)], columns, marks)
			for i, v := range values {
				times[from+i].rest = v
			}
		}
	})
	for i := range times {
		v := times[i].rest
		if ok := !math.IsNaN(v); !ok {
			cell := s.cell(s.rows[i], j)
			if v, ok = parseNumber(cell, mark); s.columns[j].isMonthName() {
				month, isMonth := parseDatePart(cell)
				v, ok = float64(month), isMonth
			}
			if !ok {
				return nil, false, s.timeError(s.rows[i], j, "is not a number, as the first time is; correct it or remove the row")
			}
			times[i].rest = v
		}
		whole = whole && v == math.Trunc(v)
	}
	return times, whole, nil
}

// dates are the times of the first rows as their clocks show them, in one layout.
type dates struct {
	layout string
	walls  []moment
	// offsets is nil unless a row has a zone. zoned counts those that have.
	offsets []int32
	zoned   int
}

// readLayout reads the rows' cells until one does not have the layout.
func (s *sheet) readLayout(r roles, cell func(i int) string, layout string) dates {
	d, reader := dates{layout: layout}, newDateReader(layout)
	// The user's layout may have a time of day in a form of its own.
	whole := layout == s.DateLayout && slices.ContainsFunc([]string{"15", "3", "04"}, func(hour string) bool { return strings.Contains(layout, hour) })
	for i, row := range s.rows {
		text := cell(i)
		date, clock := splitClock(text)
		if r.clock != none {
			if clock = s.cell(row, r.clock); clock == "" {
				break
			}
		}
		var t stamp
		var ok bool
		if whole {
			if r.clock != none {
				text += " " + clock
			}
			parsed, err := time.ParseInLocation(layout, text, time.UTC)
			t, ok = stampOf(parsed, layout), err == nil
		} else {
			t, ok = reader.read(date, clock)
		}
		if !ok {
			break
		}
		if i == 0 {
			d.walls = make([]moment, 0, len(s.rows))
		}
		if d.walls = append(d.walls, t.wall); t.zoned {
			if d.zoned++; d.offsets == nil {
				d.offsets = make([]int32, len(s.rows))
			}
			d.offsets[i] = int32(t.offset)
		}
	}
	return d
}

// readDates reads the rows' cells in the one layout that fits them all.
func (s *sheet) readDates(r roles, cell func(i int) string, layouts []string) ([]moment, pace, error) {
	if s.DateLayout == "" {
		layouts = layoutsOf(cell(0), layouts)
	}
	var best dates
	for _, layout := range layouts {
		d := s.readLayout(r, cell, layout)
		for i := 0; i < len(d.walls) && len(d.walls) == len(s.rows) && len(best.walls) == len(s.rows); i++ {
			if d.walls[i] != best.walls[i] {
				return nil, pace{}, s.cellError(s.rows[i], r.time, "could have the day or the month first; set Options.DateLayout to %q or %q, or save dates as 2024-01-31", best.layout, layout)
			}
		}
		if len(d.walls) > len(best.walls) {
			best = d
		}
	}
	if i := len(best.walls); i < len(s.rows) {
		return nil, pace{}, s.dateError(r, cell, i)
	}
	if strings.Contains(best.layout, "06") && !strings.Contains(best.layout, "2006") {
		settleCentury(best.walls)
	}
	// Times without an offset are in UTC only by default, which another offset belies.
	if best.zoned > 0 && best.zoned < len(s.rows) && (s.Location != nil || slices.ContainsFunc(best.offsets, func(offset int32) bool { return offset != 0 })) {
		return nil, pace{}, s.cellError(s.rows[0], r.time, "begins a column in which only some times have an offset; give one to all or to none")
	}
	return best.walls, pace{dated: true, zone: settleZone(best.walls, best.offsets, s.Location), zoned: best.zoned > 0}, nil
}

// dateError explains why row i has no date.
func (s *sheet) dateError(r roles, cell func(i int) string, i int) error {
	if i == 0 && s.DateLayout == "" {
		short := slices.DeleteFunc(slices.Clone(shortLayouts), func(layout string) bool { return len(s.readLayout(r, cell, layout).walls) < len(s.rows) })
		if len(short) > 0 {
			return s.cellError(s.rows[0], r.time, "seems to end in a year of two digits; if it does, set Options.DateLayout to one of %q, or else save dates as 2024-01-31", short)
		}
	}
	if r.clock != none && isDate(cell(i)) && !isDate(s.cell(s.rows[i], r.clock)) {
		return s.timeError(s.rows[i], r.clock, "is not a time of day; correct it or remove the row")
	}
	return s.timeError(s.rows[i], r.time, "is not a date in a known form, or not in that of the rows above; correct it, remove the row, or set Options.DateLayout")
}

// joinDateParts sets the times to the dates that columns such as year and month spell out.
func (s *sheet) joinDateParts(times []moment, parts []int) error {
	const year, quarter, month, week, day, hour, minute = 0, 1, 2, 3, 4, 5, 6 // as in dateParts
	for i, r := range s.rows {
		v := [len(dateParts)]int{year: int(times[i].rest), quarter: 1, month: 1, day: 1}
		for part := quarter; part <= minute; part++ {
			ok := parts[part] == none
			if !ok {
				if v[part], ok = parseDatePart(s.cell(r, parts[part])); !ok {
					return s.cellError(r, parts[part], "is not a %s", dateParts[part])
				}
			}
		}
		if parts[month] == none {
			v[month] = 3*v[quarter] - 2
		}
		// time.Date carries 31 April over to May. That is wanted only for days of the year and hour 24.
		dayOfYear := parts[month] == none && v[quarter] == 1
		t := time.Date(v[year], time.Month(v[month]), v[day], 0, 0, 0, 0, time.UTC)
		ok := t.Year() == v[year] && (int(t.Month()) == v[month] || dayOfYear)
		// Beside a week, a day is that of the week, from 1 for Monday.
		if parts[week] != none && (parts[day] == none || parts[month] == none) {
			t, ok = mondayOf(v[year], v[week])
			t, ok = t.AddDate(0, 0, v[day]-1), ok && v[day] >= 1 && v[day] <= 7
		}
		if !ok || t.Year() < 1 || t.Year() > 9999 || v[hour] > 24 || v[minute] > 59 {
			return s.cellError(r, parts[year], "and the columns that go with it do not make a date")
		}
		times[i] = moment{seconds: t.Unix() + int64(3600*v[hour]+60*v[minute])}
	}
	return nil
}

// settleCentury moves years of two digits so that they span as few years as they can, and
// end between 1950 and 2049. Package time alone would put '68 a century after '69.
func settleCentury(times []moment) {
	var present [100]bool
	for _, m := range times {
		present[m.in(time.UTC).Year()%100] = true
	}
	last, widest := 0, 0
	for year := range present {
		gap := 1
		for present[year] && !present[(year+gap)%100] {
			gap++
		}
		if present[year] && gap > widest {
			last, widest = 1950+(year+50)%100, gap
		}
	}
	for i, m := range times {
		t := m.in(time.UTC)
		times[i] = momentOf(t.AddDate(last-(last+200-t.Year())%100-t.Year(), 0, 0))
	}
}
