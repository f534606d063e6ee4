package nn

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/latent/latent/internal/archive"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/ssm"
)

// The folders of a checkpoint that hold a run's tensors.
const bestFolder = "training/best/"

var stateFolders = [...]string{"training/current/", "training/moment1/", "training/moment2/"}

func (t *trainer) tensors() [len(stateFolders)][]plan.Floats {
	return [...][]plan.Floats{t.weights.values, t.moments[0], t.moments[1]}
}

// save writes the checkpoint, if there is to be one. Its model is the one that Train would return now.
func (t *trainer) save() error {
	if t.settings.Checkpoint == "" {
		return nil
	}
	model := t.best
	if t.problem.Validation == nil {
		t.weights.store()
		model = t.values()
	}
	var arrays []archive.Array
	for i, p := range t.weights.params {
		arrays = append(arrays, archive.Array{Name: modelFolder + p.Name, Shape: p.shape, Float64: model[i]})
		if !p.Trainable() {
			continue
		}
		arrays = append(arrays, archive.Array{Name: bestFolder + p.Name, Shape: p.shape, Float64: t.best[i]})
		for j, all := range t.tensors() {
			values := make([]float64, p.size())
			all[i].Get(values, 0)
			arrays = append(arrays, archive.Array{Name: stateFolders[j] + p.Name, Shape: p.shape, Float64: values})
		}
	}
	d := describe(t.problem.Model)
	d.Training = &t.trainingState
	return write(t.settings.Checkpoint, d, arrays)
}

// resume takes up the run in the checkpoint, if there is one. It changes the model only if it can.
func (t *trainer) resume(p Problem, s Settings) (resumed bool, err error) {
	c, err := read(s.Checkpoint)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case c.Training == nil || c.Training.Shards < 1 || c.Training.Shards > s.BatchSize:
		return false, fmt.Errorf("%w: %s holds no state of training", ssm.ErrStored, s.Checkpoint)
	case c.Training.Identity != t.Identity:
		return false, fmt.Errorf("%w: %s is of another run: it has %+v, not %+v", ssm.ErrStored, s.Checkpoint, c.Training.Identity, t.Identity)
	}
	params := Params(p.Model)
	for _, param := range params {
		for _, folder := range append(stateFolders[:], bestFolder) {
			if err := c.check(folder, param); param.Trainable() && err != nil {
				return false, err
			}
		}
	}
	if err := c.fill(params); err != nil {
		return false, err
	}
	t.trainingState, t.started = *c.Training, t.started.Add(-c.Training.Report.Elapsed)
	t.Report.StoppedEarly = s.Patience > 0 && t.Stale >= s.Patience
	if err := t.equip(p, s); err != nil {
		return false, err
	}
	t.best = t.values()
	for i, param := range params {
		if param.Trainable() {
			t.best[i] = c.arrays[bestFolder+param.Name].Float64
			for j, all := range t.tensors() {
				all[i].Set(0, c.arrays[stateFolders[j]+param.Name].Float64)
			}
		}
	}
	return true, nil
}
