package ssm

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/sampling"
)

// gaussianNoise draws and scores the zero-mean noise of one part of a model.
type gaussianNoise struct {
	factor.Noise
	root      []float64 // rank×size: standard normal rows times root are draws
	whitening whitening // of all the variables, unless the noise is singular
}

// whitening turns the residuals of some variables into standard normal values.
type whitening struct {
	scales   []float64 // 1/deviation of each independent source
	matrix   []float64 // residuals times matrix are standard; empty if it is diag(scales)
	constant float64   // the log density of a zero residual
}

// gaussianScratch is the memory of one call on a population.
type gaussianScratch struct {
	mean, values, white, offset []float64
	observed                    []int
	marginal                    factor.Noise
	whitening                   whitening
	noise                       gaussianNoise
	cov                         mat.SymDense
	slopes                      factor.Array
}

var gaussianScratches = sync.Pool{New: func() any { return new(gaussianScratch) }}

func resized(v *[]float64, n int) []float64 {
	*v = slices.Grow((*v)[:0], n)[:n]
	return *v
}

// set factorises cov, which must be size×size.
func (g *gaussianNoise) set(cov *mat.SymDense, size int) error {
	if cov == nil || cov.SymmetricDim() != size {
		return fmt.Errorf("%w: the covariance must be %d×%[2]d", ErrShape, size)
	}
	if g.Holds(cov.RawSymmetric()) {
		return nil
	}
	if !g.Factorise(cov.RawSymmetric()) {
		return ErrCovariance
	}
	g.root = g.root[:0]
	for k, variance := range g.Weight {
		if variance > 0 {
			for _, v := range g.Row(k) {
				g.root = append(g.root, v*math.Sqrt(variance))
			}
		}
	}
	if !g.Singular() {
		g.whitening.set(&g.Noise)
	}
	return nil
}

func (w *whitening) set(noise *factor.Noise) {
	size := noise.Rows
	w.constant, w.matrix = 0, w.matrix[:0]
	resized(&w.scales, size)
	for k, variance := range noise.Weight {
		w.scales[k] = 1 / math.Sqrt(variance)
		w.constant -= 0.5 * (math.Log(variance) + math.Log(2*math.Pi))
	}
	if noise.Diagonal {
		return
	}
	w.matrix = factor.Zeros(w.matrix, size*size)
	for i := range size {
		row := w.matrix[i*size:][:size]
		row[i] = 1
		noise.Whiten(row)
		for k := range row {
			row[k] *= w.scales[k]
		}
	}
}

// add adds a draw to each of the given rows of dst.
func (g *gaussianNoise) add(dst []float64, rows, stride int, src *sampling.Stream, s *gaussianScratch) {
	size := g.Cols
	rank := len(g.root) / size
	if rank == 0 {
		return
	}
	draws := resized(&s.values, rows*rank)
	src.Normal(draws)
	if size == 1 && stride == 1 {
		kernel.AddScaled(dst[:rows], g.root[0], draws)
		return
	}
	kernel.Gemm(rows, size, rank, draws, rank, false, g.root, size, dst, stride, true)
}

// score sets dst[i] to the log density of row i of residuals, of which only the
// listed variables count.
func (g *gaussianNoise) score(dst, residuals []float64, variables []int, s *gaussianScratch) error {
	size, k := g.Cols, len(variables)
	noise, w := &g.Noise, &g.whitening
	if k < size {
		noise, w = &s.marginal, &s.whitening
		noise.Select(&g.Noise, nil, variables)
		w.set(noise)
		for i := range dst {
			for at, j := range variables {
				residuals[i*k+at] = residuals[i*size+j]
			}
		}
	}
	if noise.Singular() {
		return fmt.Errorf("%w: a density, because the covariance is singular", ErrCapability)
	}
	n := len(dst)
	white := resized(&s.white, n*k)
	if len(w.matrix) == 0 {
		repeatRow(white, n, k, w.scales)
		kernel.Apply(kernel.Mul, nil, residuals[:n*k], white, white)
	} else {
		kernel.Gemm(n, k, k, residuals, k, false, w.matrix, k, white, k, false)
	}
	kernel.Apply(kernel.Mul, nil, white, white, white)
	kernel.SumEach(dst, white)
	kernel.Apply(kernel.Affine, []float64{-0.5, w.constant}, dst, dst)
	return nil
}

// gaussianPart is a conditional Gaussian distribution at one step.
type gaussianPart interface {
	// means sets the rows of dst, stride apart, to the means given the rows of z.
	means(dst []float64, stride int, z *mat.Dense, step Step, s *gaussianScratch) error
	// noiseAt returns the noise given row i of z, and the number of rows from i
	// on that share it.
	noiseAt(z *mat.Dense, i int, step Step, s *gaussianScratch) (*gaussianNoise, int, error)
}

// gaussianShape names a part and gives the sizes of what it reads and draws.
type gaussianShape struct {
	name    string
	in, out int
}

func (p gaussianShape) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", p.name, err)
}

func (p gaussianShape) check(rows, cols int, z *mat.Dense) error {
	if r, c := z.Dims(); r != rows || c != p.in || cols != p.out {
		return fmt.Errorf("%s: %w: %d×%d values for %d×%d states, want %d and %d columns", p.name, ErrShape, rows, cols, r, c, p.out, p.in)
	}
	return nil
}

func (p gaussianShape) sample(part gaussianPart, dst, z *mat.Dense, step Step, src *sampling.Stream) error {
	out := dst.RawMatrix()
	if err := p.check(out.Rows, out.Cols, z); err != nil {
		return err
	}
	s := gaussianScratches.Get().(*gaussianScratch)
	defer gaussianScratches.Put(s)
	if err := part.means(out.Data, out.Stride, z, step, s); err != nil {
		return p.fail(err)
	}
	for i := 0; i < out.Rows; {
		noise, rows, err := part.noiseAt(z, i, step, s)
		if err != nil {
			return p.fail(err)
		}
		noise.add(out.Data[i*out.Stride:], rows, out.Stride, src, s)
		i += rows
	}
	return nil
}

// logProb scores values, whose rows are stride apart; a stride of zero gives
// every state the same row. The NaN entries of such a shared row are left out.
func (p gaussianShape) logProb(part gaussianPart, wrap Wrap, dst, values []float64, cols, stride int, z *mat.Dense, step Step) error {
	if err := p.check(len(dst), cols, z); err != nil {
		return err
	}
	s := gaussianScratches.Get().(*gaussianScratch)
	defer gaussianScratches.Put(s)
	s.observed = s.observed[:0]
	for j := range cols {
		if stride != 0 || !math.IsNaN(values[j]) {
			s.observed = append(s.observed, j)
		}
	}
	if len(s.observed) == 0 {
		clear(dst)
		return nil
	}
	residuals := resized(&s.mean, len(dst)*cols)
	if err := part.means(residuals, cols, z, step, s); err != nil {
		return p.fail(err)
	}
	if stride != cols {
		packed := resized(&s.white, len(residuals))
		if stride == 0 {
			repeatRow(packed, len(dst), cols, values[:cols])
		}
		for i := 0; stride != 0 && i < len(dst); i++ {
			copy(packed[i*cols:][:cols], values[i*stride:])
		}
		values = packed
	}
	kernel.Apply(kernel.Sub, nil, values[:len(residuals)], residuals, residuals)
	for i := 0; wrap != nil && i < len(dst); i++ {
		wrap(residuals[i*cols:][:cols])
	}
	for i := 0; i < len(dst); {
		noise, rows, err := part.noiseAt(z, i, step, s)
		if err == nil {
			err = noise.score(dst[i:i+rows], residuals[i*cols:], s.observed, s)
		}
		if err != nil {
			return p.fail(err)
		}
		i += rows
	}
	return nil
}

// logProbRows is logProb with one row of values for each state.
func (p gaussianShape) logProbRows(part gaussianPart, wrap Wrap, dst []float64, values, z *mat.Dense, step Step) error {
	v := values.RawMatrix()
	if v.Rows != len(dst) {
		return fmt.Errorf("%s: %w: %d results for %d values", p.name, ErrShape, len(dst), v.Rows)
	}
	return p.logProb(part, wrap, dst, v.Data, v.Cols, v.Stride, z, step)
}

// checkMoments reports whether mean and cov can take the moments given z.
func (p gaussianShape) checkMoments(mean, cov, z *mat.Dense) error {
	rows, cols := mean.Dims()
	if cov != nil {
		if r, c := cov.Dims(); r != rows || c != p.out*p.out {
			return fmt.Errorf("%s: %w: the covariances are %d×%d, want %d×%d", p.name, ErrShape, r, c, rows, p.out*p.out)
		}
	}
	return p.check(rows, cols, z)
}

// flatten sets dst to all the entries of cov, row by row.
func flatten(dst []float64, cov *mat.SymDense) {
	c := cov.RawSymmetric()
	for i := range c.N {
		for j := i; j < c.N; j++ {
			v := c.Data[i*c.Stride+j]
			dst[i*c.N+j], dst[j*c.N+i] = v, v
		}
	}
}

// gaussianStart is a Gaussian initial distribution.
type gaussianStart struct {
	mean  []float64
	cov   *mat.SymDense
	noise gaussianNoise
}

func (g *gaussianStart) set(mean []float64, cov *mat.SymDense) error {
	g.mean, g.cov = slices.Clone(mean), cloneSym(cov)
	if len(mean) == 0 {
		return g.shape().fail(fmt.Errorf("%w: the mean is empty", ErrShape))
	}
	if !factor.Finite(mean) {
		return g.shape().fail(fmt.Errorf("%w: the mean is not finite", ErrSettings))
	}
	return g.shape().fail(g.noise.set(cov, len(mean)))
}

func (g *gaussianStart) shape() gaussianShape {
	return gaussianShape{"initial distribution", len(g.mean), len(g.mean)}
}

func (g *gaussianStart) means(dst []float64, stride int, z *mat.Dense, _ Step, _ *gaussianScratch) error {
	repeatRow(dst, z.RawMatrix().Rows, stride, g.mean)
	return nil
}

func (g *gaussianStart) noiseAt(z *mat.Dense, _ int, _ Step, _ *gaussianScratch) (*gaussianNoise, int, error) {
	return &g.noise, z.RawMatrix().Rows, nil
}

// SampleInitial implements [Model].
func (g *gaussianStart) SampleInitial(dst *mat.Dense, step Step, src *sampling.Stream) error {
	return g.shape().sample(g, dst, dst, step, src)
}

// InitialLogProb implements [InitialScorer].
func (g *gaussianStart) InitialLogProb(dst []float64, z *mat.Dense, step Step) error {
	return g.shape().logProbRows(g, nil, dst, z, z, step)
}

// InitialMoments implements [GaussianModel].
func (g *gaussianStart) InitialMoments(mean []float64, cov *mat.SymDense, _ Step) error {
	if n := len(g.mean); len(mean) != n || cov.SymmetricDim() != n {
		return g.shape().fail(fmt.Errorf("%w: the state has %d entries", ErrShape, n))
	}
	copy(mean, g.mean)
	cov.CopySym(g.cov)
	return nil
}

// repeatRow copies row to the given rows of dst.
func repeatRow(dst []float64, rows, stride int, row []float64) {
	if stride != len(row) {
		for i := range rows {
			copy(dst[i*stride:], row)
		}
		return
	}
	dst = dst[:rows*stride]
	for done := copy(dst, row); done < len(dst); {
		done += copy(dst[done:], dst[:done])
	}
}

func cloneSym(m *mat.SymDense) *mat.SymDense {
	if m == nil || m.IsEmpty() {
		return nil
	}
	clone := mat.NewSymDense(m.SymmetricDim(), nil)
	clone.CopySym(m)
	return clone
}

// rawSym returns the entries of a clone, whose lower triangle is zero.
func rawSym(m *mat.SymDense) []float64 {
	if m == nil {
		return nil
	}
	return m.RawSymmetric().Data
}

// gaussianDigest returns a fingerprint of values that print exactly.
func gaussianDigest(values ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, values...))
	return hex.EncodeToString(sum[:])
}
