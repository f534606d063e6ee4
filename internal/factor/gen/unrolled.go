package main

import (
	"fmt"
	"go/format"
	"os"
	"slices"
	"strings"
)

// Beyond these sizes the vector loops are about as fast.
const (
	mostStates  = 6
	mostSensors = 3 // of the unscented update
)

func pad(n int) int { return (n + lanes - 1) / lanes * lanes }

// function is one generated function for n states.
type function struct {
	trace
	n     int
	views []string
}

// vector declares a view of a slice with a fixed length, and returns its entries.
func (f *function) vector(name, slice string, length int) []term {
	f.views = append(f.views, fmt.Sprintf("%s := (*[%d]float64)(%s)", name, length, slice))
	entries := make([]term, length)
	for i := range entries {
		entries[i] = term(fmt.Sprintf("%s[%d]", name, i))
	}
	return entries
}

func (f *function) matrix(name, slice string, rows, cols, stride int) [][]term {
	entries := f.vector(name, slice, (rows-1)*stride+cols)
	m := make([][]term, rows)
	for k := range m {
		m[k] = entries[k*stride:][:cols:cols]
	}
	return m
}

// sources mirrors factor.Array.
type sources struct {
	rows    [][]term
	weights []term
}

func (s *sources) add(weight term, row ...[]term) {
	s.rows, s.weights = append(s.rows, slices.Concat(row...)), append(s.weights, weight)
}

func column(rows [][]term, j int) []term {
	c := make([]term, len(rows))
	for k, row := range rows {
		c[k] = row[j]
	}
	return c
}

func zeros(n int) []term { return slices.Repeat([]term{zero}, n) }

func (f *function) triangle(name string, n int) sources {
	t := sources{weights: f.vector(name+"W", name+".Weight", n)}
	if n == 1 {
		t.rows = [][]term{{one}}
		return t
	}
	t.rows = f.matrix(name+"U", name+".Data", n, n, pad(n))
	for k, row := range t.rows {
		copy(row, append(zeros(k), one))
	}
	return t
}

type gaussian struct {
	mean []term
	sources
}

func (f *function) gaussian(name string) gaussian {
	return gaussian{f.vector(name+"M", name+".Mean", f.n), f.triangle(name, f.n)}
}

// result stores g in dst, and returns the condition that it is finite.
func (f *function) result(g gaussian) string {
	dst := f.gaussian("dst")
	for k := range f.n {
		f.store(dst.mean[k], g.mean[k])
		f.store(dst.weights[k], g.weights[k])
		for j := k + 1; j < f.n; j++ {
			f.store(dst.rows[k][j], g.rows[k][j])
		}
	}
	return f.finite(slices.Concat(g.mean, g.weights)...)
}

func (f *function) write(out *strings.Builder, name, signature, last string) {
	fmt.Fprintf(out, "\nfunc %s%s {\n%s\n%s\n}\n", name, signature, strings.Join(f.views, "\n"), f.code(last))
}

// absorb is Work.Absorb into a triangle with no variance, where the reflections
// are the projections of modified Gram-Schmidt and need no square root.
func (f *function) absorb(s sources) (t sources) {
	size := len(s.rows[0])
	for j := range size {
		pivot, weighted := column(s.rows, j), make([]term, len(s.rows))
		for k, v := range pivot {
			weighted[k] = f.mul(s.weights[k], v)
		}
		variance := f.dot(weighted, pivot)
		inverse, row := f.let("1 / %s", variance), append(zeros(j), one)
		for l := j + 1; l < size; l++ {
			c := f.mul(f.dot(weighted, column(s.rows, l)), inverse)
			for k, v := range pivot {
				s.rows[k][l] = f.sub(s.rows[k][l], times(v, c))
			}
			row = append(row, c)
		}
		t.add(variance, row)
	}
	return t
}

// addNoise adds the noise's sources, with zeros for the further variables.
func (f *function) addNoise(s *sources, size, further int) {
	noise := f.triangle("noise", size)
	for k, row := range noise.rows {
		s.add(noise.weights[k], row, zeros(further))
	}
}

// predict is Work.Project and Work.Collect.
func predict(out *strings.Builder, n int) {
	f := &function{n: n}
	src, slopes, shift := f.gaussian("src"), f.matrix("a", "slopes.Data", n, n, pad(n)), f.vector("b", "shift", n)
	var s sources
	f.addNoise(&s, n, 0)
	for k, weight := range src.weights {
		row := make([]term, n)
		for j := range row {
			row[j] = f.dot(src.rows[k], column(slopes, j))
		}
		s.add(weight, row)
	}
	next := gaussian{sources: f.absorb(s)}
	for j := range n {
		next.mean = append(next.mean, f.dot(src.mean, column(slopes, j), shift[j]))
	}
	f.write(out, fmt.Sprint("predict", n), "(dst, src *Gaussian, slopes, noise *Array, shift []float64) bool", "return "+f.result(next))
}

// condition is Work.Condition with noise, and the update of the mean.
func condition(out *strings.Builder, n int) {
	f := &function{n: n}
	g, h := f.gaussian("src"), f.vector("h", "sensor", n)
	miss := f.sub("y", f.dot(h, g.mean))
	variance, inverse, covariance := term("noise"), f.let("1 / noise"), zeros(n)
	for j, row := range slices.Backward(g.rows) {
		loading := f.dot(row, h)
		weighted, gain, before := f.mul(g.weights[j], loading), f.mul(loading, inverse), variance
		variance = f.sum(variance, times(weighted, loading))
		inverse = f.let("1 / %s", variance)
		g.weights[j] = f.mul(g.weights[j], f.mul(before, inverse))
		for l, v := range row {
			row[l], covariance[l] = f.sub(v, times(gain, covariance[l])), f.sum(covariance[l], times(weighted, v))
		}
	}
	step := f.mul(miss, inverse)
	for j := range n {
		g.mean[j] = f.sum(g.mean[j], times(covariance[j], step))
	}
	f.write(out, fmt.Sprint("condition", n), "(dst, src *Gaussian, sensor []float64, y, noise float64) (miss, variance float64, ok bool)",
		fmt.Sprintf("return %s, %s, %s", miss, variance, f.result(g)))
}

// covariance is Work.Covariance.
func covariance(out *strings.Builder, n int) {
	f := &function{n: n}
	t, dst := f.triangle("src", n), f.matrix("cov", "dst", n, n, n)
	for i := range n {
		weighted := column(t.rows, i)
		for k, v := range weighted {
			weighted[k] = f.mul(t.weights[k], v)
		}
		for j := i; j < n; j++ {
			v := f.dot(weighted, column(t.rows, j))
			if f.store(dst[i][j], v); j > i {
				f.store(dst[j][i], v)
			}
		}
	}
	f.write(out, fmt.Sprint("covariance", n), "(dst []float64, src *Array)", "")
}

// offsets returns how far the plus point of each source of g is from the mean.
func (f *function) offsets(g gaussian) [][]term {
	offsets := make([][]term, f.n)
	for k, row := range g.rows {
		reach := f.let("r.spread * math.Sqrt(%s)", g.weights[k])
		for _, v := range row {
			offsets[k] = append(offsets[k], f.mul(reach, v))
		}
	}
	return offsets
}

// points is SigmaRule.Points.
func points(out *strings.Builder, n int) {
	f := &function{n: n}
	g, dst := f.gaussian("src"), f.matrix("z", "dst", 2*n+1, n, n)
	for j := range n {
		g.mean[j] = f.let("%s", g.mean[j])
		f.store(dst[0][j], g.mean[j])
	}
	for k, offset := range f.offsets(g) {
		for j, v := range offset {
			f.store(dst[2*k+1][j], f.sum(g.mean[j], v))
			f.store(dst[2*k+2][j], f.sub(g.mean[j], v))
		}
	}
	f.write(out, fmt.Sprint("points", n), "(dst []float64, r *SigmaRule, src *Gaussian)", "")
}

// transform is Work.Transform for m outputs, with the slopes and the bends left
// unscaled and their weight scaled instead.
func (f *function) transform(m int) (mean []term, slopes, bends [][]term, weight term) {
	values := f.matrix("y", "values", 2*f.n+1, m, m)
	slopes, bends = make([][]term, f.n), make([][]term, f.n)
	for j, centre := range values[0] {
		for k := range f.n {
			plus, minus := values[2*k+1][j], values[2*k+2][j]
			slopes[k] = append(slopes[k], f.sub(plus, minus))
			bends[k] = append(bends[k], f.sum(f.sub(plus, centre), f.sub(minus, centre)))
		}
		total := f.sum(column(bends, j)...)
		mean = append(mean, f.sum(centre, times("r.half", total)))
		shared := f.mul("r.share", total)
		for k := range f.n {
			bends[k][j] = f.sub(bends[k][j], shared)
		}
	}
	return mean, slopes, bends, f.let("0.5 * r.half")
}

// unscentedPredict is Work.Transform and Work.Collect.
func unscentedPredict(out *strings.Builder, n int) {
	f := &function{n: n}
	var s sources
	f.addNoise(&s, n, 0)
	mean, slopes, bends, weight := f.transform(n)
	for _, row := range slices.Concat(slopes, bends) {
		s.add(weight, row)
	}
	f.write(out, fmt.Sprint("unscentedPredict", n), "(dst *Gaussian, r *SigmaRule, values []float64, noise *Array) bool",
		"return "+f.result(gaussian{mean, f.absorb(s)}))
}

// unscentedUpdate absorbs the joint sources of the observation and the state.
// The triangle's last rows are then those of the state given the observation.
func unscentedUpdate(out *strings.Builder, n, m int) {
	f := &function{n: n}
	g, x, variances := f.gaussian("src"), f.vector("x", "observation", m), f.vector("s", "variances", m)
	var s sources
	f.addNoise(&s, m, n)
	mean, slopes, bends, weight := f.transform(m)
	for k, offset := range f.offsets(g) {
		for j, v := range offset {
			offset[j] = f.sum(v, v)
		}
		s.add(weight, slopes[k], offset)
		s.add(weight, bends[k], zeros(n))
	}
	joint := f.absorb(s)
	var misses []term
	for i := range m {
		misses = append(misses, f.sub(f.sub(x[i], mean[i]), f.dot(misses, column(joint.rows, i))))
		f.store(x[i], misses[i])
		f.store(variances[i], joint.weights[i])
	}
	for j := range n {
		g.mean[j] = f.dot(misses, column(joint.rows, m+j), g.mean[j])
		g.rows[j], g.weights[j] = joint.rows[m+j][m:], joint.weights[m+j]
	}
	f.write(out, fmt.Sprintf("unscentedUpdate%dx%d", n, m),
		"(dst, src *Gaussian, r *SigmaRule, values []float64, noise *Array, observation, variances []float64) bool", "return "+f.result(g))
}

func saveUnrolled(path string) error {
	var table, functions strings.Builder
	for n := 1; n <= mostStates; n++ {
		for _, write := range []func(*strings.Builder, int){predict, condition, covariance, points, unscentedPredict} {
			write(&functions, n)
		}
		fmt.Fprintf(&table, "%d: {predict%[1]d, condition%[1]d, covariance%[1]d, points%[1]d, unscentedPredict%[1]d, []UnscentedUpdate{nil", n)
		for m := 1; m <= min(mostSensors, max(n, 2)); m++ {
			unscentedUpdate(&functions, n, m)
			fmt.Fprintf(&table, ", unscentedUpdate%dx%d", n, m)
		}
		table.WriteString("}},\n")
	}
	text, err := format.Source(fmt.Appendf(nil, "%spackage factor\n\nimport \"math\"\n\nvar unrolled = [...]*Unrolled{\n%s}\n%s", header, &table, &functions))
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
