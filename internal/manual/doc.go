// Package manual holds the tests that keep README.md, CHANGELOG.md and the pages
// under docs true to the code: their Go compiles, the names and commands that they
// mention exist, and their links resolve.
//
// A block of Go statements is type-checked as the body of a function that has ctx,
// src and err and returns an error. The library's packages and the usual standard
// ones are imported, and unused variables are allowed. A hidden line above the block
// lists its other inputs:
//
//	<!-- given: x *mat.Dense, train ssm.Sequences -->
//
// A block of declarations goes to the top level, where the whole page sees it.
// One that starts with a package clause is checked as it stands.
//
// A block may instead quote a file that is compiled elsewhere, such as one of another
// module. Indentation may differ, and a line "// ..." skips lines:
//
//	<!-- excerpt: examples/quickstart/main.go -->
package manual
