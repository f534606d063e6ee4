package kalman_test

import (
	"flag"
	"testing"
)

// TestMain seeds the property tests. -rapid.seed and -rapid.checks try others.
func TestMain(m *testing.M) {
	ok(flag.Set("rapid.seed", "1"))
	ok(flag.Set("rapid.nofailfile", "true"))
	m.Run()
}
