package op

import (
	"fmt"
	"slices"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/ssm"
)

// none is the index that picks a zero.
const none = -1

// pick replaces the last axes of x by ones of the given shape, whose element i
// is element indices[i] of the old ones. No index but none appears twice.
func pick(x *Node, axes int, indices []int, shape ...int) *Node {
	from := x.Shape()
	batch, old := from[:len(from)-axes], from[len(from)-axes:]
	return apply(rule{name: "Pick", in: Nodes{x},
		lower: func(b *plan.Block, in values) values {
			return values{pickRuns(b, b.Reshape(in[0], size(batch), size(old)), indices, 1)}
		},
		grad: func(_, g Nodes, _ []bool) Nodes {
			inverse := slices.Repeat([]int{none}, size(old))
			for i, j := range indices {
				if j != none {
					inverse[j] = i
				}
			}
			return Nodes{pick(g[0], len(shape), inverse, old...)}
		},
	}, slices.Concat(batch, shape))
}

// pickRuns rearranges each row of v, in runs of width elements.
func pickRuns(b *plan.Block, v *plan.Value, indices []int, width int) *plan.Value {
	return byRows(v.Rows, len(indices)*width, picker[float32](indices, width), picker[float64](indices, width))(b, values{v})[0]
}

func picker[T kernel.Float](indices []int, width int) rowFunc[T] {
	if width > 1 {
		return func(dst, x, _ []T) {
			for i, j := range indices {
				copy(dst[i*width:][:width], x[j*width:])
			}
		}
	}
	// Neighbours that are picked together, as in a triangle, move as one run.
	type run struct{ to, from, n int }
	var runs []run
	picked := 0
	for i, j := range indices {
		if j == none {
			continue
		}
		if picked++; i > 0 && indices[i-1] != none && indices[i-1] == j-1 {
			runs[len(runs)-1].n++
		} else {
			runs = append(runs, run{i, j, 1})
		}
	}
	const worthCopying = 4 // elements
	if len(indices) >= worthCopying*(len(runs)+1) {
		return func(dst, x, _ []T) {
			if picked < len(dst) {
				clear(dst)
			}
			for _, r := range runs {
				if r.n == 1 {
					dst[r.to] = x[r.from]
				} else {
					copy(dst[r.to:][:r.n], x[r.from:])
				}
			}
		}
	}
	return func(dst, x, _ []T) {
		dst = dst[:len(indices)]
		for i, j := range indices {
			var v T
			if uint(j) < uint(len(x)) {
				v = x[j]
			}
			dst[i] = v
		}
	}
}

// Gather picks rows of each matrix of x (…×N×D) by its own indices (…×M),
// giving …×M×D. It looks up embeddings and resamples particles. The indices
// are whole numbers from 0 to N-1 in x's type; any other fails the run.
func Gather(x, indices *Node) *Node {
	shape, picks := x.Shape(), indices.Shape()
	axis := axisOf("Gather", shape, -2)
	if len(picks) != axis+1 || !slices.Equal(picks[:axis], shape[:axis]) {
		fail("Gather", "shapes %v and %v; want …×N×D and …×M", shape, picks)
	}
	return indexed(x, indices, picks[axis], false)
}

// indexed gathers rows of x, or if scatter is set, adds them to the rows that indices name.
func indexed(x, indices *Node, rows int, scatter bool) *Node {
	shape := x.Shape()
	axis, width := len(shape)-2, Dim(x, -1)
	return apply(rule{name: "Gather", in: Nodes{x, indices}, fixed: []int{1},
		lower: byRows(size(shape[:axis]), rows*width, mover[float32](width, scatter), mover[float64](width, scatter)),
		grad:  func(_, g Nodes, _ []bool) Nodes { return Nodes{indexed(g[0], indices, shape[axis], !scatter), nil} },
	}, withAxis(shape, axis, rows))
}

func mover[T kernel.Float](width int, scatter bool) rowFunc[T] {
	row := func(m []T, index T) []T {
		i := int(index)
		if T(i) != index || i < 0 || (i+1)*width > len(m) {
			panic(fmt.Errorf("%w: op.Gather: index %v for %d rows", ssm.ErrData, index, len(m)/width))
		}
		return m[i*width:][:width]
	}
	if !scatter {
		return func(dst, x, indices []T) {
			for i, index := range indices {
				copy(dst[i*width:], row(x, index))
			}
		}
	}
	return func(dst, x, indices []T) {
		clear(dst)
		for i, index := range indices {
			sum := row(dst, index)
			for j, v := range x[i*width:][:width] {
				sum[j] += v
			}
		}
	}
}
