package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm"
)

func init() { refusals["invalid_covariance"] = ssm.ErrCovariance }

// matrix is a JSON array of rows.
type matrix [][]float64

// dense returns m, or nil if it is absent.
func (m matrix) dense() *mat.Dense {
	if len(m) == 0 || len(m[0]) == 0 {
		return nil
	}
	d := mat.NewDense(len(m), len(m[0]), nil)
	for i, row := range m {
		d.SetRow(i, row)
	}
	return d
}

// sym returns m, or nil if it is absent. A matrix that is not symmetric gets a
// NaN, so that the library refuses it.
func (m matrix) sym() *mat.SymDense {
	if len(m) == 0 {
		return nil
	}
	s := mat.NewSymDense(len(m), nil)
	for i := range m {
		for j := range i + 1 {
			v := (m[i][j] + m[j][i]) / 2
			if math.Abs(m[i][j]-v) > 1e-7*math.Sqrt(m[i][i]*m[j][j]) {
				v = math.NaN()
			}
			s.SetSym(i, j, v)
		}
	}
	return s
}

func matrixOf(m mat.Matrix) matrix {
	rows, _ := m.Dims()
	out := make(matrix, rows)
	for i := range out {
		out[i] = mat.Row(nil, i, m)
	}
	return out
}

// sequenceSpec is one sequence, with null for a missing entry.
type sequenceSpec struct {
	X [][]*float64 `json:"x"`
	U matrix       `json:"u"`
}

func (s sequenceSpec) sequence() ssm.Sequence {
	x := make(matrix, len(s.X))
	for t, row := range s.X {
		x[t] = make([]float64, len(row))
		for j, v := range row {
			if x[t][j] = math.NaN(); v != nil {
				x[t][j] = *v
			}
		}
	}
	return ssm.Sequence{X: x.dense(), U: s.U.dense()}
}

// parts are the coefficients of a linear system: one value of each, or a list.
type parts[M, V any] struct {
	A                M `json:"A"`
	B                M `json:"B"`
	TransitionOffset V `json:"b"`
	Q                M `json:"Q"`
	H                M `json:"H"`
	D                M `json:"D"`
	EmissionOffset   V `json:"d"`
	R                M `json:"R"`
}

// modelSpec is the model of a case.
type modelSpec struct {
	Family string             `json:"family"`
	Params map[string]float64 `json:"params"`
	M1     []float64          `json:"m1"`
	P1     matrix             `json:"P1"`
	parts[matrix, []float64]
	Varying parts[[]matrix, [][]float64] `json:"varying"`
}

// pick returns entry t of a varying part, or the constant one.
func pick[T any](constant T, varying []T, t int) T {
	if len(varying) == 0 {
		return constant
	}
	return varying[t]
}

func (m modelSpec) transitionAt(t int) ssm.Affine {
	v := m.Varying
	return ssm.Affine{
		State: pick(m.A, v.A, t).dense(), Control: pick(m.B, v.B, t).dense(),
		Offset: pick(m.TransitionOffset, v.TransitionOffset, t), Cov: pick(m.Q, v.Q, t).sym(),
	}
}

func (m modelSpec) emissionAt(t int) ssm.Affine {
	v := m.Varying
	return ssm.Affine{
		State: pick(m.H, v.H, t).dense(), Control: pick(m.D, v.D, t).dense(),
		Offset: pick(m.EmissionOffset, v.EmissionOffset, t), Cov: pick(m.R, v.R, t).sym(),
	}
}

// vary returns the function that overwrites the varying coefficients of a part,
// or nil if it has none.
func vary(state, control []matrix, offset [][]float64, cov []matrix) func(*ssm.Affine, ssm.Step) error {
	if state == nil && control == nil && offset == nil && cov == nil {
		return nil
	}
	return func(dst *ssm.Affine, step ssm.Step) error {
		if state != nil {
			dst.State.Copy(state[step.Index].dense())
		}
		if control != nil {
			dst.Control.Copy(control[step.Index].dense())
		}
		if offset != nil {
			copy(dst.Offset, offset[step.Index])
		}
		if cov != nil {
			dst.Cov.CopySym(cov[step.Index].sym())
		}
		return nil
	}
}

// system returns the linear parts of m, for data with the controls of seq.
func (m modelSpec) system(seq ssm.Sequence) ssm.LinearSystem {
	v := m.Varying
	s := ssm.LinearSystem{
		InitialMean: m.M1, InitialCov: m.P1.sym(),
		Transition: m.transitionAt(0), Emission: m.emissionAt(0),
		VaryTransition: vary(v.A, v.B, v.TransitionOffset, v.Q),
		VaryEmission:   vary(v.H, v.D, v.EmissionOffset, v.R),
	}
	if seq.U != nil && s.Transition.Control == nil {
		s.Transition.Control = mat.NewDense(len(m.M1), seq.U.RawMatrix().Cols, nil)
	}
	return s
}

// gaussianModel can be filtered by Kalman's methods and by particles.
type gaussianModel interface {
	ssm.Model
	ssm.GaussianModel
}

// gaussian returns a model of one of the Gaussian families, for the data seq.
func (m modelSpec) gaussian(seq ssm.Sequence) (gaussianModel, error) {
	s := ssm.NonlinearSystem{InitialMean: m.M1, InitialCov: m.P1.sym()}
	switch m.Family {
	case "linear":
		return ssm.NewLinearGaussian(m.system(seq))
	case "pendulum":
		s.Transition, s.Emission = pendulum(m.Params["dt"], m.Params["g"])
	case "range_bearing":
		s.Transition, s.Emission = rangeBearing(m.A.dense())
	default:
		return nil, fmt.Errorf("there is no Gaussian family %q", m.Family)
	}
	s.Transition.Cov, s.Emission.Cov = m.Q.sym(), m.R.sym()
	return ssm.NewNonlinearGaussian(s)
}

func pendulum(dt, g float64) (transition, emission ssm.Nonlinear) {
	transition.Mean = func(dst, z []float64, _ ssm.Step) {
		dst[0], dst[1] = z[0]+dt*z[1], z[1]-dt*g*math.Sin(z[0])
	}
	transition.Jacobian = func(dst *mat.Dense, z []float64, _ ssm.Step) {
		dst.SetRow(0, []float64{1, dt})
		dst.SetRow(1, []float64{-dt * g * math.Cos(z[0]), 1})
	}
	emission.Mean = func(dst, z []float64, _ ssm.Step) { dst[0] = math.Sin(z[0]) }
	emission.Jacobian = func(dst *mat.Dense, z []float64, _ ssm.Step) { dst.Set(0, 0, math.Cos(z[0])) }
	return transition, emission
}

func rangeBearing(a *mat.Dense) (transition, emission ssm.Nonlinear) {
	transition.Mean = func(dst, z []float64, _ ssm.Step) {
		mat.NewVecDense(len(dst), dst).MulVec(a, mat.NewVecDense(len(z), z))
	}
	transition.Jacobian = func(dst *mat.Dense, _ []float64, _ ssm.Step) { dst.Copy(a) }
	emission.Mean = func(dst, z []float64, _ ssm.Step) {
		dst[0], dst[1] = math.Hypot(z[0], z[1]), math.Atan2(z[1], z[0])
	}
	emission.Jacobian = func(dst *mat.Dense, z []float64, _ ssm.Step) {
		r := math.Hypot(z[0], z[1])
		copy(dst.RawRowView(0), []float64{z[0] / r, z[1] / r})
		copy(dst.RawRowView(1), []float64{-z[1] / (r * r), z[0] / (r * r)})
	}
	emission.Wrap = ssm.Angles(1)
	return transition, emission
}
