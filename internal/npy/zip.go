package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
)

const (
	// ZipMagic begins every NPZ file that has a member.
	ZipMagic = "PK\x03\x04"
	// Suffix ends the name of each member that is an array.
	Suffix = ".npy"
)

// ErrTooLarge is the error of [Unzip] for members that exceed its limit.
var ErrTooLarge = errors.New("the members claim too many bytes")

// CheckNames reports whether the names can be those of the arrays of one NPZ file.
func CheckNames(names []string) error {
	taken := make(map[string]bool, len(names))
	for _, name := range names {
		if taken[name] || !fs.ValidPath(name) || strings.Contains(name, "\x00") {
			return fmt.Errorf("the array name %q is taken or is not a relative path", name)
		}
		taken[name] = true
	}
	return nil
}

// Writer writes an uncompressed NPZ file. Equal contents give equal bytes.
type Writer struct {
	zip *zip.Writer
	err error
}

// NewWriter returns a writer to w, which holds its first error until [Writer.Close].
func NewWriter(w io.Writer) *Writer { return &Writer{zip: zip.NewWriter(w)} }

// Array adds an array.
func (w *Writer) Array(name string, a Array) { w.Member(name+Suffix, a.Header(), a.Data) }

// Member adds a member of any kind, whose contents are the parts joined.
func (w *Writer) Member(name string, parts ...[]byte) {
	var member io.Writer
	if w.err == nil {
		member, w.err = w.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
	}
	for i := 0; i < len(parts) && w.err == nil; i++ {
		_, w.err = member.Write(parts[i])
	}
}

// Close finishes the file.
func (w *Writer) Close() error {
	if w.err != nil {
		return w.err
	}
	return w.zip.Close()
}

// Member is a file within an NPZ file.
type Member struct {
	Name string
	Data []byte
}

// Unzip returns the verified members of an NPZ file, in its order. It unpacks none
// if together they claim more than limit bytes.
func Unzip(file []byte, limit int) ([]Member, error) {
	z, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, fmt.Errorf("the archive is truncated, or its index is damaged: %w", err)
	}
	left := uint64(min(limit, math.MaxInt-bytes.MinRead))
	for _, f := range z.File {
		if f.UncompressedSize64 > left {
			return nil, ErrTooLarge
		}
		left -= f.UncompressedSize64
	}
	members := make([]Member, len(z.File))
	for i, f := range z.File {
		members[i].Name = f.Name
		if members[i].Data, err = contents(f, len(file)); err != nil {
			return nil, fmt.Errorf("%q is damaged: %w", f.Name, err)
		}
	}
	return members, nil
}

// contents trusts a member's stated size only as far as a file of the given size
// is likely to hold it. Past that, memory grows with what is there.
func contents(f *zip.File, fileSize int) ([]byte, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	// Reading on to the end is what makes package zip verify the checksum.
	buf := bytes.NewBuffer(make([]byte, 0, min(f.UncompressedSize64, 16*uint64(fileSize))+bytes.MinRead))
	_, err = buf.ReadFrom(r)
	return buf.Bytes(), errors.Join(err, r.Close())
}
