package nn

import "math"

// Schedule gives a value for the progress of training, which runs from 0 to 1:
// the share of the steps or of the time budget that is used, whichever is greater.
type Schedule func(progress float64) float64

// Flat is the schedule that stays at 1.
func Flat(float64) float64 { return 1 }

// Cosine returns the schedule that falls from 1 to floor along half a cosine wave.
func Cosine(floor float64) Schedule {
	return func(progress float64) float64 { return floor + (1-floor)*(1+math.Cos(math.Pi*progress))/2 }
}

// Ramp returns the schedule that moves in a line from start to 1 over the first share of training.
func Ramp(start, share float64) Schedule {
	return func(progress float64) float64 {
		if progress >= share {
			return 1
		}
		return start + (1-start)*progress/share
	}
}

// Times returns the product of two schedules, such as a warm-up and a decay.
func (s Schedule) Times(other Schedule) Schedule {
	return func(progress float64) float64 { return s(progress) * other(progress) }
}
