package ssm

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/factor"
)

// Affine is the conditional distribution N(State·z + Control·u + Offset, Cov).
// A nil Control or Offset is zero. Cov may be singular.
type Affine struct {
	State   *mat.Dense
	Control *mat.Dense
	Offset  []float64
	Cov     *mat.SymDense
}

// Clone returns a copy of a that shares no memory with it.
func (a Affine) Clone() Affine {
	clone := func(m *mat.Dense) *mat.Dense {
		if m == nil || m.IsEmpty() {
			return nil
		}
		return mat.DenseCopyOf(m)
	}
	return Affine{clone(a.State), clone(a.Control), slices.Clone(a.Offset), cloneSym(a.Cov)}
}

// Shift sets dst to Control·u + Offset.
func (a *Affine) Shift(dst, u []float64) {
	if a.Offset == nil {
		clear(dst)
	}
	copy(dst, a.Offset)
	if a.Control == nil {
		return
	}
	c := a.Control.RawMatrix()
	for i := range c.Rows {
		for j, v := range c.Data[i*c.Stride:][:c.Cols] {
			dst[i] += v * u[j]
		}
	}
}

func (a *Affine) controls() int {
	if a.Control == nil {
		return 0
	}
	return a.Control.RawMatrix().Cols
}

// checkShape reports whether a takes in states and the given number of controls
// to out values.
func (a *Affine) checkShape(in, controls, out int) error {
	is := func(m *mat.Dense, cols int) bool {
		return m != nil && m.RawMatrix().Rows == out && m.RawMatrix().Cols == cols
	}
	switch {
	case !is(a.State, in):
		return fmt.Errorf("%w: the state matrix must be %d×%d", ErrShape, out, in)
	case (a.Control != nil || controls > 0) && !is(a.Control, controls):
		return fmt.Errorf("%w: the control matrix must be %d×%d", ErrShape, out, controls)
	case len(a.Offset) != out:
		return fmt.Errorf("%w: the offset has %d entries, want %d", ErrShape, len(a.Offset), out)
	case a.Cov == nil || a.Cov.SymmetricDim() != out:
		return fmt.Errorf("%w: the covariance must be %d×%[2]d", ErrShape, out)
	}
	return nil
}

// check is checkShape, and that the mean's coefficients are finite.
func (a *Affine) check(in, controls, out int) error {
	if err := a.checkShape(in, controls, out); err != nil {
		return err
	}
	for i := range out {
		if !factor.Finite(a.State.RawRowView(i)) || !factor.Finite(a.Offset[i:i+1]) ||
			controls > 0 && !factor.Finite(a.Control.RawRowView(i)) {
			return fmt.Errorf("%w: row %d has a coefficient that is not finite", ErrSettings, i)
		}
	}
	return nil
}

// set makes a a copy of b, in its own memory if that has the right shape.
func (a *Affine) set(b *Affine) {
	out, in := b.State.Dims()
	if a.checkShape(in, b.controls(), out) != nil {
		*a = b.Clone()
		return
	}
	a.State.Copy(b.State)
	if b.Control != nil {
		a.Control.Copy(b.Control)
	}
	copy(a.Offset, b.Offset)
	a.Cov.CopySym(b.Cov)
}

// then returns the transition that applies a and then b, with the same control.
func (a *Affine) then(b *Affine) Affine {
	n := len(a.Offset)
	both := b.Clone()
	both.State.Mul(b.State, a.State)
	var carried mat.Dense
	if a.Control != nil {
		carried.Mul(b.State, a.Control)
		both.Control.Add(both.Control, &carried)
		carried.Reset()
	}
	offset := mat.NewVecDense(n, both.Offset)
	offset.MulVec(b.State, mat.NewVecDense(n, a.Offset))
	offset.AddVec(offset, mat.NewVecDense(n, b.Offset))

	// Going through the sources keeps the covariance semidefinite whatever cancels.
	var noise factor.Noise
	if !noise.Factorise(a.Cov.RawSymmetric()) {
		both.Cov.SetSym(0, 0, math.NaN())
		return both
	}
	var sources mat.Dense
	sources.SetRawMatrix(noise.General())
	carried.Mul(b.State, sources.T())
	for k, variance := range noise.Weight {
		both.Cov.SymRankOne(both.Cov, variance, carried.ColView(k))
	}
	return both
}

// repeated returns the transition over a whole number of the steps of a.
func (a *Affine) repeated(steps float64) *Affine {
	n := len(a.Offset)
	total := Affine{State: identity(n), Offset: make([]float64, n), Cov: mat.NewSymDense(n, nil)}
	if a.Control != nil {
		total.Control = mat.NewDense(n, a.controls(), nil)
	}
	for power := *a; steps > 0; steps = math.Floor(steps / 2) {
		if math.Mod(steps, 2) == 1 {
			total = total.then(&power)
		}
		if steps > 1 {
			power = power.then(&power)
		}
	}
	return &total
}

func identity(n int) *mat.Dense {
	m := mat.NewDense(n, n, nil)
	for i := range n {
		m.Set(i, i, 1)
	}
	return m
}
