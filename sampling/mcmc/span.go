package mcmc

import "github.com/latent/latent/sampling/vec"

// span is what the U-turn test needs of a stretch of trajectory: the momenta at its
// ends, in the order of building, and the sum of all. It has turned back once the sum
// points against either end.
type span struct {
	first, last edge
	sum         []float64
	// single marks a span of one point, of which only first is set.
	single bool
}

// edge is a momentum with its inner products with itself and with its span's sum.
type edge struct {
	momentum     []float64
	norm, onward float64
}

func newSpan(dim int) span {
	return span{first: edge{momentum: make([]float64, dim)}, last: edge{momentum: make([]float64, dim)}, sum: make([]float64, dim)}
}

// begin makes s the span of s.first.momentum alone, which has the given squared length.
func (s *span) begin(norm float64) { s.first.norm, s.first.onward, s.single = norm, norm, true }

// join appends next, which is as long as s, and reports whether the result has not
// turned back. It also tests each half with the nearest point of the other, which
// catches a turn that falls on the seam. It spoils next, and s too if it fails.
func (s *span) join(next *span) bool {
	if s.single {
		cross := vec.Dot(s.first.momentum, next.first.momentum)
		vec.Add(s.sum, s.first.momentum, next.first.momentum)
		s.last, next.first, s.single = next.first, s.last, false
		s.first.onward += cross
		s.last.onward += cross
	} else {
		if !s.reaches(&s.first, &next.first) || !next.reaches(&next.last, &s.last) {
			return false
		}
		s.last, next.last = next.last, s.last
		s.first.onward += vec.Dot(next.sum, s.first.momentum)
		s.last.onward += vec.Dot(s.sum, s.last.momentum)
		vec.AddScaled(s.sum, 1, next.sum)
	}
	return s.first.onward > 0 && s.last.onward > 0
}

// reaches reports whether s, which has not turned back, still has not between its
// far end and the point beyond its other end.
func (s *span) reaches(far, beyond *edge) bool {
	// Mostly the far end's lead is more than one point could undo, by Cauchy and Schwarz.
	if far.onward*far.onward <= far.norm*beyond.norm && far.onward+vec.Dot(far.momentum, beyond.momentum) <= 0 {
		return false
	}
	return beyond.norm+vec.Dot(s.sum, beyond.momentum) > 0
}
