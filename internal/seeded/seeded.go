// Package seeded makes property tests repeat themselves.
package seeded

import (
	"flag"
	"testing"
)

// Main runs a package's tests with a fixed seed for package rapid, which they
// must import. The flags -rapid.seed and -rapid.checks try others.
func Main(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}
