//go:build !noasm

package kernel

import "unsafe"

const neonBytes = 16

// neonTile is the work c = addend + a b for four rows, and one or four vectors of columns.
type neonTile struct {
	a, addend, c        [4]unsafe.Pointer // by row
	b                   unsafe.Pointer
	depth, stepA, stepB int
}

//go:noescape
func wideTileSingle(tile *neonTile)

//go:noescape
func wideTileDouble(tile *neonTile)

//go:noescape
func narrowTileSingle(tile *neonTile)

//go:noescape
func narrowTileDouble(tile *neonTile)

var noAddend [4 * neonBytes / Double]float64

// multiplyNEON computes the columns of g that fill whole vectors, without its ReLU,
// and returns their number. A tile at the edge repeats its last row.
func multiplyNEON(p Precision, g *Product, t int) (cols int) {
	lanes := neonBytes / int(p)
	if cols = g.N - g.N%lanes; g.K == 0 {
		return 0
	}
	outer, inner := g.steps(p)
	tile := neonTile{stepA: inner, stepB: g.B.Stride}
	for k, from := 0, g.Addend; k < g.K; k, from = k+maxDepth, g.C {
		tile.depth = min(maxDepth, g.K-k)
		a := unsafe.Add(g.A.At(t), k*inner)
		for j := 0; j < cols; {
			wide := cols-j >= 4*lanes
			tile.b = g.B.from(p, k, j).At(t)
			c, addend, stride := g.C.from(p, 0, j).At(t), unsafe.Pointer(&noAddend), 0
			if from.Ptr != nil {
				addend, stride = from.from(p, 0, j).At(t), from.Stride
			}
			for i := 0; i < g.M; i += 4 {
				for r := range 4 {
					at := min(i+r, g.M-1)
					tile.a[r], tile.addend[r], tile.c[r] = unsafe.Add(a, at*outer), unsafe.Add(addend, at*stride), unsafe.Add(c, at*g.C.Stride)
				}
				tile.run(p, wide)
			}
			j += choose(wide, 4*lanes, lanes)
		}
	}
	return cols
}

func (t *neonTile) run(p Precision, wide bool) {
	switch {
	case wide && p == Single:
		wideTileSingle(t)
	case wide:
		wideTileDouble(t)
	case p == Single:
		narrowTileSingle(t)
	default:
		narrowTileDouble(t)
	}
}
