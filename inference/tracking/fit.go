package tracking

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Settings configures [Fit]. The zero value is a good default.
type Settings struct {
	// Training holds the settings of the training loop, which runs once for each stage.
	//
	// The stages share Budget. Steps and BatchSize are those of the first: a step on clips
	// costs far more, so they get a tenth of the steps, at half the batch size.
	// Zero means 20,000 steps, unless there is a budget, of 32 frames.
	// Progress.Fraction is that of all the stages.
	//
	// The last stage writes Checkpoint, and the others write files beside it, with their names
	// before its extension. Resume continues where training stopped. With more steps
	// or a greater budget, it continues the first stage and repeats the others.
	Training nn.Settings
	// Validation, if not nil, decides which parameters each stage keeps. A few hundred videos are enough.
	Validation Dataset
	// Tracked is the most videos whose tracks the motion is trained on. Zero means one for
	// every two steps, or without Steps, 25 for each second of the budget.
	Tracked int
}

// Report describes the stages of training. A stage that the model does not have is zero.
// Losses are negative bounds in nats a frame, the first two in the data's units.
type Report struct{ Scenes, Clips, Motion nn.Report }

// stage is one run of the training loop.
type stage struct {
	name string
	// These are relative to the other stages', or to the settings.
	time, steps, batch, rate float64
	report                   *nn.Report
	problem                  func() (nn.Problem, error)
}

// clipLength is the most frames of a clip, unless the burn-in needs more.
const clipLength = 10

// Fit trains a model on videos, and is told nothing of what they hold. It has up to three stages:
//
//  1. Scenes: AIR on single frames.
//  2. Clips, if the model has a [Finder]: all the parts together, on runs of up to ten frames.
//  3. Motion, if it has one: that alone, on the tracks that the other parts find.
//
// Each maximises the bound by nn.Train, so it stops when ctx ends and can resume. The first Fit of
// a model measures its Levels. A later one, which fine-tunes the model, keeps them.
func Fit(ctx context.Context, m *Model, data Dataset, s Settings) (report Report, err error) {
	if err := m.Check(); err != nil {
		return report, err
	}
	if s.Tracked < 0 {
		return report, fmt.Errorf("%w: Tracked is negative", ssm.ErrSettings)
	}
	if s.Training.Steps == 0 && s.Training.Budget == 0 {
		s.Training.Steps = 20_000
	}
	least := m.BurnIn()
	if m.Motion != nil {
		least++
	}
	length, err := shortest(data, least)
	if err != nil {
		return report, fmt.Errorf("training data: %w", err)
	}
	if s.Validation != nil {
		other, err := shortest(s.Validation, least)
		if err != nil {
			return report, fmt.Errorf("validation data: %w", err)
		}
		length = min(length, other)
	}

	stages := []stage{{"scenes", 4, 1, 1, 1, &report.Scenes, func() (nn.Problem, error) {
		return m.frameProblem(data, s.Validation, 1, func(g Graph, frames *op.Node) (bound, aside *op.Node) {
			return op.LogSumExp(m.AIR.Infer(g, frames).LogWeights, -1), nil
		}), nil
	}}}
	if m.Finder != nil {
		stages = append(stages, stage{"clips", 4, 0.1, 0.5, 0.5, &report.Clips, func() (nn.Problem, error) {
			return m.frameProblem(data, s.Validation, min(length, max(clipLength, least)), m.bound), nil
		}})
	}
	if m.Motion != nil {
		stages = append(stages, stage{"motion", 2, 1, 2, 1, &report.Motion, func() (nn.Problem, error) {
			return m.motionProblem(ctx, data, s)
		}})
	}
	return report, train(ctx, stages, s.Training)
}

// frameProblem maximises a bound on clips of the given length, and beside it another, if there is one.
func (m *Model) frameProblem(data, validation Dataset, length int, bounds func(g Graph, frames *op.Node) (bound, aside *op.Node)) nn.Problem {
	reader := sync.OnceValue(m.reader)
	p := nn.Problem{Model: m, Data: clips{data, length, reader}, Measure: func() error { return m.measure(data) }}
	if validation != nil {
		p.Validation = clips{validation, length, reader}
	}
	p.Objective = func(g *nn.Graph) nn.Loss {
		frames := g.Data(framesName)
		bound, aside := bounds(Graph{Graph: g}, frames)
		loss := nn.Loss{
			Sum:    op.Neg(op.Sum(bound)),
			Report: op.Affine(bound, -1, float64(length)*reader().logScale()),
			Count:  g.Full(float64(length * op.Dim(frames, 1))),
		}
		if aside != nil { // the only loss that holds the localiser to single frames
			loss.Sum = op.Sub(loss.Sum, op.Sum(aside))
		}
		return loss
	}
	return p
}

func (m *Model) motionProblem(ctx context.Context, data Dataset, s Settings) (p nn.Problem, err error) {
	p = nn.Problem{Model: m, Objective: m.motionLoss}
	const least = 100
	tracked := cmp.Or(s.Tracked, max(least, cmp.Or(s.Training.Steps/2, int(25*s.Training.Budget.Seconds()))))
	if p.Data, err = collect(ctx, m, data, tracked, s.Training.Runtime); err != nil {
		return p, fmt.Errorf("training data: %w", err)
	}
	if s.Validation != nil {
		if p.Validation, err = collect(ctx, m, s.Validation, tracked, s.Training.Runtime); err != nil {
			return p, fmt.Errorf("validation data: %w", err)
		}
	}
	return p, nil
}

// train runs the stages, each with its part of the settings.
func train(ctx context.Context, stages []stage, all nn.Settings) error {
	var total, done float64
	for _, st := range stages {
		total += st.time
	}
	scaled := func(n int, by float64) int { return int(math.Copysign(math.Ceil(math.Abs(float64(n))*by), float64(n))) }
	stepped := false
	for i, st := range stages {
		started := time.Now()
		p, err := st.problem()
		if err != nil {
			return err
		}
		s := all
		s.Steps, s.BatchSize = scaled(all.Steps, st.steps), scaled(cmp.Or(all.BatchSize, nn.DefaultBatchSize), st.batch)
		s.Rate, s.Clip = cmp.Or(all.Rate, 0.002)*st.rate, cmp.Or(all.Clip, 100)
		if s.Budget = time.Duration(float64(all.Budget) * st.time / total); s.Budget > 0 {
			s.Budget = max(s.Budget-time.Since(started), s.Budget/2)
		}
		if extension := filepath.Ext(s.Checkpoint); s.Checkpoint != "" && i < len(stages)-1 {
			s.Checkpoint = strings.TrimSuffix(s.Checkpoint, extension) + "." + st.name + extension
		}
		// What a later stage has stored is out of date once an earlier one has moved.
		s.Resume = all.Resume && !stepped
		s.Callback = func(p nn.Progress) {
			if stepped = true; all.Callback != nil {
				p.Fraction = (done + p.Fraction*st.time) / total
				all.Callback(p)
			}
		}
		if *st.report, err = nn.Train(ctx, p, s); err != nil {
			return fmt.Errorf("training on %s: %w", st.name, err)
		}
		done += st.time
	}
	return nil
}
