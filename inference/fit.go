package inference

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/ssm"
)

// Settings configures [Fit]. The zero value is a good default.
type Settings struct {
	// Training holds the settings of the training loop. Its examples are windows.
	Training nn.Settings
	// Validation, if not nil, decides which parameters are kept.
	Validation ssm.Dataset
	// Window is the most steps that are trained on in one piece; longer sequences
	// give windows that start anywhere. It should span the dynamics that matter.
	// The initial distribution is learned from the windows' first steps.
	//
	// Zero leaves several sequences of up to 256 steps whole. Otherwise it means
	// 128, or 48 if there are fewer sequences than a batch holds.
	Window int
}

// Fit trains a model on data by nn.Train, so it keeps the best
// parameters, stops when ctx ends, and can resume. Losses in the report are the
// negative bound in nats a step, in the data's units.
//
// The first Fit of a model measures the data to scale it. A later one, which
// fine-tunes the model, keeps those units. Frozen parameters stay as they are.
func Fit(ctx context.Context, m *Model, data ssm.Dataset, s Settings) (nn.Report, error) {
	if err := m.Check(); err != nil {
		return nn.Report{}, err
	}
	problem, err := m.problem(data, s, m.Generative.Measure)
	if err != nil {
		return nn.Report{}, err
	}
	return nn.Train(ctx, problem, s.Training)
}

// problem returns the training of m on windows of data, which it checks. Training starts with measure.
func (m *Model) problem(data ssm.Dataset, s Settings, measure func(ssm.Dataset) error) (nn.Problem, error) {
	if s.Window < 0 {
		return nn.Problem{}, fmt.Errorf("%w: Window is out of range", ssm.ErrSettings)
	}
	training, err := newSurvey(m.Generative, data)
	if err != nil {
		return nn.Problem{}, fmt.Errorf("training data: %w", err)
	}
	length := cmp.Or(s.Window, training.window(cmp.Or(s.Training.BatchSize, nn.DefaultBatchSize)))
	// The units are read late, because a checkpoint that is resumed brings its own.
	packer := sync.OnceValue(func() *packer { return newPacker(m.Generative) })
	problem := nn.Problem{Model: m, Objective: m.objective(training.lengths), Data: training.windows(length, true, packer)}
	var validation *survey
	if s.Validation != nil {
		if validation, err = newSurvey(m.Generative, s.Validation); err != nil {
			return nn.Problem{}, fmt.Errorf("validation data: %w", err)
		}
		problem.Validation = validation.windows(length, false, packer)
	}
	problem.Measure = func() error {
		if err := measure(data); err != nil {
			return fmt.Errorf("training data: %w", err)
		}
		if validation != nil {
			if err := training.checkValidation(validation, m.Generative); err != nil {
				return fmt.Errorf("validation data: %w", err)
			}
		}
		return nil
	}
	return problem, nil
}
