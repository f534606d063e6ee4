package main

import (
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/spatial/r2"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sets"
)

type circle struct {
	centre r2.Vec
	radius float64
}

func (c circle) holds(p r2.Vec) bool { return r2.Norm(r2.Sub(p, c.centre)) <= c.radius*(1+1e-12) }

// enclose returns the least circle around the points, by Welzl's algorithm.
// It takes linear time on average if they are in a random order.
func enclose(points []r2.Vec) circle {
	c := circle{centre: points[0]}
	for i, p := range points {
		if c.holds(p) {
			continue
		}
		c = circle{centre: p}
		for j, q := range points[:i] {
			if c.holds(q) {
				continue
			}
			c = onDiameter(p, q)
			for _, s := range points[:j] {
				if !c.holds(s) {
					c = through(p, q, s)
				}
			}
		}
	}
	return c
}

func onDiameter(p, q r2.Vec) circle {
	return circle{r2.Scale(0.5, r2.Add(p, q)), r2.Norm(r2.Sub(p, q)) / 2}
}

func through(p, q, s r2.Vec) circle {
	a, b := r2.Sub(q, p), r2.Sub(s, p)
	v := r2.Scale(1/(2*r2.Cross(a, b)), r2.Sub(r2.Scale(r2.Norm2(a), b), r2.Scale(r2.Norm2(b), a)))
	offset := r2.Vec{X: v.Y, Y: -v.X}
	return circle{r2.Add(p, offset), r2.Norm(offset)}
}

// draw returns 20 points of a new mixture, and the centre and radius of their circle. The mixture
// has three components of random weights, with means from N(0, 3²) and scales from 0.5 to 2.
func draw(_ int, src *sampling.Stream) (sets.Population, []float64) {
	normal := func(scale float64) r2.Vec { return r2.Vec{X: scale * src.NormFloat64(), Y: scale * src.NormFloat64()} }
	var components [3]circle
	for k := range components {
		components[k] = circle{normal(3), 0.5 + 1.5*src.Float64()}
	}
	cutA, cutB := src.Float64(), src.Float64()
	points, rows := make([]r2.Vec, 20), make([]float64, 0, 40)
	for i := range points {
		component := components[1]
		if u := src.Float64(); u < min(cutA, cutB) {
			component = components[0]
		} else if u > max(cutA, cutB) {
			component = components[2]
		}
		points[i] = r2.Add(component.centre, normal(component.radius))
		rows = append(rows, points[i].X, points[i].Y)
	}
	c := enclose(points)
	return sets.Population{Points: mat.NewDense(len(points), 2, rows)}, []float64{c.centre.X, c.centre.Y, c.radius}
}

// outline returns points on the circle with the given centre and radius.
func outline(c []float64) (x, y []float64) {
	for i := range 101 {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / 100)
		x, y = append(x, c[0]+c[2]*cos), append(y, c[1]+c[2]*sin)
	}
	return x, y
}
