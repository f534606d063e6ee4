// Package particle runs particle filters and smoothers.
package particle
