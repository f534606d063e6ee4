package tracking

import (
	"math"
	"slices"

	"github.com/latent/latent/internal/kernel"
)

// overlapWeight scales the overlap of two objects. Where both cover a pixel of ink the capped sum
// is right, and with half their product taken off, so is the score. Without the cap it would be 1.
const overlapWeight = 0.5

// maxSweeps bounds an ascent, which nearly always ends after two.
const maxSweeps = 5

// search places objects on a grid so as to maximise the sum of their matches less
// their overlaps, which is the log likelihood times the noise's variance, up to a constant.
//
// It moves one object at a time to its best cell. That cannot exchange two
// objects, so it starts from several placings and keeps the best end.
type search struct {
	FIND
	objects, height, width int

	matches  []float64 // objects×height×width, with the guess's bonus
	overlaps []float64 // for each pair i < j, by where i lies from j
	mirrored []float64 // the same reversed: by where j lies from i
	alone    []cell    // the best cell of each object by itself
	scores   []float64 // height×width
	now      []cell
	result   []float64
}

// cell is a place on the grid.
type cell struct{ x, y int }

// nowhere is too far out for an object there to overlap any other.
var nowhere = cell{math.MinInt32 / 2, math.MinInt32 / 2}

func newSearch(f FIND, objects, height, width int) *search {
	return &search{
		FIND: f, objects: objects, height: height, width: width,
		matches: make([]float64, objects*height*width), scores: make([]float64, height*width),
		alone: make([]cell, objects), now: make([]cell, objects), result: make([]float64, 4*objects),
	}
}

// run sets dst to each object's x and y, in cells, and their scales. guesses may be nil.
func (s *search) run(dst, matches, guesses, overlaps []float64) {
	copy(s.matches, matches)
	s.overlaps, s.mirrored = overlaps, s.mirrored[:0]
	for i := range s.objects {
		if guesses != nil {
			s.favour(i, guesses[2*i], guesses[2*i+1])
		}
		s.alone[i] = s.argmax(s.match(i))
	}
	copy(s.now, s.alone)
	if s.apart() {
		s.refine(dst)
		return
	}
	best := math.Inf(-1)
	try := func(first int) {
		s.ascend(first)
		if value := s.refine(s.result); !(value <= best) {
			best = value
			copy(dst, s.result)
		}
	}
	for first := range s.objects {
		for i := range s.now {
			s.now[i] = nowhere
		}
		try(first)
	}
	if guesses != nil {
		for i := range s.now {
			s.now[i] = s.nearest(guesses[2*i], guesses[2*i+1])
		}
		try(0)
	}
}

func (s *search) match(i int) []float64 { return s.matches[i*len(s.scores):][:len(s.scores)] }

// jump is the cost of a jump in the units of the scores.
func (s *search) jump() float64 { return s.Jump * s.Noise * s.Noise }

func (s *search) nearest(x, y float64) cell {
	return cell{min(max(int(math.Round(x)), 0), s.width-1), min(max(int(math.Round(y)), 0), s.height-1)}
}

// favour adds to an object's matches what it saves by staying near (x, y).
func (s *search) favour(i int, x, y float64) {
	match, from, to := s.match(i), s.nearest(x-s.Reach, y-s.Reach), s.nearest(x+s.Reach, y+s.Reach)
	jump, stiffness := s.jump(), s.jump()/(s.Reach*s.Reach)
	for row := from.y; row <= to.y; row++ {
		for col := from.x; col <= to.x; col++ {
			dx, dy := float64(col)-x, float64(row)-y
			if saved := jump - stiffness*(dx*dx+dy*dy); saved > 0 {
				match[row*s.width+col] += saved
			}
		}
	}
}

func (s *search) argmax(scores []float64) cell {
	i := max(slices.Index(scores, kernel.MaxOf(scores)), 0)
	return cell{i % s.width, i / s.width}
}

// span is the side of a table of overlaps, and tableStart the index of that of i < j.
func (s *search) span() int { return 2*s.Side - 1 }

func (s *search) tableStart(i, j int) int { return (j*(j-1)/2 + i) * s.span() * s.span() }

// table returns the overlap of i and j by where i lies from j.
func (s *search) table(i, j int) []float64 {
	if i < j {
		return s.overlaps[s.tableStart(i, j):]
	}
	if len(s.mirrored) == 0 {
		s.mirrored = append(s.mirrored, s.overlaps...)
		slices.Reverse(s.mirrored)
	}
	return s.mirrored[len(s.mirrored)-s.tableStart(j, i)-s.span()*s.span():]
}

// overlap returns what object i loses to the others if it stands at c.
func (s *search) overlap(i int, c cell) (sum float64) {
	for j, other := range s.now {
		dx, dy := c.x-other.x, c.y-other.y
		if j < i {
			dx, dy = -dx, -dy
		}
		if j != i && max(dx, -dx, dy, -dy) < s.Side {
			sum += s.overlaps[s.tableStart(min(i, j), max(i, j))+(dy+s.Side-1)*s.span()+dx+s.Side-1]
		}
	}
	return overlapWeight * sum
}

// negligible says whether an overlap costs less than a nat. A decoded glimpse is never quite blank.
func (s *search) negligible(overlap float64) bool { return overlap < s.Noise*s.Noise }

func (s *search) apart() bool {
	for i, c := range s.now {
		if !s.negligible(s.overlap(i, c)) {
			return false
		}
	}
	return true
}

// ascend moves the objects in turn, from the given one on, until none gains.
func (s *search) ascend(first int) {
	for turn, content := 0, 0; content < s.objects && turn < maxSweeps*s.objects; turn++ {
		i := (first + turn) % s.objects
		if best := s.respond(i); best != s.now[i] {
			s.now[i], content = best, 0
		}
		content++
	}
}

// respond returns the best cell of object i, given the others.
func (s *search) respond(i int) cell {
	if s.negligible(s.overlap(i, s.alone[i])) {
		return s.alone[i]
	}
	copy(s.scores, s.match(i))
	for j, other := range s.now {
		if j == i || other == nowhere {
			continue
		}
		table, corner := s.table(i, j), cell{other.x - s.Side + 1, other.y - s.Side + 1}
		left, right := max(corner.x, 0), min(other.x+s.Side, s.width)
		for y := max(corner.y, 0); y < min(other.y+s.Side, s.height); y++ {
			kernel.AddScaled(s.scores[y*s.width:][left:right], -overlapWeight, table[(y-corner.y)*s.span()+left-corner.x:][:right-left])
		}
	}
	return s.argmax(s.scores)
}

// refine fits a parabola to the scores around each object, sets dst to the peaks and their
// widths, and returns the value of the placing there. On the grid, rounding would outweigh
// the difference between two objects that look alike.
func (s *search) refine(dst []float64) (value float64) {
	flattest := square(s.Noise / s.Reach)
	for i, c := range s.now {
		score := func(dx, dy int) float64 {
			beside := s.nearest(float64(c.x+dx), float64(c.y+dy))
			return s.match(i)[beside.y*s.width+beside.x] - s.overlap(i, beside)
		}
		centre, left, right, above, below := score(0, 0), score(-1, 0), score(1, 0), score(0, -1), score(0, 1)
		gx, gy := (right-left)/2, (below-above)/2
		xx, yy := max(2*centre-left-right, flattest), max(2*centre-above-below, flattest)
		limit := 0.9 * math.Sqrt(xx*yy) // keeps the parabola closed
		xy := min(max((score(1, -1)+score(-1, 1)-score(1, 1)-score(-1, -1))/4, -limit), limit)
		determinant := xx*yy - xy*xy
		dx, dy := min(max((yy*gx-xy*gy)/determinant, -1), 1), min(max((xx*gy-xy*gx)/determinant, -1), 1)

		dst[4*i], dst[4*i+1] = float64(c.x)+dx, float64(c.y)+dy
		dst[4*i+2], dst[4*i+3] = s.Noise/math.Sqrt(xx), s.Noise/math.Sqrt(yy)
		value += centre + s.overlap(i, c)/2 + gx*dx + gy*dy - (xx*dx*dx+yy*dy*dy)/2 - xy*dx*dy
	}
	return value
}
