package manual

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// imported are the packages that a page may use without an import.
var imported = []string{
	"./inference/...", "./nn/...", "./sampling/...", "./sets", "./ssm/...",
	"gonum.org/v1/gonum/floats", "gonum.org/v1/gonum/mat", "gonum.org/v1/gonum/stat", "gorgonia.org/gorgonia",
	"bytes", "context", "errors", "fmt", "image", "io", "log", "math", "os", "slices", "strings", "sync", "time",
}

// A library holds the compiler's view of the imported packages.
type library struct {
	types.Importer
	packages []*types.Package
}

var loadOnce = sync.OnceValues(func() (library, error) {
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, imported...)...)
	list.Dir, list.Stderr = root, os.Stderr
	out, err := list.Output()
	if err != nil {
		return library{}, fmt.Errorf("go list: %w", err)
	}
	exports := map[string]string{}
	lib := library{Importer: importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.Contains(path, "/internal/") {
			continue
		}
		exports[path] = export
		pkg, err := lib.Import(path)
		if err != nil {
			return library{}, err
		}
		lib.packages = append(lib.packages, pkg)
	}
	return lib, nil
})

func loadLibrary(t *testing.T) library {
	// The test cache sees the folders that this process reads, but not those that go list does.
	for _, pattern := range imported {
		if dir, ok := strings.CutPrefix(strings.TrimSuffix(pattern, "/..."), "./"); ok {
			if err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
				t.Fatal(err)
			}
		}
	}
	lib, err := loadOnce()
	if err != nil {
		t.Fatal(err)
	}
	return lib
}

// selects reports whether names are a chain of fields and methods of object.
func selects(object types.Object, names []string) bool {
	for _, name := range names {
		if object == nil {
			break
		}
		object, _, _ = types.LookupFieldOrMethod(object.Type(), true, nil, name)
	}
	return object != nil
}

// lacks reports whether a selector such as ssm.Dims.State or Dims.State starts at
// a package or a type of the library, and leads nowhere.
func (l library) lacks(selector string) bool {
	names := strings.Split(selector, ".")
	var found []bool
	for _, pkg := range l.packages {
		if pkg.Name() == names[0] {
			return !selects(pkg.Scope().Lookup(names[1]), names[2:])
		}
		if object, ok := pkg.Scope().Lookup(names[0]).(*types.TypeName); ok && strings.Contains(pkg.Path(), "/latent/") {
			found = append(found, selects(object, names[1:]))
		}
	}
	return found != nil && !slices.Contains(found, true)
}

var selector = regexp.MustCompile(`\b\w+(\.[A-Z]\w*)+`)

func (l library) unknownNames(p page) (faults []string) {
	for _, span := range codeSpan.FindAllString(p.prose, -1) {
		for _, name := range selector.FindAllString(span, -1) {
			if l.lacks(name) {
				faults = append(faults, "there is no "+name)
			}
		}
	}
	return faults
}

func TestNamesExist(t *testing.T) {
	lib := loadLibrary(t)
	checkPages(t, lib.unknownNames)
	checkCases(t, lib.unknownNames,
		[]string{"`ssm.Dims.State`, `Settings.Training.Steps`, `kalman.EM(ctx)`, `result.Anything`, `go.mod`"},
		[]string{"`ssm.Absent`", "`ssm.Dims.Absent`", "`Settings.Absent`", "`f(nn.Absent{})`"})
}
