package seqio

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/latent/latent/ssm"
)

const (
	gzipMagic = "\x1f\x8b"
	// maxText is what the offsets of a table's cells can reach.
	maxText = math.MaxInt32 - 1
)

// input is a file's bytes, after gzip.
type input struct {
	*bufio.Reader
	Options
	// size is the number of bytes to expect, or 0 if that is not known.
	size    int
	gzipped bool
}

// open checks the options, and the size of r if it tells that.
func open(r io.Reader, o Options) (*input, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	var size int64
	switch r := r.(type) {
	case interface{ Len() int }:
		size = int64(r.Len())
	case fs.File:
		if info, err := r.Stat(); err == nil {
			size = info.Size()
		}
	}
	if size > int64(o.MaxBytes) {
		return nil, tooManyBytes(o)
	}
	in := &input{Reader: bufio.NewReader(r), Options: o, size: int(size)}
	// A reader need not give an error twice.
	if _, err := in.Peek(8); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if in.gzipped = in.startsWith(gzipMagic); in.gzipped {
		plain, err := gzip.NewReader(in.Reader)
		if err != nil {
			return nil, gzipError(err)
		}
		in.Reader = bufio.NewReader(plain)
	}
	return in, nil
}

// readPath calls read on the file at path, and names the path in its error.
func readPath[T any](path string, o Options, read func(io.Reader, Options) (T, error)) (result T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return result, err
	}
	got, err := read(f, o)
	if err = errors.Join(err, f.Close()); err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	return got, nil
}

func tooManyBytes(o Options) error {
	return fmt.Errorf("%w: the input, when unpacked, is larger than Options.MaxBytes, %d", ssm.ErrData, o.MaxBytes)
}

func gzipError(err error) error {
	return fmt.Errorf("%w: the gzipped file is damaged or cut short: %w", ssm.ErrData, err)
}

func (in *input) startsWith(magic string) bool {
	head, _ := in.Peek(len(magic)) // What is too short has no magic, and gzip repeats its errors.
	return string(head) == magic
}

// copyTo writes the whole input to w.
func (in *input) copyTo(w io.Writer) error {
	n, err := io.CopyBuffer(w, io.LimitReader(in, int64(in.MaxBytes)+1), make([]byte, min(max(in.size, 4<<10), 64<<10)))
	switch {
	case err != nil && in.gzipped:
		return gzipError(err)
	case n > int64(in.MaxBytes):
		return tooManyBytes(in.Options)
	}
	return err
}

func (in *input) bytes() ([]byte, error) {
	b := bytes.NewBuffer(make([]byte, 0, in.size+bytes.MinRead))
	err := in.copyTo(b)
	return b.Bytes(), err
}

// text returns the input as UTF-8, in which no line ends in "\r" alone.
func (in *input) text() (string, error) {
	var b strings.Builder
	b.Grow(in.size)
	if err := in.copyTo(&b); err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(in.Encoding.NewDecoder()), b.String())
	if err != nil {
		return "", fmt.Errorf("%w: %w", ssm.ErrData, err)
	}
	if len(text) > maxText {
		return "", fmt.Errorf("%w: a table of text can have at most 2 GiB; split it", ssm.ErrData)
	}
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", lineError(1+strings.Count(text[:i], "\n"), "a NUL byte, so this is not text; save the table as CSV in UTF-8, or set Options.Encoding")
	}
	if returns := strings.Count(text, "\r"); returns > 0 && returns > strings.Count(text, "\r\n") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	return text, nil
}
