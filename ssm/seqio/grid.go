package seqio

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/latent/latent/ssm"
)

const (
	// gridTolerance, in steps, allows for rounded times and the jitter of a clock.
	gridTolerance = 0.05
	// monthTolerance, in days, allows for months that are dated on a working day.
	monthTolerance = 3
	// maxSparseness is how many steps an inferred grid may have for each row. More
	// are likelier to come from a mistyped time than from a gap.
	maxSparseness = 20
)

// series is the rows of one sequence, in order of time if they have one.
type series struct {
	id    string
	rows  []record
	times []moment
}

// distance returns the time from a to b in the units of p.length.
func (p pace) distance(a, b moment) float64 {
	if p.day > 0 {
		return float64(12*(b.date.Year()-a.date.Year()) + int(b.date.Month()-a.date.Month()))
	}
	return b.since(a)
}

// gaps returns the sorted distances between neighbouring rows.
func (p pace) gaps(all []series) (gaps []float64) {
	for _, q := range all {
		for i := 1; i < len(q.times); i++ {
			gaps = append(gaps, p.distance(q.times[i-1], q.times[i]))
		}
	}
	slices.Sort(gaps)
	return gaps
}

// usualGap returns the mean of the gaps near the lower quartile, which neither
// skipped steps nor a few stray rows move, or 0 if there are none.
func usualGap(gaps []float64) float64 {
	if len(gaps) == 0 {
		return 0
	}
	quartile := gaps[(len(gaps)-1)/4]
	if quartile == gaps[(len(gaps)-1)/2] && quartile == math.Trunc(quartile) {
		return quartile
	}
	var excess, n float64
	for _, gap := range gaps {
		if math.Abs(gap-quartile) <= 2*gridTolerance*quartile {
			excess, n = excess+gap-quartile, n+1
		}
	}
	return quartile + excess/n
}

// monthDay returns the day of the month on which the times fall, or 0 if they
// are not whole months apart.
func monthDay(all []series, times []moment) int {
	gaps := pace{}.gaps(all)
	if len(gaps) > 0 && gaps[0] < (28-monthTolerance)*secondsADay {
		return 0
	}
	days, monthEnds := make([]int, len(times)), true
	for i, m := range times {
		days[i] = m.date.Day()
		monthEnds = monthEnds && m.date.AddDate(0, 0, 1).Day() == 1
	}
	if monthEnds && len(gaps) > 0 {
		return 31
	}
	slices.Sort(days)
	day, worst := days[len(days)/2], 0
	for _, m := range times {
		off := m.date.Day() - onDay(m.date, 0, day).Day()
		worst = max(worst, off, -off)
	}
	// Equal gaps that drift through the month, as four weeks do, are not months.
	if worst > monthTolerance || len(gaps) == 0 && day != 1 || worst > 0 && (len(gaps) == 0 || gaps[0] == gaps[len(gaps)-1]) {
		return 0
	}
	return day
}

// findPace returns the one pace of all sequences; times holds all their times.
func (s *sheet) findPace(all []series, times []moment, dated bool) (pace, error) {
	p := pace{dated: dated}
	if dated && s.Interval == 0 && (s.Spacing != Uneven || s.Step > 0) {
		p.day = monthDay(all, times)
	}
	switch {
	case !dated && s.Interval > 0:
		return p, fmt.Errorf("%w: the times are plain numbers, so set Step and not Interval", ssm.ErrSettings)
	case dated && s.Step > 0 && (p.day == 0 || s.Step != math.Trunc(s.Step)):
		return p, fmt.Errorf("%w: for dates, Step is a whole number of months between monthly rows; set Interval", ssm.ErrSettings)
	}
	p.length = s.Step + s.Interval.Seconds()
	if p.length == 0 && s.Spacing != Uneven {
		p.length = usualGap(p.gaps(all))
	}
	switch {
	case p.day > 0:
		p.length = max(1, math.Round(p.length))
	case dated && p.length > secondsADay && s.Interval == 0 && !hasClock(times):
		p.length = math.Round(p.length/secondsADay) * secondsADay
	case dated:
		p.length = cmp.Or(p.length, secondsADay)
	default:
		p.length = cmp.Or(p.length, 1)
	}
	p.layout = p.layoutFor(times)
	return p, nil
}

func hasClock(times []moment) bool {
	return slices.ContainsFunc(times, func(m moment) bool {
		hour, minute, second := m.date.Clock()
		return hour+minute+second+m.date.Nanosecond() > 0
	})
}

// layoutFor returns the shortest layout that tells the times, and those to come, apart.
func (p pace) layoutFor(times []moment) string {
	every := func(months int) bool {
		return p.day == 1 && int(p.length)%months == 0 &&
			!slices.ContainsFunc(times, func(m moment) bool { return m.date.Day() != 1 || int(m.date.Month()-1)%months != 0 })
	}
	switch _, offset := times[0].date.Zone(); {
	case offset != 0:
		return time.RFC3339Nano
	case times[0].date.Year() == 0:
		return time.TimeOnly + ".999999"
	case hasClock(times) || p.day == 0 && math.Mod(p.length, secondsADay) != 0:
		return time.DateTime + ".999999999"
	case every(12):
		return "2006"
	case every(3):
		return quarterLayout
	case every(1):
		return "2006-01"
	}
	return time.DateOnly
}

// place returns the step of each row of q. They must all lie below limit.
func (s *sheet) place(q series, p pace, timeColumn, limit int) ([]int, error) {
	steps := make([]int, len(q.rows))
	widest := 1
	for i := 1; i < len(steps); i++ {
		gap := 1.0
		if q.times != nil && s.Spacing == Even {
			exact := p.distance(q.times[i-1], q.times[i]) / p.length
			if gap = math.Round(exact); gap < 1 || !(math.Abs(exact-gap) <= gridTolerance) || p.day > 0 && exact != gap {
				return nil, s.cellError(q.rows[i], timeColumn, "is %.4g steps after line %d; correct it, set the length of a step in Options.Step or Options.Interval, or set Options.Spacing to Uneven or Consecutive", exact, q.rows[i-1].line)
			}
		}
		if float64(steps[i-1])+gap >= float64(limit) {
			return nil, lineError(q.rows[i].line, "with the skipped steps, the result has more values than Options.MaxCells, %d", s.MaxCells)
		}
		if steps[i] = steps[i-1] + int(gap); int(gap) > steps[widest]-steps[widest-1] {
			widest = i
		}
	}
	if steps[len(steps)-1] > maxSparseness*len(steps) && s.Step == 0 && s.Interval == 0 {
		return nil, s.cellError(q.rows[widest], timeColumn, "is %d steps after line %d, in a sequence of only %d rows; correct it, or confirm the length of a step in Options.Step or Options.Interval", steps[widest]-steps[widest-1], q.rows[widest-1].line, len(steps))
	}
	return steps, nil
}

// timeline returns the timeline of rows that lie at the given steps.
func (q series) timeline(p pace, steps []int) Timeline {
	if q.times == nil {
		return Timeline{}
	}
	times := make([]moment, 0, steps[len(steps)-1]+1)
	for i, step := range steps {
		for len(times) < step {
			times = append(times, p.after(q.times[i-1], len(times)-steps[i-1]))
		}
		times = append(times, q.times[i])
	}
	return Timeline{times, p}
}

func (q series) durations(p pace) []float64 {
	durations := slices.Repeat([]float64{1}, len(q.times))
	for i := 1; i < len(q.times); i++ {
		durations[i-1] = p.distance(q.times[i-1], q.times[i]) / p.length
	}
	return durations
}
