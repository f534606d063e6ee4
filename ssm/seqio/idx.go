package seqio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/latent/latent/internal/npy"
)

// An IDX file has idxMagic, a byte for the type and one for the number of axes,
// the length of each axis, and the elements. All are big-endian.
const idxMagic = "\x00\x00"

var idxTypes = map[byte]npy.Type{
	0x08: {Kind: npy.Uint, Size: 1},
	0x09: {Kind: npy.Int, Size: 1},
	0x0B: {Kind: npy.Int, Size: 2, BigEndian: true},
	0x0C: {Kind: npy.Int, Size: 4, BigEndian: true},
	0x0D: {Kind: npy.Float, Size: 4, BigEndian: true},
	0x0E: {Kind: npy.Float, Size: 8, BigEndian: true},
}

// decodeIDX returns an array that shares the file's memory.
func decodeIDX(file []byte) (a npy.Array, err error) {
	if len(file) < 4 {
		return a, errors.New("the file has no header")
	}
	kind, ok := idxTypes[file[2]]
	if !ok || string(file[:2]) != idxMagic || file[3] == 0 {
		return a, fmt.Errorf("no NPY or IDX file starts with the bytes % x", file[:4])
	}
	end := 4 + 4*int(file[3])
	if len(file) < end {
		return a, errors.New("the header is cut short")
	}
	a = npy.Array{Type: kind, Data: file[end:]}
	for length := range slices.Chunk(file[4:end], 4) {
		a.Shape = append(a.Shape, int(binary.BigEndian.Uint32(length)))
	}
	return a, a.Check()
}
