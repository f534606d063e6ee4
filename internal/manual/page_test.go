package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

// A page is a Markdown file, split into its prose and its fenced blocks.
type page struct {
	path   string
	prose  string
	blocks []block
}

type block struct {
	language, code string
	// line is that of the code's first line in the page.
	line int
	// given and excerpt come from the hidden line above the block.
	given, excerpt string
}

var fenced = regexp.MustCompile("(?ms)^(?:<!-- (?:given: ([^\n]*)|excerpt: (\\S+)) -->\n)?```(\\w*)\n(.*?)^```$")

func parsePage(path, text string) page {
	p := page{path: path, prose: fenced.ReplaceAllString(text, "")}
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		group := func(name string) string { return string(fenced.ExpandString(nil, name, text, at)) }
		p.blocks = append(p.blocks, block{
			given: group("$1"), excerpt: group("$2"), language: group("$3"), code: group("$4"),
			line: 1 + strings.Count(text[:at[8]], "\n"),
		})
	}
	return p
}

// readText returns a file's text with the line ends that git stores.
func readText(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// checkPages reports the faults that check finds in any page of the manual.
func checkPages(t *testing.T, check func(page) []string) {
	for _, pattern := range []string{"*.md", "docs/*.md", "internal/bench/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil || len(paths) == 0 {
			t.Fatalf("%s matches %d pages, error %v", pattern, len(paths), err)
		}
		for _, path := range paths {
			text, err := readText(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, fault := range check(parsePage(path, text)) {
				t.Errorf("%s: %s", path, fault)
			}
		}
	}
}

// checkCases makes sure that check finds a fault in just those pages that have one.
func checkCases(t *testing.T, check func(page) []string, good, bad []string) {
	path := filepath.Join(root, "docs", "page.md")
	for _, text := range good {
		if faults := check(parsePage(path, text)); faults != nil {
			t.Errorf("%q is refused: %q", text, faults)
		}
	}
	for _, text := range bad {
		if check(parsePage(path, text)) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
