package seqio

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These stand for 1959Q1 and 2024-W05, which package time has no layouts for.
const (
	quarterLayout = "2006Qq"
	weekLayout    = "2006-Www"
)

var (
	// dateLayouts apply after inEnglish.
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006-01", "2006/01", "2006M01", quarterLayout, weekLayout,
		"2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006", "2.1.2006", "1/2006", "01-2006",
		"2 Jan 2006", "2. Jan 2006", "2-Jan-2006", "Jan 2, 2006", "Jan 2 2006", "Jan 2006", "Jan-2006", "2006 Jan", "2006-Jan",
		"", // a time of day alone
	}
	// shortLayouts are recognised but never chosen, since a year of two digits could as well be a day.
	shortLayouts = []string{"2.1.06", "2/1/06", "1/2/06", "2-Jan-06", "2 Jan 06", "2. Jan 06", "Jan-06", "Jan 06"}
	// digitLayouts and monthLayouts look like numbers, so they apply only in a time column.
	digitLayouts = []string{"20060102", "2006010215", "200601021504", "20060102150405", "200601"}
	monthLayouts = []string{"01.2006", "2006.01"}
	clockLayouts = []string{
		"15:04:05", "15:04", "15:04:05Z07:00", "15:04Z07:00", "15:04:05Z0700", "15:04:05Z07",
		"15:04:05 Z07:00", "15:04:05 Z0700", "15:04:05 UTC", "15:04:05 GMT", "3:04:05 PM", "3:04 PM", "3:04PM",
		"15:04:05 -0700 MST", "15H04",
	}
	quarterDate = regexp.MustCompile(`^(?:(\d{4})[- ]?[QqT]([1-4])|[QqT]([1-4])[-/ ]?(\d{4}))$`)
	weekDate    = regexp.MustCompile(`^(\d{4})-?W(\d\d)$`)
)

// splitClock splits a cell into its date and its time of day, either of which may be empty.
func splitClock(cell string) (date, clock string) {
	i := strings.IndexByte(cell, ':')
	if h := len(cell) - 3; i < 0 && h > 0 && cell[h] == 'h' && isDigit(cell[h-1]) {
		i = h // as in 10h30
	}
	if i < 0 {
		return cell, ""
	}
	for i > 0 && cell[i-1] != ' ' && cell[i-1] != 'T' {
		i--
	}
	if i == 0 {
		return "", cell
	}
	return strings.TrimSuffix(strings.TrimRight(cell[:i-1], " "), ","), cell[i:]
}

// parseDay returns the midnight that begins a date, which is in English.
func parseDay(date, layout string) (time.Time, bool) {
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n }
	switch layout {
	case quarterLayout:
		if m := quarterDate.FindStringSubmatch(date); m != nil {
			return time.Date(number(m[1]+m[4]), time.Month(3*number(m[2]+m[3])-2), 1, 0, 0, 0, 0, time.UTC), true
		}
	case weekLayout:
		if m := weekDate.FindStringSubmatch(date); m != nil {
			return mondayOf(number(m[1]), number(m[2]))
		}
	default:
		if day, ok := parseISODay(date, layout); ok {
			return day, true
		}
		day, err := time.Parse(layout, date)
		return day, err == nil
	}
	return time.Time{}, false
}

// parseISODay reads most dates of the two commonest layouts, sooner than [time.Parse].
func parseISODay(date, layout string) (time.Time, bool) {
	dashed := len(date) == 10 && date[4] == '-' && date[7] == '-' && layout == dateLayouts[0]
	if !dashed && (len(date) != 8 || layout != digitLayouts[0]) {
		return time.Time{}, false
	}
	n := 0
	for i := range len(date) {
		if isDigit(date[i]) {
			n = 10*n + int(date[i]-'0')
		} else if !dashed || i != 4 && i != 7 {
			return time.Time{}, false
		}
	}
	month, day := n/100%100, n%100
	return time.Date(n/10000, time.Month(month), day, 0, 0, 0, 0, time.UTC), month >= 1 && month <= 12 && day >= 1 && day <= 28
}

// mondayOf returns the first day of a week of ISO 8601, in which week 1 holds 4 January.
func mondayOf(year, week int) (time.Time, bool) {
	day := time.Date(year, 1, 4+7*(week-1), 0, 0, 0, 0, time.UTC)
	own, _ := day.ISOWeek()
	return day.AddDate(0, 0, -(int(day.Weekday())+6)%7), own == year
}

// stamp is a time as a clock shows it, and if zoned, the seconds by which that is ahead of UTC.
type stamp struct {
	wall   moment
	offset int
	zoned  bool
}

func stampOf(t time.Time, layout string) stamp {
	_, offset := t.Zone()
	wall := momentOf(t.Add(time.Duration(offset) * time.Second))
	return stamp{wall, offset, slices.ContainsFunc([]string{"Z07", "-07", "UTC", "GMT"}, func(zone string) bool { return strings.Contains(layout, zone) })}
}

// dateReader reads dates in one layout, and after them a time of day in any. It
// remembers what it has read, because days and times of day repeat down a column.
type dateReader struct {
	layout string

	date    string
	day     int64
	dateErr bool

	clockLayout int
	clocks      map[string]stamp
}

func newDateReader(layout string) *dateReader {
	return &dateReader{layout: layout, date: "none", dateErr: true}
}

func (d *dateReader) read(date, clock string) (s stamp, ok bool) {
	if date != d.date {
		day, ok := parseDay(date, d.layout)
		if !ok {
			day, ok = parseDay(inEnglish(date), d.layout)
		}
		d.date, d.day, d.dateErr = date, day.Unix(), !ok
	}
	if ok = date != ""; clock != "" {
		s, ok = d.readClock(clock)
	}
	s.wall.seconds += d.day
	return s, ok && !d.dateErr
}

// readClock returns a time of day as the time since midnight.
func (d *dateReader) readClock(clock string) (stamp, bool) {
	const remembered = 1 << 12
	if s, ok := d.clocks[clock]; ok {
		return s, true
	}
	text, origin := strings.ToUpper(clock), time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	if text == "24:00" || text == "24:00:00" { // the end of the day
		return stamp{wall: moment{seconds: secondsADay}}, true
	}
	for range clockLayouts {
		if t, err := time.ParseInLocation(clockLayouts[d.clockLayout], text, time.UTC); err == nil {
			s := stampOf(t, clockLayouts[d.clockLayout])
			s.wall.seconds -= origin
			if d.clocks == nil {
				d.clocks = map[string]stamp{}
			}
			if len(d.clocks) < remembered {
				d.clocks[clock] = s
			}
			return s, true
		}
		d.clockLayout = (d.clockLayout + 1) % len(clockLayouts)
	}
	return stamp{}, false
}

// layoutsOf returns those of the layouts that a cell's date has.
func layoutsOf(cell string, layouts []string) []string {
	date, _ := splitClock(cell)
	date = inEnglish(date)
	return slices.DeleteFunc(slices.Clone(layouts), func(layout string) bool { _, ok := parseDay(date, layout); return !ok })
}

func isDate(cell string) bool {
	if _, plain := parsePlain(cell, '.'); plain || len(cell) < 4 || len(cell) >= 50 || !hasDigit(cell) {
		return false
	}
	date, clock := splitClock(cell)
	if clock != "" {
		if _, ok := new(dateReader).readClock(clock); !ok {
			return false
		}
	}
	// Every layout has a separator or a letter.
	if date != "" && !strings.ContainsAny(date, "-/. QqTMW") {
		return false
	}
	date = inEnglish(date)
	fits := func(layout string) bool { _, ok := parseDay(date, layout); return ok }
	return slices.ContainsFunc(dateLayouts, fits) || slices.ContainsFunc(shortLayouts, fits)
}

// isCompactDate reports whether a cell is a date such as 19580329, of a likely year.
func isCompactDate(cell string) bool {
	return len(cell) == 8 && cell >= "18" && cell < "21" && len(layoutsOf(cell, digitLayouts[:1])) > 0
}

// parseDatePart reads 3, Q3, Mar or March.
func parseDatePart(cell string) (int, bool) {
	if v, ok := parseNumber(strings.TrimLeft(cell, "QqT"), '.'); ok {
		return int(v), v >= 0 && v <= 366 && v == float64(int(v))
	}
	t, ok := parseDay(inEnglish(cell), "Jan")
	return int(t.Month()), ok
}
