package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/spatial/r3"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

// cloud is points on the surface of a shape.
type cloud []r3.Vec

// cloudSize is the number of points drawn from a mesh.
const cloudSize = 1024

// readCloud reads a PCD file, or samples the mesh of an OFF file.
func readCloud(path string, src *sampling.Stream) (c cloud, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var m mesh
	if filepath.Ext(path) == ".pcd" {
		c, err = parsePCD(data)
	} else if m, err = parseOFF(data); err == nil {
		c, err = m.sample(cloudSize, src)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// parsePCD reads a binary Point Cloud Data file whose fields are x, y and z in float32.
func parsePCD(data []byte) (cloud, error) {
	header, body, ok := bytes.Cut(data, []byte("DATA binary\n"))
	if !ok || !bytes.Contains(header, []byte("FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\n")) {
		return nil, errors.New("not a binary PCD file of x, y and z in float32")
	}
	var n int
	_, count, _ := bytes.Cut(header, []byte("\nPOINTS"))
	if _, err := fmt.Sscan(string(count), &n); err != nil || n < 1 || n > len(body)/12 {
		return nil, fmt.Errorf("the header gives %d points, and there is room for %d", n, len(body)/12)
	}
	raw := make([]float32, 3*n)
	if _, err := binary.Decode(body, binary.LittleEndian, raw); err != nil {
		return nil, err
	}
	c := make(cloud, n)
	for i := range c {
		c[i] = r3.Vec{X: float64(raw[3*i]), Y: float64(raw[3*i+1]), Z: float64(raw[3*i+2])}
		if !(r3.Norm2(c[i]) <= math.MaxFloat64) {
			return nil, fmt.Errorf("point %d is not finite", i)
		}
	}
	return c, nil
}

// subset returns n of the points, or all if there are fewer.
func (c cloud) subset(n int, src *sampling.Stream) cloud {
	c = slices.Clone(c)
	for len(c) > n {
		c[src.IntN(len(c))] = c[len(c)-1]
		c = c[:len(c)-1]
	}
	return c
}

// distort stretches the cloud a little along each axis, and mirrors it from left to right half of the time.
func (c cloud) distort(src *sampling.Stream) cloud {
	stretch := func() float64 { return math.Exp(maxStretch * (2*src.Float64() - 1)) }
	x, y, z := stretch()*float64(2*src.IntN(2)-1), stretch(), stretch()
	for i, p := range c {
		c[i] = r3.Vec{X: x * p.X, Y: y * p.Y, Z: z * p.Z}
	}
	return c
}

// population returns the points centred, and scaled to a mean square of one.
func (c cloud) population() sets.Population {
	var centre r3.Vec
	var squares float64
	for _, p := range c {
		centre = r3.Add(centre, p)
	}
	centre = r3.Scale(1/float64(len(c)), centre)
	for _, p := range c {
		squares += r3.Norm2(r3.Sub(p, centre))
	}
	scale, points := math.Sqrt(3*float64(len(c))/squares), make([]float64, 0, 3*len(c))
	for _, p := range c {
		p = r3.Scale(scale, r3.Sub(p, centre))
		points = append(points, p.X, p.Y, p.Z)
	}
	return sets.Population{Points: mat.NewDense(len(c), 3, points)}
}
