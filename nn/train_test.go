package nn_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

// line has examples y = slope x + 1, for x evenly spread over (-1, 1).
type line struct {
	n     int
	slope float64
}

func (d line) Len() int { return d.n }

func (d line) Load(b *nn.Batch, examples []int, _ *sampling.Stream) error {
	x, y := b.Add("x", len(examples), 1), b.Add("y", len(examples), 1)
	for i, e := range examples {
		x[i] = float64(2*e+1)/float64(d.n) - 1
		y[i] = d.slope*x[i] + 1
	}
	return nil
}

func regression(m nn.Layer) nn.Problem {
	return nn.Problem{Model: m, Data: line{40, 2}, Objective: func(g *nn.Graph) nn.Loss {
		return nn.Loss{Sum: op.Square(op.Sub(m.Apply(g, g.Data("x")), g.Data("y")))}
	}}
}

func noisyNetwork() *nn.MLP {
	m := nn.NewMLP(nn.In{1}, nn.Tanh, 8, 1)
	m.Dropout = 0.1
	return m
}

func valuesOf(m nn.Module) (all []float64) {
	for _, p := range nn.Params(m) {
		all = append(all, p.Values()...)
	}
	return all
}

func train(t *testing.T, p nn.Problem, s nn.Settings) nn.Report {
	t.Helper()
	report, err := nn.Train(t.Context(), p, s)
	must(t, err)
	return report
}

// On the loss w², every optimiser must take the steps of its textbook recursion.
func TestOptimisersStepByStep(t *testing.T) {
	const steps, rate, decay, clip = 8, 0.1, 0.5, 4.0
	type state struct{ m, v float64 }
	for name, c := range map[string]struct {
		optimiser nn.Optimiser
		direction func(s *state, g, step float64) float64
	}{
		"SGD":      {nn.SGD{}, func(_ *state, g, _ float64) float64 { return g }},
		"momentum": {nn.SGD{Momentum: 0.5}, func(s *state, g, _ float64) float64 { s.m = 0.5*s.m + g; return s.m }},
		"Adam": {nil, func(s *state, g, step float64) float64 {
			s.m, s.v = 0.9*s.m+0.1*g, 0.999*s.v+0.001*g*g
			return s.m / (1 - math.Pow(0.9, step)) / (math.Sqrt(s.v/(1-math.Pow(0.999, step))) + 1e-8)
		}},
	} {
		want, states := []float64{3, -4}, make([]state, 2)
		for step := range steps {
			r := rate * (0.03 + 0.97*(1+math.Cos(math.Pi*float64(step)/steps))/2)
			scale := min(1, clip/(2*math.Hypot(want[0], want[1])))
			for i, shrink := range []float64{1 - r*decay, 1} { // only matrices decay
				want[i] = want[i]*shrink - r*c.direction(&states[i], 2*want[i]*scale, float64(step+1))
			}
		}
		for _, float64s := range []bool{false, true} {
			m := []*nn.Param{nn.NewParam(nn.Constant(3), 1, 1), nn.NewParam(nn.Constant(-4), 1)}
			train(t, nn.Problem{Model: m, Data: line{10, 0}, Objective: func(g *nn.Graph) nn.Loss {
				sum := op.Add(op.Square(g.Param(m[0])), op.Square(g.Param(m[1])))
				return nn.Loss{Sum: op.Broadcast(sum, g.Data("x").Shape()...)}
			}}, nn.Settings{Runtime: nn.Runtime{Float64: float64s}, Steps: steps, BatchSize: 9,
				Optimiser: c.optimiser, Rate: rate, WeightDecay: decay, Clip: clip})
			graphtest.Close(t, name, valuesOf(m), want, map[bool]float64{false: 1e-5, true: 1e-13}[float64s])
		}
	}
}

func TestTrainFindsTheLineOnAnyNumberOfCores(t *testing.T) {
	var first []float64
	for _, workers := range []int{1, 2, 5} {
		m := nn.NewLinear(nn.In{1}, 1)
		train(t, regression(m), nn.Settings{Runtime: nn.Runtime{Float64: true, Workers: workers}, Steps: 300, Rate: 0.1})
		graphtest.Close(t, "slope and offset", valuesOf(m), []float64{2, 1}, 1e-4)
		if first == nil {
			first = valuesOf(m)
		}
		graphtest.Close(t, "against one core", valuesOf(m), first, 1e-12)
	}
}

func TestSharingTheWorkChangesOnlyRounding(t *testing.T) {
	for name, c := range map[string]struct {
		widths         []int
		workers, piece int
		rows           []int // that the objective gets, in any order
	}{
		"pieces":                  {[]int{8, 1}, 2, 6, []int{4, 5, 6}},
		"few rows, large weights": {[]int{601, 530, 1}, 3, 0, []int{32}},
		"large weights in pieces": {[]int{601, 530, 1}, 2, 16, []int{16}},
		"no cap on the workers":   {[]int{8, 1}, math.MaxInt, 0, []int{4}},
	} {
		var rows []int
		fit := func(workers, piece int) []float64 {
			m := nn.NewMLP(nn.In{1}, nn.ReLU, c.widths...)
			p := regression(m)
			objective := p.Objective
			p.Piece, rows, p.Objective = piece, nil, func(g *nn.Graph) nn.Loss {
				rows = append(rows, op.Dim(g.Data("x"), 0))
				return objective(g)
			}
			report := train(t, p, nn.Settings{Runtime: nn.Runtime{Float64: true, Workers: workers}, Steps: 2, Optimiser: nn.SGD{}})
			return append(valuesOf(m), report.History[1].Loss, report.History[1].Validation)
		}
		want := fit(1, 0)
		graphtest.Close(t, name, fit(c.workers, c.piece), want, 1e-12)
		if slices.Sort(rows); !slices.Equal(slices.Compact(rows), c.rows) {
			t.Errorf("%s: the objective got %v rows, want %v", name, rows, c.rows)
		}
	}
}

func TestLargeParametersAreUpdatedWhole(t *testing.T) {
	m := nn.NewParam(nn.Constant(1), 150001)
	train(t, nn.Problem{Model: m, Data: line{8, 0}, Objective: func(g *nn.Graph) nn.Loss {
		return nn.Loss{Sum: op.Scale(g.Param(m), float64(op.Dim(g.Data("x"), 0)))}
	}}, nn.Settings{Runtime: nn.Runtime{Workers: 2}, Steps: 1, Optimiser: nn.SGD{}, Rate: 0.25, Clip: math.Inf(1)})
	graphtest.Close(t, "values", m.Values(), slices.Repeat([]float64{0.75}, 150001), 0)
}

func TestSeedDecidesTheResult(t *testing.T) {
	run := func(seed uint64) []float64 {
		m := noisyNetwork()
		train(t, regression(m), nn.Settings{Steps: 30, Seed: seed})
		return valuesOf(m)
	}
	if !slices.Equal(run(1), run(1)) || slices.Equal(run(1), run(2)) {
		t.Error("equal seeds must give equal results, and others must not")
	}
}

func TestFrozenParametersAndSeveralLosses(t *testing.T) {
	m := []*nn.Param{nn.NewParam(nn.Constant(0)), nn.NewParam(nn.Constant(0)), nn.NewParam(nn.Constant(0.1)), nn.NewStatistic([]float64{0.2})}
	nn.Unfreeze(m)
	nn.Freeze(m[2])
	train(t, nn.Problem{Model: m, Data: line{8, 0}, Objective: func(g *nn.Graph) nn.Loss {
		toward := func(x float64) *op.Node {
			sum := g.Full(0)
			for _, p := range m {
				sum = op.Add(sum, op.Square(op.Affine(g.Param(p), 1, -x)))
			}
			return sum
		}
		return nn.Loss{Sum: toward(1), Others: []nn.Term{{Sum: toward(-1), Params: m[1]}}}
	}}, nn.Settings{Steps: 300, Rate: 0.1})
	graphtest.Close(t, "trained", valuesOf(m[:2]), []float64{1, -1}, 1e-3)
	graphtest.Close(t, "frozen", valuesOf(m[2:]), []float64{0.1, 0.2}, 0)
}

type counting struct {
	line
	mu   sync.Mutex
	seen []int
}

func (d *counting) Load(b *nn.Batch, examples []int, src *sampling.Stream) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range examples {
		d.seen[e]++
	}
	return d.line.Load(b, examples, src)
}

func TestEachEpochSeesEachExampleOnce(t *testing.T) {
	p, data := regression(nn.NewLinear(nn.In{1}, 1)), &counting{line: line{21, 1}, seen: make([]int, 21)}
	p.Data, p.Validation = data, line{5, 1}
	train(t, p, nn.Settings{Steps: 7, BatchSize: 9})
	if !slices.Equal(data.seen, slices.Repeat([]int{3}, 21)) {
		t.Errorf("three epochs saw %v", data.seen)
	}
}

func TestDropoutAndSchedulesApplyToTrainingOnly(t *testing.T) {
	m := nn.NewParam(nn.Constant(0))
	var losses []float64
	report := train(t, nn.Problem{Model: m, Data: line{8, 0}, Whole: true, Objective: func(g *nn.Graph) nn.Loss {
		dropped := nn.Dropout(0.2).Apply(g, g.Full(1, 100000))
		// The mean square is 1/0.8 with dropout, and 1 without.
		return nn.Loss{Sum: g.Param(m), Count: g.Full(1), Report: op.Mul(op.Mean(op.Square(dropped)), g.Schedule(nn.Ramp(0.2, 0.5).Times(nn.Flat)))}
	}}, nn.Settings{Steps: 4, Callback: func(p nn.Progress) { losses = append(losses, p.Loss) }})
	graphtest.Close(t, "training", losses, []float64{0.25, 0.75, 1.25, 1.25}, 0.01)
	graphtest.Close(t, "validation", []float64{report.History[0].Validation}, []float64{1}, 1e-6)
}

// The validation data has a smaller slope, which training passes on its way.
func TestBestIsKeptAndPatienceEnds(t *testing.T) {
	m := nn.NewLinear(nn.In{1}, 1)
	m.Weights[0].Init, m.Bias.Init = nn.Constant(0), nn.Constant(1)
	p := regression(m)
	p.Validation = line{13, 1}
	report := train(t, p, nn.Settings{Steps: 1000, Rate: 0.01, ValidateEvery: 5, Patience: 3})
	if !report.StoppedEarly || report.Steps != report.Best.Step+15 {
		t.Errorf("stopped at step %d, with the best at %d", report.Steps, report.Best.Step)
	}
	graphtest.Close(t, "slope", m.Weights[0].Values(), []float64{1}, 0.03)
}

func TestBudgetEndsTraining(t *testing.T) {
	report := train(t, regression(noisyNetwork()), nn.Settings{Budget: 20 * time.Millisecond, Steps: math.MaxInt})
	if last := report.History[len(report.History)-1]; report.Elapsed < 20*time.Millisecond || last.Step != report.Steps {
		t.Errorf("got %+v", report)
	}
}

func TestResumeIsExact(t *testing.T) {
	for _, validation := range []nn.Dataset{nil, line{13, 1.5}} {
		s := nn.Settings{Steps: 90, BatchSize: 12, Rate: 0.05, WeightDecay: 0.1, Seed: 4, Runtime: nn.Runtime{Workers: 2}}
		run := func(stopAt int) (*nn.MLP, nn.Report, error) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			s.Callback = func(p nn.Progress) {
				if p.Step == stopAt {
					cancel()
				}
			}
			m := noisyNetwork()
			p := regression(m)
			p.Validation = validation
			report, err := nn.Train(ctx, p, s)
			report.Elapsed = 0
			return m, report, err
		}
		want, wantReport, err := run(-1)
		must(t, err)

		s.Checkpoint, s.Resume = filepath.Join(t.TempDir(), "run.npz"), true
		for _, stopAt := range []int{7, 40, 53} {
			m, report, err := run(stopAt)
			if !errors.Is(err, context.Canceled) || report.Steps != stopAt {
				t.Fatalf("stopped at step %d with %v, want step %d", report.Steps, err, stopAt)
			}
			stored, err := nn.Load[*nn.MLP](s.Checkpoint)
			must(t, err)
			graphtest.Close(t, "the checkpoint's model", valuesOf(stored), valuesOf(m), 0)
			s.Workers = 1 // the checkpoint knows how the batch was shared
		}
		for range 2 { // the second time there is nothing left to do
			got, report, err := run(-1)
			must(t, err)
			if !slices.Equal(valuesOf(got), valuesOf(want)) || !reflect.DeepEqual(report, wantReport) {
				t.Errorf("resumed: %+v\nin one go: %+v", report, wantReport)
			}
		}
		s.Seed++
		if _, _, err := run(-1); !errors.Is(err, ssm.ErrStored) {
			t.Errorf("another seed: got %v", err)
		}
	}
}

func TestResumeGoesOnValidatingAndRefusesOtherRuns(t *testing.T) {
	s := nn.Settings{Steps: 40, Checkpoint: filepath.Join(t.TempDir(), "run.npz"), Resume: true}
	train(t, regression(noisyNetwork()), s)
	s.Steps = 500
	if report := train(t, regression(noisyNetwork()), s); len(report.History) != 26 {
		t.Errorf("validated %d times", len(report.History))
	}
	otherData, otherModel := regression(noisyNetwork()), noisyNetwork()
	otherData.Data, otherModel.Activation = line{40, 3}, nn.ReLU
	for _, p := range []nn.Problem{otherData, regression(otherModel)} {
		if _, err := nn.Train(t.Context(), p, s); !errors.Is(err, ssm.ErrStored) || valuesOf(p.Model) != nil {
			t.Errorf("got %v and values %v", err, valuesOf(p.Model))
		}
	}
}

func TestDivergenceAtTheLastStep(t *testing.T) {
	m := nn.NewLinear(nn.In{1}, 1)
	_, err := nn.Train(t.Context(), regression(m), nn.Settings{Steps: 1, Optimiser: nn.SGD{}, Rate: 1000})
	if !errors.Is(err, nn.ErrDiverged) || m.Bias.Values()[0] != 0 {
		t.Errorf("got %v and a bias of %v", err, m.Bias.Values())
	}
}

func TestDivergenceKeepsTheBest(t *testing.T) {
	for name, rate := range map[string]float64{"overflow": 1e6, "growth": 1.2} {
		m := nn.NewLinear(nn.In{1}, 1)
		report, err := nn.Train(t.Context(), regression(m), nn.Settings{
			Steps: 200, Optimiser: nn.SGD{}, Rate: 1, Clip: math.Inf(1),
			Schedule: func(progress float64) float64 { return map[bool]float64{true: 0.3, false: rate}[progress < 0.25] },
		})
		if !errors.Is(err, nn.ErrDiverged) || !errors.Is(err, ssm.ErrNumerical) || report.Steps < 50 {
			t.Errorf("%s: got %v after %d steps", name, err, report.Steps)
		}
		graphtest.Close(t, name, valuesOf(m), []float64{2, 1}, 1e-3)
	}
}

func TestTrainRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		change func(p *nn.Problem, s *nn.Settings)
		want   error
	}{
		"no data":          {func(p *nn.Problem, _ *nn.Settings) { p.Data = line{} }, ssm.ErrData},
		"empty validation": {func(p *nn.Problem, _ *nn.Settings) { p.Validation = line{} }, ssm.ErrData},
		"NaN data":         {func(p *nn.Problem, _ *nn.Settings) { p.Data = line{3, math.NaN()} }, ssm.ErrNumerical},
		"all frozen":       {func(p *nn.Problem, _ *nn.Settings) { nn.Freeze(p.Model) }, ssm.ErrSettings},
		"NaN rate":         {func(_ *nn.Problem, s *nn.Settings) { s.Rate = math.NaN() }, ssm.ErrSettings},
		"momentum":         {func(_ *nn.Problem, s *nn.Settings) { s.Optimiser = nn.SGD{Momentum: 1} }, ssm.ErrSettings},
		"patience":         {func(_ *nn.Problem, s *nn.Settings) { s.Patience = 1 }, ssm.ErrSettings},
		"resume":           {func(_ *nn.Problem, s *nn.Settings) { s.Resume = true }, ssm.ErrSettings},
	} {
		p, s := regression(noisyNetwork()), nn.Settings{Steps: 1}
		c.change(&p, &s)
		if _, err := nn.Train(t.Context(), p, s); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSteadyStepsAllocateNothing(t *testing.T) {
	allocations := func(steps int) float64 {
		return testing.AllocsPerRun(2, func() { train(t, regression(noisyNetwork()), nn.Settings{Steps: steps, ValidateEvery: steps}) })
	}
	if perStep := (allocations(5100) - allocations(100)) / 5000; perStep > 0.5 {
		t.Errorf("%v allocations a step", perStep)
	}
}

// square is a user's own layer, which is not registered.
type square struct{ inner nn.Layer }

func (s square) Apply(g *nn.Graph, x ...*op.Node) *op.Node { return op.Square(s.inner.Apply(g, x...)) }

func TestSaveAndLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.npz")
	apply := func(m nn.Layer) []float64 {
		return eval(t, m, func(g *nn.Graph) *op.Node { return m.Apply(g, g.Full(0.5, 1, 1)) })
	}
	shared := noisyNetwork()
	nn.Freeze(shared.Layers[0])
	model := nn.Sequential{nn.Sum{shared, nn.Scaled{Layer: shared, Factor: 0.1}}, nn.Softsign, nn.Dropout(0.3)}
	want := apply(model)
	must(t, nn.Save(path, model))
	loaded, err := nn.Load[nn.Sequential](path)
	must(t, err)
	graphtest.Close(t, "loaded", apply(loaded), want, 0)
	if p := nn.Params(loaded); len(p) != 4 || !p[0].Frozen || p[2].Frozen || nn.Fingerprint(loaded) != nn.Fingerprint(model) {
		t.Errorf("sharing, freezing or the fingerprint changed: %v", p)
	}

	own := func(width int) nn.Sequential { return nn.Sequential{square{nn.NewLinear(nn.In{1}, width)}} }
	model = own(2)
	want = apply(model)
	must(t, nn.Save(path, model))
	if _, err := nn.Load[nn.Sequential](path); !errors.Is(err, ssm.ErrStored) || !strings.Contains(err.Error(), "LoadInto") {
		t.Errorf("a part that is not registered: got %v", err)
	}
	loaded = own(2)
	must(t, nn.LoadInto(path, loaded))
	graphtest.Close(t, "loaded into", apply(loaded), want, 0)

	other := own(3)
	if err := nn.LoadInto(path, other); !errors.Is(err, ssm.ErrStored) || valuesOf(other) != nil {
		t.Errorf("another shape: got %v", err)
	}
	if _, err := nn.Load[*nn.MLP](path); !errors.Is(err, ssm.ErrStored) {
		t.Errorf("another type: got %v", err)
	}
}

// Whichever byte of a checkpoint is changed or cut off, it gives an error or the right model.
func TestDamagedCheckpoint(t *testing.T) {
	path, m := filepath.Join(t.TempDir(), "model.npz"), noisyNetwork()
	randomise(t, m)
	must(t, nn.Save(path, m))
	whole, err := os.ReadFile(path)
	must(t, err)
	for i := 0; i < len(whole); i += 7 {
		changed := slices.Clone(whole)
		changed[i] ^= 0x10
		for _, damaged := range [][]byte{changed, whole[:i]} {
			must(t, os.WriteFile(path, damaged, 0o600))
			got, err := nn.Load[*nn.MLP](path)
			if err == nil && nn.Fingerprint(got) != nn.Fingerprint(m) || err != nil && !errors.Is(err, ssm.ErrStored) {
				t.Fatalf("byte %d: got %v", i, err)
			}
		}
	}
}
