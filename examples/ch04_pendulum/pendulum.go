package main

import (
	"math"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// The pendulum has unit mass and length. Its bob is drawn as a Gaussian blob.
const (
	gravity, friction      = 9.81, 0.5
	maxTorque, maxVelocity = 5.0, 6.0 // the latter at the start
	timeStep, substeps     = 0.1, 10
	side                   = 16       // of a frame, in pixels
	armPixels, blobPixels  = 4.5, 2.0 // the bob's distance from the centre, and its standard deviation
)

// recording is some runs of the pendulum.
type recording struct {
	// seqs holds the frames and the torques, scaled to ±1: all that a model sees.
	seqs ssm.Sequences
	// truth has the sine and cosine of the angle, and the angular velocity, at each step of each run.
	truth *mat.Dense
}

// record swings the pendulum from random states, with a new random torque at each step.
func record(runs, steps int, src *sampling.Stream) recording {
	uniform := func(bound float64) float64 { return bound * (2*src.Float64() - 1) }
	r := recording{truth: mat.NewDense(runs*steps, 3, nil)}
	for i := range runs {
		seq := ssm.Sequence{X: mat.NewDense(steps, side*side, nil), U: mat.NewDense(steps, 1, nil)}
		angle, velocity := uniform(math.Pi), uniform(maxVelocity)
		for t := range steps {
			sin, cos := math.Sincos(angle)
			r.truth.SetRow(i*steps+t, []float64{sin, cos, velocity})
			render(seq.X.RawRowView(t), sin, cos)
			u := uniform(1)
			seq.U.Set(t, 0, u)
			for range substeps {
				velocity += timeStep / substeps * (maxTorque*u - friction*velocity - gravity*math.Sin(angle))
				angle += timeStep / substeps * velocity
			}
		}
		r.seqs = append(r.seqs, seq)
	}
	return r
}

// render draws the bob, which hangs down at an angle of zero.
func render(frame []float64, sin, cos float64) {
	const centre = (side - 1) / 2.0
	for i := range frame {
		dx, dy := float64(i%side)-centre-armPixels*sin, float64(i/side)-centre-armPixels*cos
		frame[i] = math.Exp(-(dx*dx + dy*dy) / (2 * blobPixels * blobPixels))
	}
}

// explained returns, for each column of truth, the R² of its linear regression on the states.
func explained(states, truth *mat.Dense) ([]float64, error) {
	rows, cols := states.Dims()
	design := mat.NewDense(rows, cols+1, nil)
	design.Copy(states)
	for i := range rows {
		design.Set(i, cols, 1)
	}
	var weights, fitted mat.Dense
	if err := weights.Solve(design, truth); err != nil {
		return nil, err
	}
	fitted.Mul(design, &weights)
	r2 := make([]float64, truth.RawMatrix().Cols)
	for j := range r2 {
		r2[j] = stat.RSquaredFrom(mat.Col(nil, j, &fitted), mat.Col(nil, j, truth), nil)
	}
	return r2, nil
}
