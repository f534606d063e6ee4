package distributed

import (
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/internal/systems"
	"github.com/latent/latent/ssm"
)

// In a pipeline such a sequence is left out at the start, so this test calls the steps itself.
func TestALaterFailureKeepsTheLastGoodModel(t *testing.T) {
	model, err := NewLinear(systems.Rotating())
	if err != nil {
		t.Fatal(err)
	}
	state := emState{Fitted{Model: model, LogLiks: []float64{-1}}, model}
	b := batch{[]string{"good", "huge"}, []ssm.Sequence{{X: mat.NewDense(1, 2, nil)}, {X: mat.NewDense(1, 2, []float64{0, math.MaxFloat64})}}}
	err = new(expectFn).ProcessElement(t.Context(), b, state, func(emitted share) {
		state = new(maximiseFn).ProcessElement(t.Context(), state, func(s *share) bool {
			*s = emitted
			return true
		})
	})
	if f := state.Fitted.Failure; err != nil || state.Next != nil || string(state.Fitted.Model) != string(model) ||
		f == nil || !errors.Is(f, ssm.ErrNumerical) || !strings.Contains(f.Message, `iteration 1: "huge"`) {
		t.Errorf("the errors are %v and %v, want the last good model and the sequence's key", err, f)
	}
}
