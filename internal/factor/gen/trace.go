package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// term is a Go expression that needs no parentheses as a factor.
type term string

const (
	zero term = "0"
	one  term = "1"
)

// trace records straight-line code. Products with zero and one fold away, which
// is how the generated code comes to skip the empty half of a triangle.
type trace struct {
	lines  []string
	stores []string // come last, so that no load has to wait for one
}

func (t *trace) let(format string, args ...any) term {
	name := term(fmt.Sprint("v", len(t.lines)))
	t.lines = append(t.lines, fmt.Sprintf("%s := %s", name, fmt.Sprintf(format, args...)))
	return name
}

func (t *trace) store(dst, value term) {
	t.stores = append(t.stores, fmt.Sprintf("%s = %s", dst, value))
}

func times(a, b term) term {
	switch {
	case a == zero || b == zero:
		return zero
	case a == one:
		return b
	case b == one:
		return a
	}
	return a + "*" + b
}

// keep gives a product a name, so that it is computed once.
func (t *trace) keep(a term) term {
	if strings.Contains(string(a), "*") {
		return t.let("%s", a)
	}
	return a
}

func (t *trace) mul(a, b term) term { return t.keep(times(a, b)) }

func (t *trace) sub(a, b term) term {
	switch {
	case b == zero:
		return a
	case a == zero:
		return t.let("-%s", b)
	}
	return t.let("%s - %s", a, b)
}

// sum adds in a balanced tree, whose additions can overlap.
func (t *trace) sum(terms ...term) term {
	terms = slices.DeleteFunc(slices.Clone(terms), func(a term) bool { return a == zero })
	var tree func([]term) string
	tree = func(terms []term) string {
		if len(terms) == 1 {
			return string(terms[0])
		}
		half := (len(terms) + 1) / 2
		if len(terms)-half == 1 {
			return tree(terms[:half]) + " + " + tree(terms[half:])
		}
		return tree(terms[:half]) + " + (" + tree(terms[half:]) + ")"
	}
	switch len(terms) {
	case 0:
		return zero
	case 1:
		return t.keep(terms[0])
	}
	return t.let("%s", tree(terms))
}

// dot returns a·b plus the further terms.
func (t *trace) dot(a, b []term, further ...term) term {
	for k := range a {
		further = append(further, times(a[k], b[k]))
	}
	return t.sum(further...)
}

// finite returns the condition that none of the terms is NaN or infinite.
func (t *trace) finite(terms ...term) string {
	return fmt.Sprintf("%s-%[1]s == 0", t.sum(terms...))
}

var variable = regexp.MustCompile(`\bv\d+\b`)

// code returns the statements that the stores and the last one need, and those.
func (t *trace) code(last string) string {
	kept, used := slices.Concat(t.stores, []string{last}), map[string]bool{}
	note := func(line string) {
		for _, name := range variable.FindAllString(line, -1) {
			used[name] = true
		}
	}
	note(strings.Join(kept, " "))
	for _, line := range slices.Backward(t.lines) {
		if used[variable.FindString(line)] {
			note(line)
			kept = slices.Insert(kept, 0, line)
		}
	}
	return strings.Join(kept, "\n")
}
