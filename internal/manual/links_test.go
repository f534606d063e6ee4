package manual

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]+`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	goCommand   = regexp.MustCompile("go (?:run|test|doc)[^`\n#]*? (\\./[\\w/]+)")
)

// anchors returns the names that GitHub gives to the page's headings.
func (p page) anchors() []string {
	var anchors []string
	for _, m := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return anchors
}

// follow returns why a link on p leads nowhere. Links to other sites are not tried.
func (p page) follow(target string) error {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err
	}
	if u.Path != "" {
		path := filepath.Join(filepath.Dir(p.path), u.Path)
		if u.Fragment == "" {
			_, err := os.Stat(path)
			return err
		}
		text, err := readText(path)
		if err != nil {
			return err
		}
		p = parsePage(path, text)
	}
	if !slices.Contains(p.anchors(), u.Fragment) {
		return fmt.Errorf("the headings are %v", p.anchors())
	}
	return nil
}

func brokenLinks(p page) (faults []string) {
	for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		if err := p.follow(m[1]); err != nil {
			faults = append(faults, fmt.Sprintf("link to %s: %v", m[1], err))
		}
	}
	return faults
}

func TestLinksResolve(t *testing.T) {
	checkPages(t, brokenLinks)
	checkCases(t, brokenLinks,
		[]string{"[a](../LICENSE) [b](../README.md#limits) [c](https://example.com/x)", "## A, b-c\n[a](#a-b-c)", "`f[T](x)`"},
		[]string{"[a](absent.md)", "[a](../README.md#absent)", "```sh\n# note\n```\n[a](#note)"})
}

// TestPagesAreListed keeps every page within one click of the README.
func TestPagesAreListed(t *testing.T) {
	readme, err := readText(filepath.Join(root, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	checkPages(t, func(p page) []string {
		if dir, name := filepath.Split(p.path); filepath.Base(dir) == "docs" && !strings.Contains(readme, "(docs/"+name+")") {
			return []string{"the README does not link it"}
		}
		return nil
	})
}

func absentPrograms(p page) (faults []string) {
	text := p.prose
	for _, b := range p.blocks {
		text += b.code
	}
	for _, m := range goCommand.FindAllStringSubmatch(text, -1) {
		if _, err := os.Stat(filepath.Join(root, m[1])); err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", m[0], err))
		}
	}
	return faults
}

func TestCommandsExist(t *testing.T) {
	checkPages(t, absentPrograms)
	checkCases(t, absentPrograms,
		[]string{"`go run ./examples/quickstart -quick` `go test ./...`"},
		[]string{"`go run ./examples/absent`", "```sh\ngo test -run X ./absent\n```"})
}
