package seqio

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/latent/latent/ssm"
)

// IDX is an array in the format of MNIST: a list of items of one shape. Its
// values stay as compact as they are in the file until an item is asked for.
type IDX struct {
	shape []int
	kind  idxKind
	data  []byte
}

// idxKind is a type of element.
type idxKind struct {
	size   int
	decode func([]byte) float64
}

var idxKinds = map[byte]idxKind{
	0x08: {1, func(b []byte) float64 { return float64(b[0]) }},
	0x09: {1, func(b []byte) float64 { return float64(int8(b[0])) }},
	0x0B: {2, func(b []byte) float64 { return float64(int16(binary.BigEndian.Uint16(b))) }},
	0x0C: {4, func(b []byte) float64 { return float64(int32(binary.BigEndian.Uint32(b))) }},
	0x0D: {4, func(b []byte) float64 { return float64(math.Float32frombits(binary.BigEndian.Uint32(b))) }},
	0x0E: {8, func(b []byte) float64 { return math.Float64frombits(binary.BigEndian.Uint64(b)) }},
}

// Shape returns the lengths of the axes. The first counts the items.
func (a *IDX) Shape() []int { return slices.Clone(a.shape) }

// Len returns the number of items.
func (a *IDX) Len() int { return a.shape[0] }

// AppendItem appends the values of item i to dst, in row-major order.
func (a *IDX) AppendItem(dst []float64, i int) []float64 {
	size := len(a.data) / a.Len()
	for b := range slices.Chunk(a.data[i*size:(i+1)*size:len(a.data)], a.kind.size) {
		dst = append(dst, a.kind.decode(b))
	}
	return dst
}

// ReadIDXFile is [ReadIDX] on the file at path.
func ReadIDXFile(path string, o Options) (*IDX, error) {
	return readPath(path, func(f *os.File) (*IDX, error) { return ReadIDX(f, o) })
}

// ReadIDX reads an IDX file, gzipped or not. Of the options it heeds MaxCells
// and MaxBytes, which here limits the size after decompression.
func ReadIDX(r io.Reader, o Options) (*IDX, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	a, err := readIDX(r, o)
	if err != nil {
		return nil, fmt.Errorf("%w: IDX: %w", ssm.ErrData, err)
	}
	return a, nil
}

func readIDX(r io.Reader, o Options) (a *IDX, err error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	a, size, err := readIDXHeader(r, o)
	if err != nil {
		return nil, err
	}
	// Memory grows with what is there, not with what the header claims. Asking for
	// one byte more finds a surplus, and makes gzip verify its checksum.
	if a.data, err = io.ReadAll(io.LimitReader(r, int64(size)+1)); err != nil {
		return nil, err
	}
	if len(a.data) != size {
		return nil, fmt.Errorf("the header's shape %v takes %d bytes, which is not what follows it", a.shape, size)
	}
	return a, nil
}

// readIDXHeader returns an array without data, and the number of bytes that it lacks.
func readIDXHeader(r io.Reader, o Options) (a *IDX, size int, err error) {
	var magic [4]byte // two zeros, the type, and the number of axes
	if _, err := io.ReadFull(r, magic[:]); err != nil {
		return nil, 0, fmt.Errorf("no header: %w", err)
	}
	kind, ok := idxKinds[magic[2]]
	if !ok || magic[0] != 0 || magic[1] != 0 || magic[3] == 0 {
		return nil, 0, fmt.Errorf("no such file starts with the bytes % x", magic)
	}
	lengths := make([]uint32, magic[3])
	if err := binary.Read(r, binary.BigEndian, lengths); err != nil {
		return nil, 0, fmt.Errorf("the header is cut short: %w", err)
	}
	if slices.Contains(lengths, 0) {
		return nil, 0, fmt.Errorf("shape %v is empty", lengths)
	}
	a, cells, limit := &IDX{kind: kind}, 1, min(o.MaxCells, o.MaxBytes/kind.size)
	for _, n := range lengths {
		if int64(n) > int64(limit/cells) {
			return nil, 0, fmt.Errorf("shape %v is past Options.MaxCells, %d, or Options.MaxBytes, %d", lengths, o.MaxCells, o.MaxBytes)
		}
		a.shape, cells = append(a.shape, int(n)), cells*int(n)
	}
	return a, cells * kind.size, nil
}
