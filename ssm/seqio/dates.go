package seqio

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// quarterLayout stands for 1959Q1, which package time has no layout for.
const quarterLayout = "2006Qq"

var (
	// dateLayouts leave out years of two digits, whose century is unknown.
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006-01", "2006/01", "2006M01", quarterLayout,
		"2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006", "2.1.2006", "1/2006",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006",
		"Jan 2006", "January 2006", "Jan-2006", "2006 Jan", "2006-Jan",
		"", // a time of day alone
	}
	// digitLayouts look like numbers, so they apply only in a time column.
	digitLayouts = []string{"20060102", "200601021504", "20060102150405", "200601"}
	clockLayouts = []string{
		"15:04:05", "15:04", "15:04:05Z07:00", "15:04Z07:00", "15:04:05Z0700", "15:04:05Z07",
		"15:04:05 Z07:00", "15:04:05 Z0700", "15:04:05 UTC", "3:04:05 PM", "3:04 PM",
	}
	quarterDate = regexp.MustCompile(`^(\d{4})[- ]?[Qq]([1-4])$`)
)

// moment is a row's time: a date, or else a plain number.
type moment struct {
	date   time.Time
	number float64
}

func (m moment) compare(other moment) int {
	return cmp.Or(m.date.Compare(other.date), cmp.Compare(m.number, other.number))
}

// since returns the distance from an earlier moment, in seconds for dates.
func (m moment) since(earlier moment) float64 {
	return m.number - earlier.number + float64(m.date.Unix()-earlier.date.Unix()) + float64(m.date.Nanosecond()-earlier.date.Nanosecond())/1e9
}

// splitClock splits a cell into its date and its time of day, either of which may be empty.
func splitClock(cell string) (date, clock string) {
	colon := strings.IndexByte(cell, ':')
	if colon < 0 {
		return cell, ""
	}
	i := strings.LastIndexAny(cell[:colon], " T")
	return strings.TrimRight(cell[:max(i, 0)], " ,"), cell[i+1:]
}

// parseDate reads a date in the given layout, and after it a time of day in any.
func parseDate(cell, layout string) (time.Time, bool) {
	date, clock := splitClock(cell)
	if parts := quarterParts(date, layout); parts != nil {
		date, layout = parts[1]+"-"+strconv.Itoa(3*int(parts[2][0]-'1')+1), "2006-1"
	}
	day, err := time.Parse(layout, date)
	if err != nil || clock == "" {
		return day, err == nil && cell != ""
	}
	for _, clockLayout := range clockLayouts {
		if t, err := time.ParseInLocation(clockLayout, clock, time.UTC); err == nil {
			return t.AddDate(day.Year(), int(day.Month())-1, day.Day()-1), true
		}
	}
	return day, false
}

func quarterParts(date, layout string) []string {
	if layout != quarterLayout {
		return nil
	}
	return quarterDate.FindStringSubmatch(date)
}

// layoutsOf returns those of the layouts in which a cell is a date.
func layoutsOf(cell string, layouts []string) (fitting []string) {
	for _, layout := range layouts {
		if _, ok := parseDate(cell, layout); ok {
			fitting = append(fitting, layout)
		}
	}
	return fitting
}

func isDate(cell string) bool {
	return len(cell) >= 4 && len(cell) < 50 && hasDigit(cell) && layoutsOf(cell, dateLayouts) != nil
}

// isCompactDate reports whether a cell is a date such as 19580329, of a likely year.
func isCompactDate(cell string) bool {
	return cell >= "18" && cell < "21" && layoutsOf(cell, digitLayouts[:1]) != nil
}

// readTimes returns the time of each row, and whether those are dates.
func (s *sheet) readTimes(r roles, mark rune) (times []moment, dated bool, err error) {
	cells := make([]string, len(s.rows))
	for i, row := range s.rows {
		if cells[i] = row.cell(r.time); s.isMissing(cells[i]) {
			return nil, false, lineError(row.line, "the row has no time in %.40q", s.name(r.time))
		}
		if r.clock != none {
			cells[i] += " " + row.cell(r.clock)
		}
	}
	if s.DateLayout != "" {
		times, err = s.readDates(r.time, cells, []string{s.DateLayout})
		return times, true, err
	}
	if _, ok := parseNumber(s.rows[0].cell(r.time), mark); !ok || r.clock != none {
		times, err = s.readDates(r.time, cells, slices.Concat(dateLayouts, digitLayouts[:1]))
		return times, true, err
	}

	times = make([]moment, len(s.rows))
	whole := true
	for i, row := range s.rows {
		v, ok := parseNumber(cells[i], mark)
		if !ok || math.IsInf(v, 0) {
			return nil, false, s.cellError(row, r.time, "is not a number, as the first time is; correct it or remove the row")
		}
		times[i].number, cells[i] = v, strconv.FormatFloat(v, 'f', -1, 64)
		whole = whole && v == math.Trunc(v)
	}
	name := baseName(s.names[r.time])
	inYears := whole && times[0].number >= 1000 && times[0].number < 3000
	dateName := slices.Contains([]string{"date", "datetime", "month", "week", "day", "period"}, name)
	digits := layoutsOf(cells[0], digitLayouts)
	switch {
	case inYears && r.parts != nil:
		return times, true, s.joinDateParts(times, r.parts)
	case inYears && name == "date":
		times, err = s.readDates(r.time, cells, []string{"2006"})
	case digits != nil && cells[0] >= "16" && cells[0] < "22" && (dateName || len(cells[0]) == 8 && name != "t" && name != "step"):
		times, err = s.readDates(r.time, cells, digits)
	case s.Time == "" && (strings.HasPrefix(name, "date") || name == "timestamp" && isSerialDate(times[0].number)):
		err = s.cellError(s.rows[0], r.time, "is not a date; save dates as 2024-01-31, or name the column in Options.Time to take it as plain numbers")
	default:
		return times, false, nil
	}
	return times, true, err
}

// isSerialDate reports whether v could be a spreadsheet's count of days since 1900,
// for the years 1980 to 2060.
func isSerialDate(v float64) bool { return v > 29_000 && v < 59_000 }

// readDates reads the cells in the one layout that fits them all.
func (s *sheet) readDates(j int, cells, layouts []string) ([]moment, error) {
	parse := parseDate
	if s.DateLayout != "" {
		parse = func(cell, layout string) (time.Time, bool) {
			if t, err := time.ParseInLocation(layout, cell, time.UTC); err == nil {
				return t, true
			}
			return parseDate(cell, layout)
		}
	}
	var times []moment
	var fitted string
	furthest := 0
	for _, layout := range layouts {
		var read []moment
		for _, cell := range cells {
			t, ok := parse(cell, layout)
			if !ok {
				break
			}
			read = append(read, moment{date: t})
		}
		if furthest = max(furthest, len(read)); len(read) < len(cells) {
			continue
		}
		for i := range times {
			if !times[i].date.Equal(read[i].date) {
				return nil, s.cellError(s.rows[i], j, "could have the day or the month first; set Options.DateLayout to %q or %q, or save dates as 2024-01-31", fitted, layout)
			}
		}
		times, fitted = read, layout
	}
	if times == nil {
		return nil, s.cellError(s.rows[furthest], j, "is not a date in a known form, or not in that of the rows above; correct it, remove the row, or set Options.DateLayout")
	}
	settleZone(times)
	return times, nil
}

// settleZone brings times with several offsets into UTC. Times that keep one hour
// of the day through a change to summer time keep it there, to stay a day apart.
func settleZone(times []moment) {
	const clockLayout = "15:04:05"
	first := times[0].date
	_, offset := first.Zone()
	if !slices.ContainsFunc(times, func(m moment) bool { _, other := m.date.Zone(); return other != offset }) {
		return
	}
	daily := !slices.ContainsFunc(times, func(m moment) bool { return m.date.Format(clockLayout) != first.Format(clockLayout) })
	for i, m := range times {
		times[i].date = m.date.UTC()
		if _, offset := m.date.Zone(); daily {
			times[i].date = times[i].date.Add(time.Duration(offset) * time.Second)
		}
	}
}

// joinDateParts sets the times to the dates that columns such as year and month spell out.
func (s *sheet) joinDateParts(times []moment, parts map[string]int) error {
	_, hasMonth := parts["month"]
	for i, row := range s.rows {
		v := map[string]int{"year": int(times[i].number), "quarter": 1, "month": 1, "day": 1}
		for _, part := range dateParts[1:] {
			j, ok := parts[part]
			if !ok {
				continue
			}
			if v[part], ok = parseDatePart(row.cell(j)); !ok {
				return s.cellError(row, j, "is not a %s", part)
			}
		}
		if !hasMonth {
			v["month"] = 3*v["quarter"] - 2
		}
		t := time.Date(v["year"], time.Month(v["month"]), v["day"], v["hour"], v["minute"], 0, 0, time.UTC)
		// time.Date carries 31 April over to May. That is wanted only for days of the year and hour 24.
		dayOfYear := !hasMonth && v["quarter"] == 1
		day := time.Date(v["year"], time.Month(v["month"]), v["day"], 0, 0, 0, 0, time.UTC)
		if day.Year() != v["year"] || day.Year() < 1 || day.Year() > 9999 || int(day.Month()) != v["month"] && !dayOfYear || v["hour"] > 24 || v["minute"] > 59 {
			return s.cellError(row, parts["year"], "and the columns that go with it do not make a date")
		}
		times[i] = moment{date: t}
	}
	return nil
}

// parseDatePart reads 3, Q3, Mar or March.
func parseDatePart(cell string) (int, bool) {
	if v, ok := parseNumber(strings.TrimLeft(cell, "Qq"), '.'); ok {
		return int(v), v >= 0 && v <= 366 && v == math.Trunc(v)
	}
	for _, layout := range []string{"Jan", "January"} {
		if t, err := time.Parse(layout, cell); err == nil {
			return int(t.Month()), true
		}
	}
	return 0, false
}
