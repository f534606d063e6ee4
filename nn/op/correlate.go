package op

import (
	"slices"

	"github.com/latent/latent/internal/kernel"
)

// correlate is a convolution of one channel at stride 1, where unfolding would
// cost more than the product. The images x (…×H×W) and the kernels w (…×KH×KW) have the
// same leading axes. Only the positions and the padding of the sweeps are read.
func correlate(x, w *Node, down, across sweep) *Node {
	batch := x.Shape()[:x.Dims()-2]
	down.pixels, across.pixels, down.length, across.length = Dim(x, -2), Dim(x, -1), Dim(w, -2), Dim(w, -1)
	return apply(rule{name: "Correlate", in: Nodes{x, w},
		lower: eachRow(size(batch), down.positions*across.positions, down.length*across.length,
			func() rowsFunc[float32] { return correlator[float32](down, across) },
			func() rowsFunc[float64] { return correlator[float64](down, across) }),
		grad: func(_, g Nodes, need []bool) Nodes {
			ofImage := func(s sweep) sweep { return sweep{positions: s.pixels, padding: s.length - 1 - s.padding} }
			ofKernel := func(s sweep) sweep { return sweep{positions: s.length, padding: s.padding} }
			return needed(need,
				func() *Node { return correlate(g[0], turned(w), ofImage(down), ofImage(across)) },
				func() *Node { return correlate(x, g[0], ofKernel(down), ofKernel(across)) })
		},
	}, slices.Concat(batch, []int{down.positions, across.positions}))
}

// turned returns each matrix of w turned by half a circle.
func turned(w *Node) *Node {
	shape := w.Shape()[w.Dims()-2:]
	indices := sequence(size(shape))
	slices.Reverse(indices)
	return pick(w, 2, indices, shape...)
}

// correlator adds each line of the image to all the lines of the result that see it,
// in one product: the kernel, upside down, times the line at each of its shifts.
// It skips the zeros at both ends of a line.
func correlator[T kernel.Float](down, across sweep) rowsFunc[T] {
	kh, kw, width := down.length, across.length, across.positions
	upsideDown, line := make([]T, kh*kw), make([]T, across.pixels+2*(kw-1))
	return func(dst []T, in [][]T) {
		clear(dst)
		for i := range kh {
			copy(upsideDown[i*kw:][:kw], in[1][(kh-1-i)*kw:])
		}
		for r := range down.pixels {
			pixels := in[0][r*across.pixels:][:across.pixels]
			from, to := inked(pixels)
			first, shift := r+down.padding-kh+1, across.padding-kw+1
			top, bottom := max(first, 0), min(first+kh, down.positions)
			left, right := max(from+shift, 0), min(to+across.padding, width)
			if from < to && top < bottom && left < right {
				copy(line[kw-1:], pixels)
				kernel.Gemm(bottom-top, right-left, kw, upsideDown[(top-first)*kw:], kw, false, line[left-shift:], 1, dst[top*width+left:], width, true)
			}
		}
	}
}

// inked returns the part of x outside which all is zero.
func inked[T kernel.Float](x []T) (from, to int) {
	for to = len(x); to > 0 && x[to-1] == 0; {
		to--
	}
	for from < to && x[from] == 0 {
		from++
	}
	return from, to
}
