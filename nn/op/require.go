package op

import (
	"slices"

	"github.com/latent/latent/internal/kernel"
)

// Require returns x, and fails the run with err if an element of x is zero. It
// checks what only the data can tell, and acts only where its result is used.
func Require(x *Node, err error) *Node {
	return apply(rule{name: "Require", in: Nodes{x},
		lower: byRows(1, size(x.Shape()), nonzero[float32](err), nonzero[float64](err)),
		grad:  func(_, g Nodes, _ []bool) Nodes { return g },
	}, x.Shape())
}

func nonzero[T kernel.Float](err error) rowFunc[T] {
	return func(dst, x, _ []T) {
		if slices.Contains(x, 0) {
			panic(err)
		}
		copy(dst, x)
	}
}
