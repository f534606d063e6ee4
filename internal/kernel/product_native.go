package kernel

import "unsafe"

const (
	// blockBytesOfA is how much of A is reused from the second-level cache while B goes by.
	blockBytesOfA = 128 << 10

	// panelBytes is the width of the strips of B that are packed.
	panelBytes = 2 * vectorBytes
)

// depthLimit is the longest run of terms to sum at once. Each term of a transposed A
// is another cache line, which the next tile needs again.
func (g *Product) depthLimit() int { return choose(g.TransA, maxDepth/2, maxDepth) }

// isSmall reports whether g needs neither blocks nor packing.
func (g *Product) isSmall(p Precision) bool {
	return g.K <= g.depthLimit() && g.M*g.K*int(p) <= blockBytesOfA && !g.packs()
}

// packs reports whether to copy each strip of B together before using it. Rows far
// apart would crowd into a few sets of the cache, and the tiles read them many times.
func (g *Product) packs() bool {
	return g.M >= 16 && g.B.Stride >= 512 && g.K*g.B.Stride > 32<<10
}

// panels returns the call for as many columns, from the given one on, as one routine
// does well. The caller finds a place for its operands.
func (g *Product) panels(p Precision, first int) (c Call, o [4]Operand) {
	o = [4]Operand{g.A, g.B.from(p, 0, first), g.C.from(p, 0, first), g.Addend.from(p, 0, first)}
	c = Call{relu: g.ReLU, rows: g.M, depth: g.K}
	o[0].Stride, c.inner = g.steps(p)
	r, bytes := choosePanel(g.M, (g.N-first)*int(p))
	c.routine, c.cols = r.in(p), bytes*p.lanes()/vectorBytes
	return c, o
}

// choosePanel picks a routine for rows of the given bytes, and says how many it will do.
// Few rows need wide tiles to keep the processor busy.
func choosePanel(rows, bytes int) (r routine, done int) {
	const v = vectorBytes
	switch {
	case rows == 1 && bytes >= 8*v:
		return panel8Routine, bytes &^ (8*v - 1)
	case rows <= 3 && bytes >= 4*v:
		return panel4Routine, bytes &^ (4*v - 1)
	case bytes%(3*v) == 0 && (rows%4 == 0 || bytes == 3*v):
		return panel3Routine, bytes
	case bytes%(2*v) == v && bytes > v:
		return panel2Routine, bytes - 3*v
	case bytes >= 2*v:
		return panel2Routine, bytes &^ (2*v - 1)
	case bytes > v:
		return panel2MaskedRoutine, bytes
	case bytes == v:
		return panel1Routine, bytes
	default:
		return panel1MaskedRoutine, bytes
	}
}

func (g *Product) multiplyPanels(p Precision, t int) {
	for first := 0; first < g.N; {
		c, o := g.panels(p, first)
		c.operands = &o[0]
		invoke(&c, t)
		first += c.cols
	}
}

// multiplyBlocks cuts the sum into runs, and the rows into blocks that stay in cache.
func (g *Product) multiplyBlocks(p Precision, t int) {
	const tileRows = 24 // a multiple of every routine's tallest tile
	runs := (g.K + g.depthLimit() - 1) / g.depthLimit()
	depth := (g.K + runs - 1) / runs
	height := blockBytesOfA / (depth * int(p)) / tileRows * tileRows
	outer, inner := g.steps(p)
	for k := 0; k < g.K; k += depth {
		for i := 0; i < g.M; i += height {
			block := *g
			block.M, block.K = min(height, g.M-i), min(depth, g.K-k)
			block.A.Ptr = unsafe.Add(g.A.Ptr, i*outer+k*inner)
			block.B, block.C, block.Addend = g.B.from(p, k, 0), g.C.from(p, i, 0), g.Addend.from(p, i, 0)
			if k > 0 {
				block.Addend = block.C
			}
			block.ReLU = g.ReLU && k+depth >= g.K
			if block.packs() {
				block.multiplyPacked(p, t)
			} else {
				block.multiplyPanels(p, t)
			}
		}
	}
}

func (g *Product) multiplyPacked(p Precision, t int) {
	const cacheLine = 64
	var buffer [maxDepth*panelBytes + cacheLine]byte
	start := -uintptr(unsafe.Pointer(&buffer)) % cacheLine
	strip := *g
	strip.B = Operand{Ptr: unsafe.Pointer(&buffer[start]), Stride: panelBytes}
	width := panelBytes / int(p)
	for j := 0; j < g.N; j += width {
		strip.N, strip.C, strip.Addend = min(width, g.N-j), g.C.from(p, 0, j), g.Addend.from(p, 0, j)
		pack := mapCall(Copy, p, g.K, strip.N, nil, []Operand{g.B.from(p, 0, j), strip.B})
		invoke(&pack, t)
		strip.multiplyPanels(p, t)
	}
}
