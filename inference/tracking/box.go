package tracking

import (
	"image"
	"math"
)

// Box is the tight box around an object, in pixels from the top left corner of
// the frame. The pixel in row i and column j spans j to j+1 across and i to i+1 down.
type Box struct{ Left, Top, Right, Bottom float64 }

// Centre returns the middle of the box.
func (b Box) Centre() (x, y float64) { return (b.Left + b.Right) / 2, (b.Top + b.Bottom) / 2 }

// Shift returns the box moved by dx and dy.
func (b Box) Shift(dx, dy float64) Box {
	return Box{b.Left + dx, b.Top + dy, b.Right + dx, b.Bottom + dy}
}

// Rect returns the box with its edges rounded, for an image whose bounds start at (0, 0).
func (b Box) Rect() image.Rectangle {
	round := func(x float64) int { return int(math.Round(x)) }
	return image.Rect(round(b.Left), round(b.Top), round(b.Right), round(b.Bottom))
}

// Tracks holds the boxes of each frame. An object has the same index in every frame,
// unless the model has no [Finder]. A frame is nil if nothing is known of it.
type Tracks [][]Box
