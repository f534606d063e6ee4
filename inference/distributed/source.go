package distributed

import (
	"bytes"
	"encoding/gob"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/ssm"
)

func init() {
	gob.Register(Checkpoint(nil))
	gob.Register(Linear(nil))
}

// Source is a model in a form that can travel to the workers, each of which opens it.
// For a model that no file can hold, such as one with functions, implement it on a
// type with exported fields, and pass that to [gob.Register] in an init function.
type Source interface {
	Open() (ssm.Model, error)
}

// Checkpoint is the contents of a file that nn.Save or [inference.Fit] wrote.
type Checkpoint []byte

// Model returns the model in the checkpoint.
func (c Checkpoint) Model() (*inference.Model, error) {
	return nn.Read[*inference.Model](bytes.NewReader(c))
}

// Open implements [Source].
func (c Checkpoint) Open() (ssm.Model, error) {
	model, err := c.Model()
	if err != nil {
		return nil, err
	}
	return model.SSM()
}

// Linear is the contents of a file that [kalman.SaveModel] wrote.
type Linear []byte

// NewLinear returns a model in its saved form.
func NewLinear(model *ssm.LinearGaussian) (Linear, error) {
	var file bytes.Buffer
	err := kalman.SaveModel(&file, model)
	return file.Bytes(), err
}

// Model returns the model in the file.
func (l Linear) Model() (*ssm.LinearGaussian, error) { return kalman.LoadModel(bytes.NewReader(l)) }

// Open implements [Source].
func (l Linear) Open() (ssm.Model, error) { return l.Model() }
