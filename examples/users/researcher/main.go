// Researcher learns the constants of a pendulum from noisy angles, with a transition
// and a bound of its own. It saves the model, loads it, and filters new data with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// The constants to be found, and the deviation of the sensor, which is known.
const gravity, damping, sensorNoise = 9.81, 0.5, 0.05

// truth returns the system that makes the data.
func truth() (*ssm.NonlinearGaussian, error) {
	return ssm.NewNonlinearGaussian(ssm.NonlinearSystem{
		InitialMean: []float64{0, 0}, InitialCov: mat.NewSymDense(2, []float64{0.5, 0, 0, 1}),
		Transition: ssm.Nonlinear{Cov: mat.NewSymDense(2, []float64{0.02 * 0.02, 0, 0, 0.2 * 0.2}), Mean: func(dst, z []float64, _ ssm.Step) {
			dst[1] = z[1] - dt*(gravity*math.Sin(z[0])+damping*z[1])
			dst[0] = z[0] + dt*dst[1]
		}},
		Emission: ssm.Nonlinear{Cov: mat.NewSymDense(1, []float64{sensorNoise * sensorNoise}), Mean: func(dst, z []float64, _ ssm.Step) {
			dst[0] = z[0]
		}},
	})
}

// guess returns a pendulum whose constants are far from the truth.
func guess() Pendulum {
	return Pendulum{
		LogGravity: nn.NewParam(nn.Constant(math.Log(4))), LogDamping: nn.NewParam(nn.Constant(math.Log(2))),
		LogNoise: nn.NewParam(nn.Constant(math.Log(0.2)), 2),
	}
}

// newModel returns a model whose sensor reads the angle.
func newModel(transition neural.Transition) *inference.Model {
	d := ssm.Dims{State: 2, Obs: 1}
	sensor := dist.Network{
		Net:  &nn.Linear{Weights: []*nn.Param{nn.NewFrozen([]float64{1, 0}, 2, 1)}},
		Head: dist.NewSharedScale(1, dist.Scales{Start: sensorNoise}),
	}
	nn.Freeze(sensor)
	return &inference.Model{
		Generative: neural.NewModel(d, neural.NewInitial(d), transition, neural.EmissionNetwork{Network: sensor}),
		Posterior:  inference.NewSmoothing(d, inference.SmoothingConfig{}),
		Bound:      Blend{Share: 0.5, Trajectories: 4},
	}
}

// constants returns what either kind of pendulum has learned.
func constants(model *inference.Model) (gravity, damping float64) {
	learned := nn.Params(model.Generative.Transition)
	return math.Exp(learned[0].Values()[0]), math.Exp(learned[1].Values()[0])
}

// scores are log likelihoods of new data, in nats a step.
type scores struct{ truth, unscented, particles float64 }

// study trains a model, saves it in dir, and returns what it loads from there, with its scores.
func study(ctx context.Context, transition neural.Transition, steps int, dir string) (*inference.Model, scores, error) {
	system, err := truth()
	if err != nil {
		return nil, scores{}, err
	}
	data, _, err := ssm.SimulateMany(system, 240, 20, ssm.Sequence{}, sampling.NewStream(1))
	if err != nil {
		return nil, scores{}, err
	}
	train, test, path := data[:200], data[200:], filepath.Join(dir, "pendulum.npz")
	settings := inference.Settings{Training: nn.Settings{Steps: steps, BatchSize: 16, Rate: 0.02, Checkpoint: path}}
	if _, err := inference.Fit(ctx, newModel(transition), train, settings); err != nil {
		return nil, scores{}, err
	}
	model, err := inference.Load(path)
	if err != nil {
		return nil, scores{}, err
	}
	s, err := score(ctx, model, system, test)
	return model, s, err
}

func score(ctx context.Context, model *inference.Model, system ssm.GaussianModel, test ssm.Sequences) (s scores, err error) {
	learned, err := model.SSM()
	if err != nil {
		return s, err
	}
	for i, seq := range test {
		best, errTruth := kalman.LogLik(system, seq, kalman.Settings{})
		unscented, errUnscented := kalman.LogLik(learned, seq, kalman.Settings{})
		particles, errParticles := particle.LogLik(ctx, learned, seq, particle.Settings{Seed: uint64(i)})
		if err := errors.Join(errTruth, errUnscented, errParticles); err != nil {
			return s, err
		}
		steps := float64(len(test) * seq.Len())
		s = scores{s.truth + best/steps, s.unscented + unscented/steps, s.particles + particles/steps}
	}
	return s, nil
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "pendulum")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only a temporary folder
	for _, transition := range []neural.Transition{guess(), StockPendulum(guess())} {
		model, s, err := study(ctx, transition, 1000, dir)
		if err != nil {
			return err
		}
		g, d := constants(model)
		fmt.Printf("%T: gravity %.2f (truly %.2f), damping %.2f (truly %.2f)\n", transition, g, gravity, d, damping)
		fmt.Printf("  nats a step: %.3f by the unscented filter, %.3f by particles; the true model has %.3f\n", s.unscented, s.particles, s.truth)
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
