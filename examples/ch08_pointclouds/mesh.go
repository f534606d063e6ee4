package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/spatial/r3"

	"github.com/latent/latent/sampling"
)

type mesh []r3.Triangle

// offLines holds the lines of an OFF file that are still to be read, without comments and blank lines.
type offLines []string

// numbers reads a line of at least n finite numbers.
func (l *offLines) numbers(n int) ([]float64, error) {
	if len(*l) == 0 {
		return nil, errors.New("the file ends early")
	}
	line := (*l)[0]
	*l = (*l)[1:]
	var values []float64
	for field := range strings.FieldsSeq(line) {
		x, err := strconv.ParseFloat(field, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, fmt.Errorf("%q is not a finite number", field)
		}
		values = append(values, x)
	}
	if len(values) < n {
		return nil, fmt.Errorf("%q has fewer than %d numbers", line, n)
	}
	return values, nil
}

// isIndex reports whether x is a whole number from 0 to n-1.
func isIndex(x float64, n int) bool { return x >= 0 && x < float64(n) && x == math.Trunc(x) }

// parseOFF reads a mesh in the Object File Format, cutting each polygon into a fan of triangles.
// Many of ModelNet's files have their counts glued to the keyword, as in "OFF700 664 0".
func parseOFF(data []byte) (m mesh, err error) {
	rest, ok := bytes.CutPrefix(data, []byte("OFF"))
	if !ok {
		return nil, errors.New("the file does not start with OFF")
	}
	var lines offLines
	for line := range strings.Lines(string(rest)) {
		if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) != "" {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	counts, err := lines.numbers(2)
	if err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	if !isIndex(counts[0], len(lines)+1) || !isIndex(counts[1], len(lines)+1) {
		return nil, fmt.Errorf("%d lines cannot hold %v vertices and %v faces", len(lines), counts[0], counts[1])
	}
	vertices := make([]r3.Vec, int(counts[0]))
	for i := range vertices {
		v, err := lines.numbers(3)
		if err != nil {
			return nil, fmt.Errorf("vertex %d: %w", i, err)
		}
		vertices[i] = r3.Vec{X: v[0], Y: v[1], Z: v[2]}
	}
	for i := range int(counts[1]) {
		face, err := lines.numbers(1)
		if err != nil {
			return nil, fmt.Errorf("face %d: %w", i, err)
		}
		if !isIndex(face[0], len(face)) {
			return nil, fmt.Errorf("face %d does not have %v corners", i, face[0])
		}
		corners := face[1:][:int(face[0])] // a colour may follow
		if slices.ContainsFunc(corners, func(x float64) bool { return !isIndex(x, len(vertices)) }) {
			return nil, fmt.Errorf("face %d has the corners %v, and there are %d vertices", i, corners, len(vertices))
		}
		for j := 2; j < len(corners); j++ {
			m = append(m, r3.Triangle{vertices[int(corners[0])], vertices[int(corners[j-1])], vertices[int(corners[j])]})
		}
	}
	return m, nil
}

// sample draws n points uniformly from the surface.
func (m mesh) sample(n int, src *sampling.Stream) (cloud, error) {
	areas := make([]float64, len(m))
	for i, t := range m {
		areas[i] = r3.Norm(t.Normal())
	}
	if floats.Sum(areas) == 0 {
		return nil, errors.New("the mesh has no surface")
	}
	faces := make([]int, n)
	if err := sampling.Categorical.Resample(faces, areas, src); err != nil {
		return nil, err
	}
	points := make(cloud, n)
	for i, face := range faces {
		t, u, v := m[face], src.Float64(), src.Float64()
		if u+v > 1 {
			u, v = 1-u, 1-v
		}
		points[i] = r3.Add(t[0], r3.Add(r3.Scale(u, r3.Sub(t[1], t[0])), r3.Scale(v, r3.Sub(t[2], t[0]))))
	}
	return points, nil
}
