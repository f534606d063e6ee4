package distributed

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/ssm"
)

// sequenceIterator is a side input of keyed sequences.
type sequenceIterator = func(*string, *ssm.Sequence) bool

func init() {
	registerElement[Trial]()
	registerElement[order]()
	register.Emitter1[Trial]()
	register.Iter2[string, ssm.Sequence]()
	register.Function6x1(runTrial)
	register.Function2x1(better)
}

// Recipe is one choice of model and settings in a [Sweep]. Implement it on a type whose
// exported fields are what you vary, and pass that to gob.Register in an init function.
type Recipe interface {
	// Build returns a new model, and the settings to train it with. The sweep sets
	// their Seed and Validation; the seed is given for the name of a Checkpoint.
	Build(seed uint64) (*inference.Model, inference.Settings, error)
}

// SweepSettings lists the trials of a [Sweep]: each recipe with each seed.
type SweepSettings struct {
	Recipes []Recipe
	// Seeds is nil for the one seed 0.
	Seeds []uint64
	// Validation, unless it is the zero value, is a KV<string, ssm.Sequence>.
	Validation beam.PCollection
}

// Trial is one run of [inference.Fit].
type Trial struct {
	// Recipe is an index into [SweepSettings.Recipes].
	Recipe int
	Seed   uint64
	Report nn.Report
	Model  Checkpoint
}

// Sweep trains a model for each recipe and seed on a bounded KV<string, ssm.Sequence>,
// which must fit in a worker's memory. Its results are of type [Trial].
//
// A trial gets the sequences in the order of their keys, and one core unless its
// settings name more. So it is the run of Fit with Workers 1 on one machine.
//
// A trial that fails is a failure under a key such as "recipe 2, seed 7". A sequence
// that does not suit a recipe's model is left out, and is a failure once for that recipe.
func Sweep(s beam.Scope, train beam.PCollection, settings SweepSettings) (out Output, err error) {
	s, validation := s.Scope("latent.Sweep"), settings.Validation
	if !validation.IsValid() {
		validation, err = Create(s, nil)
	}
	if err := cmp.Or(err, checkDataSet(train), checkDataSet(validation)); err != nil {
		return out, err
	}
	orders, err := settings.orders()
	if err != nil {
		return out, err
	}
	out.Results, out.Failures = beam.ParDo2(s, runTrial, beam.Reshuffle(s, beam.CreateList(s, orders)), beam.SideInput{Input: train}, beam.SideInput{Input: validation})
	return out, nil
}

// order asks a worker for a trial.
type order struct {
	Index     int
	Recipe    []byte
	Seed      uint64
	Validated bool
	// Reports says that this trial reports the sequences that its recipe leaves out.
	Reports bool
}

func (s SweepSettings) orders() (orders []order, err error) {
	if len(s.Seeds) == 0 {
		s.Seeds = []uint64{0}
	}
	if len(s.Recipes) == 0 || slices.Contains(s.Recipes, nil) {
		return nil, fmt.Errorf("%w: a sweep needs recipes, and none may be nil", ssm.ErrSettings)
	}
	for i, recipe := range s.Recipes {
		packed, err := pack(recipe)
		if err != nil {
			return nil, fmt.Errorf("recipe %d: %w", i, err)
		}
		for k, seed := range s.Seeds {
			orders = append(orders, order{i, packed, seed, s.Validation.IsValid(), k == 0})
		}
	}
	return orders, nil
}

func runTrial(ctx context.Context, o order, train, validation sequenceIterator, emit func(Trial), fail func(string, Failure)) error {
	// Reading stays outside the guard: Beam panics if it fails, to try the bundle again.
	data, err := collect(train)
	if err != nil {
		return err
	}
	held, err := collect(validation)
	if err != nil {
		return err
	}
	unsuitable := map[*keyed]error{}
	trial, trialErr := guarded(func() (Trial, error) { return o.fit(ctx, data, held, unsuitable) })
	for k, cause := range unsuitable {
		if o.Reports {
			err = cmp.Or(err, leaveOut(ctx, k.Key, fmt.Errorf("recipe %d: %w", o.Index, cause), fail))
		}
	}
	if trialErr != nil {
		return leaveOut(ctx, fmt.Sprintf("recipe %d, seed %d", o.Index, o.Seed), trialErr, fail)
	}
	emit(trial)
	return err
}

// collect returns sequences in an order that does not depend on the runner: by key, and
// those with the same key by their contents.
func collect(next sequenceIterator) (all []*keyed, err error) {
	for k := new(keyed); next(&k.Key, &k.Sequence); k = new(keyed) {
		all = append(all, k)
	}
	contents := func(k *keyed) []byte {
		data, encodeErr := encode(k)
		err = cmp.Or(err, encodeErr)
		return data
	}
	slices.SortFunc(all, func(a, b *keyed) int {
		if a.Key != b.Key {
			return cmp.Compare(a.Key, b.Key)
		}
		return bytes.Compare(contents(a), contents(b))
	})
	return all, err
}

// fit runs the trial, and notes the sequences that it leaves out.
func (o order) fit(ctx context.Context, train, validation []*keyed, unsuitable map[*keyed]error) (Trial, error) {
	recipe, err := decode[Recipe](o.Recipe)
	if err != nil {
		return Trial{}, err
	}
	model, settings, err := recipe.Build(o.Seed)
	if err == nil {
		err = model.Check()
	}
	if err != nil {
		return Trial{}, err
	}
	suitable := func(all []*keyed) (data ssm.Sequences) {
		for _, k := range all {
			if err := model.Generative.CheckSequence(k.Sequence); err != nil {
				unsuitable[k] = err
			} else {
				data = append(data, k.Sequence)
			}
		}
		return data
	}
	if o.Validated {
		settings.Validation = suitable(validation)
	}
	settings.Training.Seed, settings.Training.Workers = o.Seed, cmp.Or(settings.Training.Workers, 1)
	report, err := inference.Fit(ctx, model, suitable(train), settings)
	if err != nil {
		return Trial{}, err
	}
	var checkpoint bytes.Buffer
	err = nn.Write(&checkpoint, model)
	return Trial{o.Index, o.Seed, report, checkpoint.Bytes()}, err
}

// Best reduces trials to the one with the least validation loss. That is a fair choice
// among recipes with the same bound and window; score other models with [Score].
func Best(s beam.Scope, trials beam.PCollection) beam.PCollection {
	return beam.Combine(s.Scope("latent.Best"), better, trials)
}

func better(a, b Trial) Trial {
	if cmp.Or(cmp.Compare(a.Report.Best.Validation, b.Report.Best.Validation), cmp.Compare(a.Recipe, b.Recipe), cmp.Compare(a.Seed, b.Seed)) <= 0 {
		return a
	}
	return b
}
