package online

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
)

// Verdict is what a [Calibration] makes of a reading.
type Verdict struct {
	// Surprise is what [Filter.Observe] returns.
	Surprise float64
	Alarm    bool
}

const (
	// slack times the calibrated rate is the chance above which a surprise is common.
	// It keeps the second test from overruling the threshold while no data is missing.
	slack = 2
	// A particle filter compares a reading with so many simulated ones.
	fewestRivals, mostRivals = 20, 200
)

// Judge is [Filter.Observe], and decides whether x raises an alarm. That takes a surprise
// which is [Calibration.Above] the threshold, and also rare under the prediction at hand.
// A prediction is wide at a stream's start and after a gap, and then the surprise of
// every reading is high.
func (f *Filter) Judge(c Calibration, x []float64, u ...float64) (Verdict, error) {
	if err := c.check(f.dims); err != nil {
		return Verdict{}, err
	}
	var predicted sampling.Weighted
	if f.sampled != nil {
		predicted = f.sampled.Belief()
	}
	surprise, update, err := f.observe(x, u)
	v := Verdict{surprise, err == nil && c.Above(x, surprise)}
	switch {
	case !v.Alarm || math.IsInf(surprise, 1):
	case f.gaussian != nil:
		v.Alarm = chanceOf(update) <= slack*c.Rate
	default:
		v.Alarm = !f.isCommon(predicted, x, u, surprise, slack*c.Rate)
	}
	return v, err
}

// chanceOf returns the probability of a surprise at least as high, which is a tail of χ².
func chanceOf(u kalman.Update) float64 {
	if u.Observed == 0 {
		return 1
	}
	return mathext.GammaIncRegComp(float64(u.Observed)/2, u.Mahalanobis*u.Mahalanobis/2)
}

// isCommon reports whether more than the given share of readings, simulated from the
// predicted particles with the gaps of x, are as surprising as x. Each is scored without
// the particle that it came from, so that too few particles overstate its surprise as
// they do that of x. A model that fails here does not excuse x.
func (f *Filter) isCommon(predicted sampling.Weighted, x, u []float64, surprise, share float64) bool {
	step, src := ssm.Step{Index: f.Step(), Control: u}, new(sampling.NewStream(^f.seed).Fork(uint64(f.Step())))
	parents := make([]int, mostRivals)
	if sampling.Categorical.Resample(parents, predicted.Weights, src) != nil {
		return false
	}
	src.Shuffle(parents)
	states, rivals := mat.NewDense(mostRivals, f.dims.State, nil), mat.NewDense(mostRivals, f.dims.Obs, nil)
	vec.Gather(states, predicted.Points, parents)
	if f.model.SampleEmission(rivals, states, step, src) != nil {
		return false
	}
	logWeights, terms := make([]float64, len(predicted.Weights)), make([]float64, len(predicted.Weights))
	vec.Log(logWeights, predicted.Weights)
	higher, least, most := 0.0, math.Inf(1), math.Inf(-1)
	for k, parent := range parents {
		rival := rivals.RawRowView(k)
		for j, v := range x {
			if math.IsNaN(v) {
				rival[j] = v
			}
		}
		if f.model.(ssm.EmissionScorer).EmissionLogProb(terms, rival, predicted.Points, step) != nil {
			return false
		}
		floats.Add(terms, logWeights)
		terms[parent] = math.Inf(-1)
		s := math.Inf(1) // if no other particle can explain it
		if logSum, err := sampling.Normalize(terms, terms); err == nil {
			s = math.Log1p(-predicted.Weights[parent]) - logSum
		} else if !errors.Is(err, sampling.ErrZeroWeights) {
			return false
		}
		if s >= surprise {
			higher++
		}
		if higher > share*mostRivals {
			return true
		}
		// A gross fault, which may last, need not wait for all rivals.
		if least, most = min(least, s), max(most, s); k >= fewestRivals && surprise > most+3*(most-least) {
			break
		}
	}
	return false
}
