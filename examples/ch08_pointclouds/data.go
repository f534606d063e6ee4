package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/spatial/r3"

	"github.com/latent/latent/sampling"
)

type shape struct {
	cloud
	class int
}

type collection struct {
	classes     []string
	train, test []shape
}

// readCollection reads DIR/CLASS/{train,test}/*.{off,pcd}, which is how ModelNet is laid out.
func readCollection(dir string, src *sampling.Stream) (c collection, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return c, err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		train, err := readShapes(filepath.Join(dir, entry.Name(), "train"), len(c.classes), src)
		if err != nil {
			return c, err
		}
		test, err := readShapes(filepath.Join(dir, entry.Name(), "test"), len(c.classes), src)
		if err != nil {
			return c, err
		}
		c = collection{append(c.classes, entry.Name()), append(c.train, train...), append(c.test, test...)}
	}
	if len(c.train) == 0 || len(c.test) == 0 {
		return c, fmt.Errorf("%s needs OFF or PCD files in CLASS/train and CLASS/test", dir)
	}
	return c, nil
}

func readShapes(dir string, class int, src *sampling.Stream) (shapes []shape, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !slices.Contains([]string{".off", ".pcd"}, filepath.Ext(entry.Name())) {
			continue
		}
		points, err := readCloud(filepath.Join(dir, entry.Name()), src)
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, shape{points, class})
	}
	return shapes, nil
}

// readPattern reads the files that match a pattern, if there is one.
func readPattern(pattern string, src *sampling.Stream) (paths []string, clouds []cloud, err error) {
	if paths, err = filepath.Glob(pattern); err == nil && paths == nil && pattern != "" {
		err = fmt.Errorf("no file matches %s", pattern)
	}
	clouds = make([]cloud, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		clouds[i], err = readCloud(paths[i], src)
	}
	return paths, clouds, err
}

// holdOut returns the collection with every fifth training shape in the place of the test shapes.
func (c collection) holdOut() collection {
	split := collection{classes: c.classes}
	for i, s := range c.train {
		if i%5 == 0 {
			split.test = append(split.test, s)
		} else {
			split.train = append(split.train, s)
		}
	}
	return split
}

// solids returns simulated balls, tubes and discs, for a run without data.
func solids(src *sampling.Stream) collection {
	c := collection{classes: []string{"ball", "tube", "disc"}}
	for i := range 60 {
		s := shape{make(cloud, 128), i % 3}
		for j := range s.cloud {
			p := r3.Vec{X: src.NormFloat64(), Y: src.NormFloat64(), Z: src.NormFloat64()}
			ring := r3.Unit(r3.Vec{X: p.X, Y: p.Y})
			s.cloud[j] = []r3.Vec{r3.Unit(p), r3.Add(ring, r3.Vec{Z: 6 * src.Float64()}), r3.Scale(src.Float64(), ring)}[s.class]
		}
		c.train = append(c.train, s)
	}
	return c.holdOut()
}
