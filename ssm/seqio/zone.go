package seqio

import (
	"math"
	"slices"
	"time"
)

// isDaily reports whether all the times have one time of day.
func isDaily(walls []moment) bool {
	return !slices.ContainsFunc(walls, func(m moment) bool { return (m.seconds-walls[0].seconds)%secondsADay != 0 })
}

// settleZone takes the offsets, if any, off the times, and returns the zone to show them in: the
// preferred one, or their own if they have only one. Times that keep one hour of the day
// through a change to summer time keep it in UTC, to stay a day apart.
func settleZone(walls []moment, offsets []int32, preferred *time.Location) *time.Location {
	if offsets == nil {
		return time.UTC
	}
	daily, several := isDaily(walls), slices.ContainsFunc(offsets, func(offset int32) bool { return offset != offsets[0] })
	if several && daily {
		return time.UTC
	}
	for i, offset := range offsets {
		walls[i].seconds -= int64(offset)
	}
	switch {
	case preferred != nil && !daily:
		return preferred
	case several || offsets[0] == 0:
		return time.UTC
	}
	return time.FixedZone("", int(offsets[0]))
}

// localise takes the times of q, which are in the order of the file, as those of a clock in
// Options.Location. That order tells the two passes of a repeated hour apart.
func (s *sheet) localise(q series, timeColumn int) error {
	offsetAt := func(seconds int64) int64 {
		_, offset := time.Unix(seconds, 0).In(s.Location).Zone()
		return int64(offset)
	}
	direction := 1
	if q.times[0].compare(q.times[len(q.times)-1]) > 0 {
		direction = -1
	}
	repeated, inOrder := none, true
	follows := func(i int, m moment) bool { return i == 0 || m.compare(q.times[i-1]) == direction }
	for i, wall := range q.times {
		// The offsets of the days before and after give the moments that the clock could mean.
		meant := make([]moment, 0, 2)
		for _, days := range [...]int{-direction, direction} {
			offset := offsetAt(wall.seconds + int64(days*secondsADay))
			if m := (moment{wall.seconds - offset, wall.rest}); !slices.Contains(meant, m) && offsetAt(m.seconds) == offset {
				meant = append(meant, m)
			}
		}
		if len(meant) == 0 {
			return s.cellError(q.rows[i], timeColumn, "is skipped by the clocks of %s; correct it, or Options.Location", s.Location)
		}
		if q.times[i] = meant[0]; len(meant) == 2 {
			if repeated = i; !follows(i, meant[0]) {
				q.times[i] = meant[1]
			}
		}
		inOrder = inOrder && follows(i, q.times[i])
	}
	if repeated != none && !inOrder {
		return s.cellError(q.rows[repeated], timeColumn, "comes twice as summer time ends, and the rows are not in order of time; save the times with their offsets")
	}
	return nil
}

// springs says when clocks go forward: on a weekday among the seven days of a month that
// begin with firstDay, by an hour that lies between from and to o'clock.
var springs = [...]struct {
	month              time.Month
	weekday            time.Weekday
	firstDay, from, to int
}{
	{time.March, time.Sunday, 8, 2, 3},      // North America
	{time.March, time.Sunday, 8, 0, 1},      // Cuba
	{time.March, time.Friday, 23, 2, 3},     // Israel
	{time.March, time.Sunday, 25, 0, 4},     // Europe, Lebanon
	{time.April, time.Sunday, 1, 2, 3},      // North America until 2006, Mexico until 2022
	{time.April, time.Friday, 24, 0, 1},     // Egypt
	{time.September, time.Sunday, 2, 0, 1},  // Chile
	{time.September, time.Sunday, 24, 2, 3}, // New Zealand
	{time.October, time.Sunday, 1, 2, 3},    // Australia
}

const secondsAnHour = 60 * 60

// holdsSpringHour reports whether one of springs skips an hour between two times on a clock.
func holdsSpringHour(from, to moment) bool {
	for midnight := from.in(time.UTC).Truncate(24 * time.Hour); midnight.Unix() < to.seconds; midnight = midnight.Add(24 * time.Hour) {
		_, month, day := midnight.Date()
		for _, spring := range springs {
			if month != spring.month || midnight.Weekday() != spring.weekday || day < spring.firstDay || day >= spring.firstDay+7 {
				continue
			}
			at := func(hour int) int64 { return midnight.Unix() + int64(hour*secondsAnHour) }
			if min(to.seconds, at(spring.to))-max(from.seconds, at(spring.from)) >= secondsAnHour {
				return true
			}
		}
	}
	return false
}

// checkSpring refuses times without a zone if their steps or durations depend on whether
// the clock went forward. Steps of more than an hour, and durations of a day or more,
// are counted as the clock shows them.
func (s *sheet) checkSpring(q series, p pace, timeColumn int) error {
	if !p.dated || p.zoned || p.day > 0 || s.Spacing == Consecutive {
		return nil
	}
	shortest, longest := float64(secondsAnHour), float64(secondsADay)
	if s.Spacing == Even {
		if p.length > (1+gridTolerance)*secondsAnHour {
			return nil
		}
		shortest, longest = shortest+p.length/2, math.Inf(1)
	}
	for i := 1; i < len(q.times); i++ {
		if gap := q.times[i].since(q.times[i-1]); gap > shortest && gap < longest && holdsSpringHour(q.times[i-1], q.times[i]) {
			return s.cellError(q.rows[i], timeColumn, "follows an hour without rows, which summer time skips in some zones; set Options.Location to the clock's zone, or to UTC if it has no summer time")
		}
	}
	return nil
}
