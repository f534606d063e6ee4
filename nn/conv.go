package nn

import (
	"fmt"
	"math"
	"slices"

	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func init() {
	Register[*Conv]("nn.Conv")
	Register[*ConvTranspose]("nn.ConvTranspose")
}

// Image says how a flat row holds an image: line by line from the top, with the channels of a pixel side by side.
type Image struct{ Height, Width, Channels int }

// Size returns the width of the row.
func (m Image) Size() int { return m.Height * m.Width * m.Channels }

// convolved returns the image that a kernel of the given size makes of m.
func (m Image) convolved(channels, size int, s op.Sliding) Image {
	return Image{s.Positions(m.Height, size), s.Positions(m.Width, size), channels}
}

// unflatten takes …×Size to …×Height×Width×Channels, and flatten takes that back.
func (m Image) unflatten(x *op.Node) *op.Node {
	if op.Dim(x, -1) != m.Size() {
		panic(fmt.Errorf("%w: rows of %d for an image of %d×%d×%d", ssm.ErrShape, op.Dim(x, -1), m.Height, m.Width, m.Channels))
	}
	return op.Reshape(x, slices.Concat(x.Shape()[:x.Dims()-1], []int{m.Height, m.Width, m.Channels})...)
}

func flatten(x *op.Node) *op.Node {
	return op.Reshape(x, slices.Concat(x.Shape()[:x.Dims()-3], []int{-1})...)
}

// Conv is a convolutional layer on flat rows. Its inputs are images of one
// shape, each with a kernel of its own, and their results are added up.
type Conv struct {
	In, Out Image
	Kernels []*Param // size×size×In.Channels×Out.Channels; nil for an input that is not read
	Bias    *Param   // Out.Channels
	Sliding op.Sliding
}

// NewConv returns a layer of one input with a square kernel, which starts like a [Linear] layer's weights.
func NewConv(in Image, channels, size int, s op.Sliding) *Conv {
	kernel := NewParam(Uniform(1/math.Sqrt(float64(size*size*in.Channels))), size, size, in.Channels, channels)
	return &Conv{in, in.convolved(channels, size, s), []*Param{kernel}, NewParam(Constant(0), channels), s}
}

// Apply returns the images (…×Out.Size) for x (each …×In.Size). A nil input counts as zeros.
func (c *Conv) Apply(g *Graph, x ...*op.Node) (y *op.Node) {
	if len(x) != len(c.Kernels) {
		panic(fmt.Errorf("%w: a convolution of %d inputs got %d", ssm.ErrShape, len(c.Kernels), len(x)))
	}
	y = g.Param(c.Bias)
	for i, kernel := range c.Kernels {
		if x[i] != nil && kernel != nil {
			y = op.Add(y, op.Conv(c.In.unflatten(x[i]), g.Param(kernel), c.Sliding))
		}
	}
	return flatten(op.Broadcast(y, slices.Concat(y.Shape()[:max(y.Dims()-3, 0)], []int{c.Out.Height, c.Out.Width, c.Out.Channels})...))
}

// ConvTranspose is a layer on flat rows that undoes the change of shape of a
// [Conv]. It gives an image for each kernel, one after the other, as a head
// wants its means and then its scales.
type ConvTranspose struct {
	In, Out Image
	Kernels []*Param // size×size×Out.Channels×In.Channels
	Biases  []*Param // Out.Channels
	Sliding op.Sliding
}

// NewConvTranspose returns a layer that gives some images of the shape out, from one with the given channels.
func NewConvTranspose(channels int, out Image, images, size int, s op.Sliding) *ConvTranspose {
	c := &ConvTranspose{In: out.convolved(channels, size, s), Out: out, Sliding: s}
	overlap := max(1, float64(size)/float64(max(s.Stride, 1))) // patches that reach a pixel, along each axis
	for range images {
		c.Kernels = append(c.Kernels, NewParam(Uniform(1/(overlap*math.Sqrt(float64(channels)))), size, size, out.Channels, channels))
		c.Biases = append(c.Biases, NewParam(Constant(0), out.Channels))
	}
	return c
}

// Apply returns the images for the concatenated inputs (…×In.Size).
func (c *ConvTranspose) Apply(g *Graph, x ...*op.Node) *op.Node {
	in := c.In.unflatten(op.Concat(-1, x...))
	var images op.Nodes
	for i, kernel := range c.Kernels {
		y := op.ConvTranspose(in, g.Param(kernel), c.Sliding, c.Out.Height, c.Out.Width)
		images = append(images, flatten(op.Add(y, g.Param(c.Biases[i]))))
	}
	return op.Concat(-1, images...)
}

// A stage of a convolutional encoder or decoder halves or doubles the height and
// width. Its kernel spans whole strides, or else a decoder would draw checkerboards.
const stageKernel = 4

var stageSliding = op.Sliding{Stride: 2}

// NewConvEncoder returns a [Conv] for each number of channels, which halves the
// height and width, and then a perceptron with the given output widths.
func NewConvEncoder(in Image, activation Activation, channels []int, widths ...int) (s Sequential) {
	for _, n := range channels {
		c := NewConv(in, n, stageKernel, stageSliding)
		s, in = append(s, c, activation), c.Out
	}
	return append(s, NewMLP(In{in.Size()}, activation, widths...))
}

// NewConvDecoder returns the mirror image of the [NewConvEncoder] with these
// channels: a perceptron with the given hidden widths, and then transposed
// convolutions up to some images of the shape out.
func NewConvDecoder(in In, out Image, images int, activation Activation, channels []int, hidden ...int) (s Sequential) {
	for _, n := range channels {
		c := NewConvTranspose(n, out, images, stageKernel, stageSliding)
		s, out, images = append(s, c, activation), c.In, 1
	}
	s = append(s, NewMLP(in, activation, append(slices.Clone(hidden), images*out.Size())...))
	slices.Reverse(s)
	return s
}
