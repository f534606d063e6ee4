package ssm

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling/vec"
)

// JointLogProb returns ln p(states, observations) for one sequence and its states
// (T×State), with missing entries marginalised out. The model needs all three
// densities. One with feedback needs every observation but the last to be complete.
func JointLogProb(m Model, seq Sequence, states *mat.Dense) (float64, error) {
	scorer, ok := m.(interface {
		InitialScorer
		TransitionScorer
		EmissionScorer
	})
	if !ok {
		return 0, fmt.Errorf("%w: a joint density needs an InitialScorer, a TransitionScorer and an EmissionScorer, and %T is not all three", ErrCapability, m)
	}
	d := m.Dims()
	if err := seq.Check(d); err != nil {
		return 0, err
	}
	if err := checkPopulation(states, seq.Len(), d.State); err != nil {
		return 0, err
	}
	var z, before, observed mat.Dense
	sum, terms := 0.0, make([]float64, 2)
	for t := range seq.Len() {
		before, z = z, vec.View(states.RawRowView(t), 1)
		step := d.EmissionStep(seq.Step(t))
		var err error
		switch {
		case t == 0:
			err = scorer.InitialLogProb(terms[:1], &z, step)
		case !d.Feedback:
			err = scorer.TransitionLogProb(terms[:1], &z, &before, seq.Step(t-1))
		case slices.ContainsFunc(seq.X.RawRowView(t-1), math.IsNaN):
			err = fmt.Errorf("%w: a transition density, because the observation that it reads has gaps", ErrCapability)
		default:
			from := seq.Step(t - 1)
			observed, from.Observed = vec.View(seq.X.RawRowView(t-1), 1), &observed
			err = scorer.TransitionLogProb(terms[:1], &z, &before, from)
		}
		if err == nil {
			err = scorer.EmissionLogProb(terms[1:], seq.X.RawRowView(t), &z, step)
		}
		if sum += terms[0] + terms[1]; err == nil && !(sum < math.Inf(1)) {
			err = fmt.Errorf("%w: the log densities of the state and the observation are %v", ErrNumerical, terms)
		}
		if err != nil {
			return 0, fmt.Errorf("step %d: %w", t, err)
		}
	}
	return sum, nil
}
