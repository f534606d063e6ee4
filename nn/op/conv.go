package op

import (
	"slices"

	"github.com/latent/latent/internal/kernel"
)

// Sliding says how a convolution's kernel moves over an image.
type Sliding struct {
	// Stride is the distance between positions. Zero means 1.
	Stride int
	// Inside keeps the kernel within the image. Otherwise the image is padded with
	// zeros, the odd one at the end, so that n pixels give ⌈n / Stride⌉ positions.
	Inside bool
}

// Positions returns how many positions a kernel of the given length takes along n pixels.
func (s Sliding) Positions(n, length int) int {
	stride := max(s.Stride, 1)
	if s.Inside {
		n -= length - 1
	}
	return (n + stride - 1) / stride
}

// Conv returns the cross-correlation (…×H'×W'×F) of the images x (…×H×W×C) with
// the kernel w (KH×KW×C×F). If w has leading axes too, which broadcast against
// those of x, each image has its own kernel.
func Conv(x, w *Node, s Sliding) *Node {
	p := newPatches("Conv", x, w, s)
	if p = p.over(Dim(x, -3), Dim(x, -2)); Dim(x, -1) != p.channels || p.count() < 1 {
		fail("Conv", "a kernel of shape %v does not fit images of shape %v", w.Shape(), x.Shape())
	}
	if p.channels == 1 && Dim(w, -1) == 1 && p.Stride == 1 {
		x, w, _ = batched("Conv", Squeeze(x, -1), Squeeze(Squeeze(w, -1), -1))
		return Unsqueeze(correlate(x, w, p.y, p.x), -1)
	}
	y := BatchMatMul(p.unfold(x), p.matrix(w))
	return withLast(y, 2, p.y.positions, p.x.positions, Dim(w, -1))
}

// ConvTranspose is the adjoint of [Conv] with the same kernel: it takes y
// (…×H'×W'×F) to images (…×height×width×C).
func ConvTranspose(y, w *Node, s Sliding, height, width int) *Node {
	p := newPatches("ConvTranspose", y, w, s).over(height, width)
	if want := []int{p.y.positions, p.x.positions, Dim(w, -1)}; !slices.Equal(y.Shape()[y.Dims()-3:], want) {
		fail("ConvTranspose", "shape %v; a kernel of shape %v makes %v of %d×%d pixels", y.Shape(), w.Shape(), want, height, width)
	}
	return p.fold(BatchMatMul(withLast(y, 3, p.count(), Dim(y, -1)), Transpose(p.matrix(w))))
}

// withLast replaces the last axes of x by others of as many elements.
func withLast(x *Node, axes int, shape ...int) *Node {
	return Reshape(x, slices.Concat(x.Shape()[:x.Dims()-axes], shape)...)
}

// patches describes the pieces of an image that a kernel covers. Unfolded into
// the rows of a matrix, they make a convolution one matrix product.
type patches struct {
	Sliding
	y, x     sweep
	channels int
}

// sweep is a kernel's way along one axis.
type sweep struct{ length, pixels, positions, padding int }

func newPatches(name string, x, w *Node, s Sliding) patches {
	if x.Dims() < 3 || w.Dims() < 4 || s.Stride < 0 {
		fail(name, "shapes %v and %v with stride %d; want …×H×W×C and KH×KW×C×F", x.Shape(), w.Shape(), s.Stride)
	}
	s.Stride = max(s.Stride, 1)
	return patches{s, sweep{length: Dim(w, -4)}, sweep{length: Dim(w, -3)}, Dim(w, -2)}
}

func (p patches) over(height, width int) patches {
	along := func(length, pixels int) sweep {
		positions := max(p.Positions(pixels, length), 0)
		return sweep{length, pixels, positions, max((positions-1)*p.Stride+length-pixels, 0) / 2}
	}
	p.y, p.x = along(p.y.length, height), along(p.x.length, width)
	return p
}

func (p patches) count() int { return p.y.positions * p.x.positions }

func (p patches) size() int { return p.y.length * p.x.length * p.channels }

func (p patches) matrix(w *Node) *Node { return withLast(w, 4, p.size(), Dim(w, -1)) }

// unfold returns the patches (…×count×size) of the images x.
func (p patches) unfold(x *Node) *Node {
	batch, runs := x.Shape()[:x.Dims()-3], p.runs()
	return apply(rule{name: "Unfold", in: Nodes{x},
		lower: byRows(size(batch), p.count()*p.size(), unfolder[float32](runs), unfolder[float64](runs)),
		grad:  func(_, g Nodes, _ []bool) Nodes { return Nodes{p.fold(g[0])} },
	}, slices.Concat(batch, []int{p.count(), p.size()}))
}

// fold is the adjoint of unfold: it adds each patch to its place in the image.
func (p patches) fold(x *Node) *Node {
	batch, runs, image := x.Shape()[:x.Dims()-2], p.runs(), []int{p.y.pixels, p.x.pixels, p.channels}
	return apply(rule{name: "Fold", in: Nodes{x},
		lower: byRows(size(batch), size(image), folder[float32](runs), folder[float64](runs)),
		grad:  func(_, g Nodes, _ []bool) Nodes { return Nodes{p.unfold(g[0])} },
	}, slices.Concat(batch, image))
}

// patchRun is n elements that are neighbours both in the image and in a patch.
type patchRun struct{ image, patch, n int }

// runs lists the part of each row of each patch that is inside the image, in the patches' order.
func (p patches) runs() (runs []patchRun) {
	for i := range p.count() {
		top, left := i/p.x.positions*p.Stride-p.y.padding, i%p.x.positions*p.Stride-p.x.padding
		from, to := max(left, 0), min(left+p.x.length, p.x.pixels)
		for y := max(top, 0); y < min(top+p.y.length, p.y.pixels); y++ {
			inPatch := (y-top)*p.x.length + from - left
			runs = append(runs, patchRun{(y*p.x.pixels + from) * p.channels, i*p.size() + inPatch*p.channels, (to - from) * p.channels})
		}
	}
	return runs
}

func unfolder[T kernel.Float](runs []patchRun) rowFunc[T] {
	return func(dst, image, _ []T) {
		done := 0
		for _, r := range runs {
			if r.patch > done {
				clear(dst[done:r.patch])
			}
			done = r.patch + copy(dst[r.patch:], image[r.image:][:r.n])
		}
		clear(dst[done:])
	}
}

func folder[T kernel.Float](runs []patchRun) rowFunc[T] {
	const shortest = 24 // elements that repay a call of the vector kernel
	return func(image, patches, _ []T) {
		clear(image)
		for _, r := range runs {
			sum, x := image[r.image:][:r.n], patches[r.patch:][:r.n]
			if r.n >= shortest {
				kernel.AddScaled(sum, 1, x)
				continue
			}
			for i, v := range x {
				sum[i] += v
			}
		}
	}
}
