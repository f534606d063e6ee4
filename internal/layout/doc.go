// Package layout holds the test of which package may import which.
// docs/architecture.md gives the reasons.
package layout
