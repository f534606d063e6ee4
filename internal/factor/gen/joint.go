package main

import "slices"

// joint reads a belief with the sources of the one before it from column pad(n),
// as 2n variables.
func (f *function) joint(name string, n int) gaussian {
	g := gaussian{f.vector(name, "Mean", pad(n)+n), f.array(name, n, pad(n)+n).pivoted()}
	g.mean = slices.Delete(g.mean, n, pad(n))
	for k, row := range g.rows {
		g.rows[k] = slices.Concat(row[:n], row[pad(n):])
	}
	return g
}

// columns returns some of the variables of g.
func (g gaussian) columns(from, to int) gaussian {
	part := gaussian{mean: g.mean[from:to]}
	for k, row := range g.rows {
		part.add(g.weights[k], row[from:to])
	}
	return part
}

// storeSources stores every entry of s, whose constants a triangle would have already.
func (f *function) storeSources(dst, s sources) {
	for k, row := range s.rows {
		f.store(dst.weights[k], s.weights[k])
		for j, v := range row {
			f.store(dst.rows[k][j], v)
		}
	}
}

// predictJoint is Work.Project and Work.CollectJoint. Its residual is a triangle.
func predictJoint(n int) *function {
	f := newFunction("predictJoint", n, "dst *Gaussian, residual *Array, src *Gaussian, slopes *Array, noise *Array, shift []float64")
	moved, s := f.move(f.joint("src", n).columns(0, n)), f.noise(n, n)
	for k, row := range moved.rows {
		s.add(moved.weights[k], row, zeros(k), []*term{one}, zeros(n-1-k))
	}
	whole := gaussian{append(moved.mean, zeros(n)...), absorb(s)}
	rest := whole.columns(n, 2*n)
	f.storeSources(f.array("residual", n, n), sources{rest.rows[n:], rest.weights[n:]})
	f.finish(gaussian{whole.mean, sources{whole.rows[:n], whole.weights[:n]}})
	f.results[0] = sum(append(rest.weights[n:], f.results[0])...)
	return f
}

func conditionJoint(n int) *function { return conditionOf("conditionJoint", n, (*function).joint) }

// unwhiten is Unwhiten for n of the variables of a joint belief, from the given one on.
func unwhiten(name string, n, from int) *function {
	f := newFunction(name, n, "mean []float64, dst *Array, white *Gaussian, src *Gaussian")
	part := f.joint("src", n).columns(from, from+n)
	image := project(f.gaussian("white", n), part.rows, part.mean)
	for j, at := range f.vector("mean", "", n) {
		f.store(at, image.mean[j])
	}
	f.storeSources(f.array("dst", n, n), image.sources)
	return f
}

// triangulate is Work.Absorb of 2n sources into a triangle with no variance.
func triangulate(n int) *function {
	f := newFunction("triangulate", n, "dst *Gaussian, mean []float64, src *Array")
	return f.finish(gaussian{f.vector("mean", "", n), absorb(f.array("src", 2*n, n))})
}
