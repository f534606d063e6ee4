package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// numbered returns the code with the page's line numbers.
func (b block) numbered() string { return fmt.Sprintf("\n//line page:%d\n%s", b.line, b.code) }

// source returns the code as declarations.
func (b block) source() string {
	code := b.numbered()
	if _, err := parser.ParseFile(token.NewFileSet(), "", "package p"+code, 0); err == nil {
		return code
	}
	return fmt.Sprintf("\n//line page:%d\nfunc _(ctx context.Context, src *sampling.Stream, %s) (err error) {{%s}; return }\n",
		max(b.line-2, 1), b.given, code)
}

// formatted reports how gofmt would change the code.
func (b block) formatted() error {
	formatted, err := format.Source([]byte(b.code))
	if err == nil && string(formatted) != b.code {
		return errors.New("gofmt would write\n" + string(formatted))
	}
	return err
}

// quotes reports why b is no excerpt of its file.
func (b block) quotes() error {
	file, err := readText(filepath.Join(root, b.excerpt))
	if err != nil {
		return err
	}
	dedent := func(text string) string { return "\n" + indentation.ReplaceAllString(text, "") }
	rest := dedent(file)
	for part := range strings.SplitSeq(dedent(b.code), "\n// ...") {
		_, after, found := strings.Cut(rest, strings.TrimSuffix(part, "\n")+"\n")
		if !found {
			return fmt.Errorf("%s does not go on with%s", b.excerpt, part)
		}
		rest = "\n" + after
	}
	return nil
}

var (
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
	unused      = regexp.MustCompile(`(declared|imported)( as \w+)? and not used`)
)

// typeErrors returns the errors in a Go file that are not excused.
func (l library) typeErrors(source string, excused func(string) bool) (faults []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, 0)
	if err != nil {
		return []string{err.Error()}
	}
	config := types.Config{Importer: l, Error: func(err error) { faults = append(faults, err.Error()) }}
	_, _ = config.Check("page", files, []*ast.File{file}, nil) // config.Error has seen every error
	return slices.DeleteFunc(faults, excused)
}

func (l library) codeFaults(p page) (faults []string) {
	var source strings.Builder
	source.WriteString("package page\n")
	for _, pkg := range l.packages {
		fmt.Fprintf(&source, "import %q\n", pkg.Path())
	}
	for _, b := range p.blocks {
		if b.language != "go" {
			continue
		}
		check := b.formatted
		switch {
		case b.excerpt != "":
			check = b.quotes
		case strings.HasPrefix(b.code, "package "):
			faults = append(faults, l.typeErrors(b.numbered(), func(string) bool { return false })...)
		default:
			source.WriteString(b.source())
		}
		if err := check(); err != nil {
			faults = append(faults, fmt.Sprintf("page:%d: %v", b.line, err))
		}
	}
	return append(faults, l.typeErrors(source.String(), unused.MatchString)...)
}

func TestCodeCompiles(t *testing.T) {
	lib := loadLibrary(t)
	checkPages(t, lib.codeFaults)

	fence := func(code string) string { return "```go\n" + code + "\n```\n" }
	const excerpt = "<!-- excerpt: internal/manual/doc.go -->\n"
	checkCases(t, lib.codeFaults,
		[]string{
			"<!-- given: seq ssm.Sequence -->\n" + fence("n := seq.Len()\nreturn ctx.Err()"),
			fence("own := Own{}") + fence("type Own struct{}"),
			excerpt + fence("\t//\n// ...\npackage manual"),
		},
		[]string{
			fence("n := seq.Len()"),
			fence("ssm.Absent()"),
			fence("_ = sampling.NewStream()"),
			fence("x := 1\nx := 2"),
			fence("x:=1"),
			fence("package main\n\nfunc main() { fmt.Println() }"),
			fence("package main\n\nimport \"fmt\""),
			fence("for {"),
			excerpt + fence("package man"),
			excerpt + fence("package manual\n// ...\n//"),
		})
}
