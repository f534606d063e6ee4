package sampling

import "math/bits"

// Alias is a categorical distribution, tabulated by Walker's method so that a draw
// takes constant time. Draws are safe for concurrent use.
type Alias struct {
	cells []aliasCell
	order []int
}

// aliasCell gives its own index with the probability keep, and otherwise other.
type aliasCell struct {
	keep  float64
	other int
}

// Set tabulates weights, which need not be normalised, in a's earlier memory if
// that is enough. It takes linear time.
func (a *Alias) Set(weights []float64) error {
	weights, total, err := checkWeights(weights)
	if err != nil {
		return err
	}
	n := len(weights)
	if cap(a.cells) < n {
		a.cells, a.order = make([]aliasCell, n), make([]int, n)
	}
	cells, order := a.cells[:n], a.order[:n]
	// Cells with less than the mean weight go to the front of order, and the others
	// to its back. Writing to both ends leaves no branch to mispredict.
	scale, light, heavy := float64(n)/total, 0, n-1
	for i, w := range weights {
		// The last weight is positive, so it may take what rounding leaves over.
		cells[i] = aliasCell{keep: w * scale, other: n - 1}
		order[light], order[heavy] = i, i
		isLight := oneIf(w*scale < 1)
		light, heavy = light+isLight, heavy-1+isLight
	}
	// A heavy cell that has given enough away joins the light ones where it stands.
	for next := 0; next < light && light < n; next++ {
		taker, giver := &cells[order[next]], &cells[order[light]]
		taker.other = order[light]
		giver.keep -= 1 - taker.keep
		light += oneIf(giver.keep < 1)
	}
	a.cells = cells
	return nil
}

// Rand fills dst with independent draws. It panics before the first [Alias.Set].
func (a *Alias) Rand(dst []int, src *Stream) {
	for i := range dst {
		index, rest := bits.Mul64(src.Uint64(), uint64(len(a.cells)))
		cell := a.cells[index]
		dst[i] = cell.other + oneIf(float64(int64(rest>>11))*0x1p-53 < cell.keep)*(int(index)-cell.other)
	}
}
