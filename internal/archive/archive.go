// Package archive is the stored format of checkpoints and filter states.
//
// An archive is an uncompressed NPZ file: a ZIP file with one NPY member for
// each array, and a member "description.json" that holds the kind of archive,
// its version, the names of the arrays and a description of the caller's own.
// NumPy opens it without pickles:
//
//	f = numpy.load(path)
//	weights = f["emission/weight"]
//	about = json.loads(f["description.json"])
//
// Equal contents give equal bytes.
package archive

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/latent/latent/ssm"
)

const (
	manifestName = "description.json"
	arraySuffix  = ".npy"
	zipSignature = "PK\x03\x04"
)

// Format says what an archive holds and in which layout.
type Format struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
}

// manifest lists the arrays because ZIP has no checksum over members' names.
type manifest struct {
	Format
	Arrays      []string        `json:"arrays"`
	Description json.RawMessage `json:"description"`
}

// Write writes an archive of arrays and a description, which must have a JSON
// encoding: numbers that may be infinite or NaN belong in the arrays. It writes
// nothing unless all of them are valid.
func Write[D any](w io.Writer, f Format, description D, arrays []Array) error {
	about, err := encodeManifest(f, description, arrays)
	if err != nil {
		return err
	}
	z := zip.NewWriter(w)
	member, err := z.CreateHeader(&zip.FileHeader{Name: manifestName, Method: zip.Store})
	if err != nil {
		return err
	}
	if _, err := member.Write(about); err != nil {
		return err
	}
	for _, a := range arrays {
		member, err := z.CreateHeader(&zip.FileHeader{Name: a.Name + arraySuffix, Method: zip.Store})
		if err != nil {
			return err
		}
		if err := a.encode(member); err != nil {
			return err
		}
	}
	return z.Close()
}

func encodeManifest[D any](f Format, description D, arrays []Array) (about []byte, err error) {
	m := manifest{Format: f, Arrays: make([]string, len(arrays))}
	taken := map[string]bool{manifestName: true}
	for i, a := range arrays {
		if taken[a.Name] || !fs.ValidPath(a.Name) {
			return nil, fmt.Errorf("%w: the array name %q is taken or is not a relative path", ssm.ErrSettings, a.Name)
		}
		if err := a.check(); err != nil {
			return nil, err
		}
		taken[a.Name], m.Arrays[i] = true, a.Name
	}
	if m.Description, err = json.Marshal(description); err != nil {
		return nil, fmt.Errorf("describing a %s: %w", f.Kind, err)
	}
	return json.MarshalIndent(m, "", " ")
}

// Read reads r to its end as an archive of kind f.Kind, in version f.Version or
// an earlier one. If the contents are unusable, the error wraps [ssm.ErrStored].
// Read allocates no more than a small multiple of the bytes that r gives.
func Read[D any](r io.Reader, f Format) (description D, arrays map[string]Array, err error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return description, nil, fmt.Errorf("reading a %s: %w", f.Kind, err)
	}
	var decoded D
	if arrays, err = decode(data, f, &decoded); err != nil {
		return description, nil, fmt.Errorf("%w: reading a %s: %w", ssm.ErrStored, f.Kind, err)
	}
	return decoded, arrays, nil
}

func decode[D any](data []byte, f Format, description *D) (map[string]Array, error) {
	members, err := unzip(data)
	if err != nil {
		return nil, err
	}
	about, ok := members[manifestName]
	if !ok {
		return nil, errors.New("not an archive of this library: it has no " + manifestName)
	}
	var m manifest
	if err := json.Unmarshal(about, &m); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestName, err)
	}
	if m.Kind != f.Kind {
		return nil, fmt.Errorf("the archive is of another kind, %q", m.Kind)
	}
	if m.Version > f.Version {
		return nil, fmt.Errorf("the archive has a later version, %d, than this release reads, %d", m.Version, f.Version)
	}
	if err := json.Unmarshal(m.Description, description); err != nil {
		return nil, fmt.Errorf("%s: %w", manifestName, err)
	}
	arrays := map[string]Array{}
	for _, name := range m.Arrays {
		member, ok := members[name+arraySuffix]
		if !ok {
			return nil, fmt.Errorf("array %q is missing", name)
		}
		delete(members, name+arraySuffix)
		if arrays[name], err = decodeArray(name, member); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return arrays, nil
}

// unzip returns the verified contents of each member by name.
func unzip(data []byte) (map[string][]byte, error) {
	if !bytes.HasPrefix(data, []byte(zipSignature)) {
		return nil, errors.New("not an archive: it does not begin as an NPZ file does")
	}
	z, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("the archive is truncated, or its index is damaged: %w", err)
	}
	members := make(map[string][]byte, len(z.File))
	left := uint64(len(data))
	for _, file := range z.File {
		if file.UncompressedSize64 > left {
			return nil, fmt.Errorf("%q claims %d bytes, more than the file holds", file.Name, file.UncompressedSize64)
		}
		left -= file.UncompressedSize64
		if members[file.Name], err = contents(file); err != nil {
			return nil, fmt.Errorf("%q is damaged: %w", file.Name, err)
		}
	}
	return members, nil
}

func contents(file *zip.File) ([]byte, error) {
	r, err := file.Open()
	if err != nil {
		return nil, err
	}
	// Reading on to the end is what makes package zip verify the checksum.
	buf := bytes.NewBuffer(make([]byte, 0, file.UncompressedSize64+bytes.MinRead))
	_, err = buf.ReadFrom(r)
	return buf.Bytes(), errors.Join(err, r.Close())
}
