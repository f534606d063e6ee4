package stock

import (
	"bytes"
	"hash"
	"hash/fnv"
	"slices"

	"gorgonia.org/gorgonia"
)

// A node's hash is FNV-1a over its type, shape and op, then its children's
// hashes. Each step of FNV-1a can be undone, so a search can start from both ends.
const (
	fnvPrime        = 16777619
	fnvPrimeInverse = 899433627
)

func hashForward(sum, child uint32) uint32 {
	for shift := 0; shift < 32; shift += 8 {
		sum = (sum ^ child>>shift&0xff) * fnvPrime
	}
	return sum
}

func hashBackward(sum, child uint32) uint32 {
	for shift := 24; shift >= 0; shift -= 8 {
		sum = sum*fnvPrimeInverse ^ child>>shift&0xff
	}
	return sum
}

// recorder keeps what is written to a hash.
type recorder struct {
	hash.Hash32
	written bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.written.Write(p) }

// collides reports whether other children, taken from nodes, would give n's hash.
// It errs on the side of yes for more than two children.
func collides(n *gorgonia.Node, nodes gorgonia.Nodes) bool {
	children := Children(n)
	if len(children) > 2 {
		return true
	}
	var r recorder
	n.WriteHash(&r)
	h := fnv.New32a()
	h.Write(r.written.Bytes()[:r.written.Len()-4*len(children)])
	start := h.Sum32()

	like := func(child *gorgonia.Node) gorgonia.Nodes {
		shape := child.Shape()
		return slices.DeleteFunc(slices.Clone(nodes), func(m *gorgonia.Node) bool {
			return !slices.Equal(m.Shape(), shape)
		})
	}
	firsts := map[uint32]int{}
	for _, m := range like(children[0]) {
		firsts[hashForward(start, m.Hashcode())]++
	}
	if len(children) == 1 {
		return firsts[n.Hashcode()] > 1
	}
	ways := 0
	for _, m := range like(children[1]) {
		ways += firsts[hashBackward(n.Hashcode(), m.Hashcode())]
	}
	return ways > 1
}
