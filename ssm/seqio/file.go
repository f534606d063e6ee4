package seqio

import (
	"io"

	"github.com/latent/latent/internal/archive"
)

// WriteFile replaces the file at path with what write writes, atomically: after an
// error, or if the process is killed, the old file is whole. It suits results and
// the states of filters alike:
//
//	err := seqio.WriteFile("state.npz", filter.Save)
//
// It keeps the old file's permissions, and follows a symbolic link to it. A killed
// process may leave a hidden file that ends in ".tmp" in the same folder.
func WriteFile(path string, write func(io.Writer) error) error {
	return archive.WriteFile(path, write)
}
