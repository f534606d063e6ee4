package main

import (
	"strings"
	"testing"
)

// Each entry runs once, at its sheet's first size.
func TestSweepRuns(t *testing.T) {
	for _, sh := range sheets() {
		for _, e := range sh.entries {
			if cell, err := e.measure(sh.sizes[0], 0); err != nil || !strings.HasSuffix(cell, ")") || strings.Contains(cell, "Inf") {
				t.Errorf("%s/%s gives %q and the error %v", sh.name, e.name, cell, err)
			}
		}
	}
}
