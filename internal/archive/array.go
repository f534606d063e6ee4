package archive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/latent/latent/ssm"
)

// Array is a named array in row-major order. Exactly one of Float32 and Float64
// is set. An empty Shape is that of a scalar.
type Array struct {
	// Name is unique in its archive. It may contain dots, and slashes between
	// non-empty parts.
	Name    string
	Shape   []int
	Float32 []float32
	Float64 []float64
}

// The NPY members are written and read here because npyio cannot write a flat
// slice under a shape of three or more axes, and allocates what a header claims
// before it has seen the data.
const (
	npyMagic     = "\x93NUMPY\x01\x00"
	npyPrefix    = len(npyMagic) + 2 // the magic and the header's length
	npyAlignment = 64
	npyMaxAxes   = 32
)

var npyHeader = regexp.MustCompile(`^\{'descr': '<f([48])', 'fortran_order': False, 'shape': \(([0-9, ]*)\), \} *\n$`)

// size returns the number of entries, or -1 if no array can have the shape.
func size(shape []int) int {
	n := 1
	for _, d := range shape {
		if d < 0 || d > 0 && n > math.MaxInt/8/d {
			return -1
		}
		n *= d
	}
	return n
}

func (a Array) check() error {
	if a.Float32 != nil && a.Float64 != nil {
		return fmt.Errorf("%w: array %q has both float32 and float64 values", ssm.ErrShape, a.Name)
	}
	if n := len(a.Float32) + len(a.Float64); n != size(a.Shape) || len(a.Shape) > npyMaxAxes {
		return fmt.Errorf("%w: array %q has %d values and shape %v", ssm.ErrShape, a.Name, n, a.Shape)
	}
	return nil
}

func (a Array) encode(w io.Writer) error {
	width := 8
	if a.Float32 != nil {
		width = 4
	}
	var axes strings.Builder
	for _, d := range a.Shape {
		axes.WriteString(strconv.Itoa(d) + ",")
	}
	header := fmt.Sprintf("{'descr': '<f%d', 'fortran_order': False, 'shape': (%s), }", width, &axes)
	header += strings.Repeat(" ", npyAlignment-1-(npyPrefix+len(header))%npyAlignment) + "\n"
	prefix := binary.LittleEndian.AppendUint16([]byte(npyMagic), uint16(len(header)))
	if _, err := w.Write(append(prefix, header...)); err != nil {
		return err
	}
	if a.Float32 != nil {
		return binary.Write(w, binary.LittleEndian, a.Float32)
	}
	return binary.Write(w, binary.LittleEndian, a.Float64)
}

func decodeArray(name string, member []byte) (a Array, err error) {
	if len(member) < npyPrefix || string(member[:len(npyMagic)]) != npyMagic {
		return a, errors.New("not an NPY file of version 1.0")
	}
	end := min(len(member), npyPrefix+int(binary.LittleEndian.Uint16(member[len(npyMagic):])))
	fields := npyHeader.FindStringSubmatch(string(member[npyPrefix:end]))
	if fields == nil {
		return a, errors.New("not a row-major array of little-endian floats")
	}
	a.Name = name
	for axis := range strings.FieldsSeq(strings.ReplaceAll(fields[2], ",", " ")) {
		d, err := strconv.Atoi(axis)
		if err != nil {
			return a, err
		}
		a.Shape = append(a.Shape, d)
	}
	data, n, width := member[end:], size(a.Shape), int(fields[1][0]-'0')
	if n*width != len(data) {
		return a, fmt.Errorf("the header claims shape %v, but the file holds %d values", a.Shape, len(data)/width)
	}
	if width == 4 {
		a.Float32 = make([]float32, n)
		_, err = binary.Decode(data, binary.LittleEndian, a.Float32)
	} else {
		a.Float64 = make([]float64, n)
		_, err = binary.Decode(data, binary.LittleEndian, a.Float64)
	}
	return a, err
}
