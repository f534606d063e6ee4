package op

import (
	"math"
	"slices"

	"github.com/latent/latent/internal/kernel"
)

// Bilinear reads each image of x (…×H×W) on its own grid, whose lines are at the heights ys (…×R) and
// at the widths xs (…×C), and returns …×R×C. Pixel (i, j) stands at y = i and x = j. Between pixels it
// interpolates, and beyond the image are zeros. The leading axes broadcast, and every input has a gradient.
func Bilinear(x, ys, xs *Node) *Node {
	if x.Dims() < 2 || ys.Dims() < 1 || xs.Dims() < 1 {
		fail("Bilinear", "shapes %v; want …×H×W, …×R and …×C", shapes(Nodes{x, ys, xs}))
	}
	batch := broadcastShape("Bilinear", x.Shape()[:x.Dims()-2], ys.Shape()[:ys.Dims()-1], xs.Shape()[:xs.Dims()-1])
	spread := func(n *Node, own int) *Node { return Broadcast(n, slices.Concat(batch, n.Shape()[n.Dims()-own:])...) }
	return grid{ys: spread(ys, 1), xs: spread(xs, 1), height: Dim(x, -2), width: Dim(x, -1)}.apply(spread(x, 2), false)
}

// grid is a linear map from images to their values on a grid, or to their slopes there.
type grid struct {
	ys, xs         *Node
	height, width  int
	slopeY, slopeX bool
}

// apply reads x on the grid, or for the adjoint, adds values on the grid to blank images.
func (g grid) apply(x *Node, adjoint bool) *Node {
	batch, shape := x.Shape()[:x.Dims()-2], []int{Dim(g.ys, -1), Dim(g.xs, -1)}
	if adjoint {
		shape = []int{g.height, g.width}
	}
	return apply(rule{name: "Bilinear", in: Nodes{x, g.ys, g.xs},
		lower: eachRow(size(batch), size(shape), scalarCost/4,
			func() rowsFunc[float32] { return interpolator[float32](g, adjoint) },
			func() rowsFunc[float64] { return interpolator[float64](g, adjoint) }),
		grad: func(_, d Nodes, need []bool) Nodes {
			images, values := x, d[0]
			if adjoint {
				images, values = values, images
			}
			// The map is linear between pixels, so a slope has no slope along its own axis.
			alongY, alongX := g, g
			alongY.slopeY, alongX.slopeX = true, true
			return needed([]bool{need[0], need[1] && !g.slopeY, need[2] && !g.slopeX},
				func() *Node { return g.apply(d[0], !adjoint) },
				func() *Node { return Sum(Mul(values, alongY.apply(images, false)), -1) },
				func() *Node { return Sum(Mul(values, alongX.apply(images, false)), -2) })
		},
	}, slices.Concat(batch, shape))
}

// tap says that a line of a grid is a mixture of two neighbouring lines of an image.
type tap[T kernel.Float] struct {
	line, first, second int
	a, b                T
}

// appendTaps appends a tap for each coordinate that is near one of n pixels. A NaN spreads.
func appendTaps[T kernel.Float](taps []tap[T], coordinates []T, n int, slope bool) []tap[T] {
	for line, at := range coordinates {
		if at < -1 || at >= T(n) {
			continue
		}
		if math.IsNaN(float64(at)) {
			taps = append(taps, tap[T]{line: line, a: at})
			continue
		}
		first := int(math.Floor(float64(at)))
		t := tap[T]{line, first, first + 1, T(first+1) - at, at - T(first)}
		if slope {
			t.a, t.b = -1, 1
		}
		if t.first < 0 {
			t.first, t.a = 0, 0
		}
		if t.second == n {
			t.second, t.b = n-1, 0
		}
		taps = append(taps, t)
	}
	return taps
}

func interpolator[T kernel.Float](g grid, adjoint bool) rowsFunc[T] {
	var down, across []tap[T]
	line := make([]T, g.width)
	return func(dst []T, in [][]T) {
		down, across = appendTaps(down[:0], in[1], g.height, g.slopeY), appendTaps(across[:0], in[2], g.width, g.slopeX)
		from, to := g.width, 0
		for _, t := range across {
			from, to = min(from, t.first), max(to, t.second+1)
		}
		image, values, cols := in[0], dst, len(in[2])
		if clear(dst); adjoint {
			image, values = values, image
		}
		for i := 0; i < len(down) && from < to; i++ {
			y := down[i]
			upper, lower, row := image[y.first*g.width:][from:to], image[y.second*g.width:][from:to], values[y.line*cols:][:cols]
			if adjoint {
				scatterLine(line, row, across)
				kernel.AddScaled(upper, y.a, line[from:to])
				kernel.AddScaled(lower, y.b, line[from:to])
			} else {
				mixLines(line[from:to], upper, lower, y.a, y.b)
				gatherLine(row, line, across)
			}
		}
	}
}

func mixLines[T kernel.Float](dst, upper, lower []T, a, b T) {
	upper, lower = upper[:len(dst)], lower[:len(dst)]
	for j := range dst {
		dst[j] = a*upper[j] + b*lower[j]
	}
}

func gatherLine[T kernel.Float](row, line []T, taps []tap[T]) {
	for i := range taps {
		t := &taps[i]
		row[t.line] = t.a*line[t.first] + t.b*line[t.second]
	}
}

func scatterLine[T kernel.Float](line, row []T, taps []tap[T]) {
	clear(line)
	for i := range taps {
		t := &taps[i]
		line[t.first] += t.a * row[t.line]
		line[t.second] += t.b * row[t.line]
	}
}
