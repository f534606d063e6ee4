package seqio

import (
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

// isSpringHour reports whether the clocks of Europe or North America jump from one time to the other.
func isSpringHour(from, to moment) bool {
	t := from.in(time.UTC)
	european, american := t.Day() > 24 && t.Hour() >= 1 && t.Hour() <= 3, t.Day() > 7 && t.Day() <= 14 && t.Hour() == 2
	return to.since(from) == 3600 && t.Month() == time.March && t.Weekday() == time.Sunday && (european || american)
}
