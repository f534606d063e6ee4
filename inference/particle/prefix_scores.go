package particle

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/latent/latent/ssm"
)

// Scores says how good the forecasts of [Evaluate] were, in the data's units.
type Scores struct {
	// Forecasts counts the forecasts.
	Forecasts int
	// LogLik is the mean log density of a whole future given its prefix. A filter
	// estimates it, and tends to be too low if it has too few particles.
	LogLik float64
	// CRPS is the mean of [CRPS] over the observed entries of the futures.
	CRPS float64
	// Coverage is the share of those entries inside the central interval, its ends
	// included. For real values, a calibrated model's is [PrefixSettings.Level].
	Coverage float64
	// Leads[k] has the scores of the step that is k+1 after a prefix.
	Leads []LeadScores
}

// LeadScores are the scores at one distance from the prefix. One that no
// observation went into is NaN.
type LeadScores struct {
	// LogLik is the mean log density of the step's observation given the prefix alone.
	LogLik float64
	// CRPS and Coverage have an entry for each column.
	CRPS, Coverage []float64
}

// CRPS returns the continuous ranked probability score, E|X - x| - E|X - X'|/2, of
// the forecast that gives each sample the same weight. Lower is better, and for
// one sample it is the absolute error. It panics without samples.
func CRPS(samples []float64, x float64) float64 {
	if len(samples) == 0 {
		panic("particle: the CRPS of no samples")
	}
	return sortedCRPS(slices.Sorted(slices.Values(samples)), x)
}

// sortedCRPS sums the quantile losses of the samples, in which nothing cancels.
func sortedCRPS(sorted []float64, x float64) float64 {
	n, sum := float64(len(sorted)), 0.0
	for i, v := range sorted {
		if below := float64(i) + 0.5; v < x {
			sum += (x - v) * below
		} else {
			sum += (v - x) * (n - below)
		}
	}
	return 2 * sum / (n * n)
}

// scoreTally holds the sums of which [Scores] are the means.
type scoreTally struct {
	forecasts int
	logLik    float64
	leads     []leadTally
}

type leadTally struct {
	steps, logLik          float64
	entries, crps, covered []float64 // by column
}

// extend makes room for a horizon.
func (t *scoreTally) extend(horizon, columns int) {
	for len(t.leads) < horizon {
		t.leads = append(t.leads, leadTally{entries: make([]float64, columns), crps: make([]float64, columns), covered: make([]float64, columns)})
	}
}

func (t *scoreTally) merge(other *scoreTally) {
	t.forecasts += other.forecasts
	t.logLik += other.logLik
	for k, from := range other.leads {
		t.extend(k+1, len(from.entries))
		lead := &t.leads[k]
		lead.steps += from.steps
		lead.logLik += from.logLik
		floats.Add(lead.entries, from.entries)
		floats.Add(lead.crps, from.crps)
		floats.Add(lead.covered, from.covered)
	}
}

// scores uses up the tally.
func (t *scoreTally) scores() (*Scores, error) {
	s, entries := &Scores{Forecasts: t.forecasts, LogLik: t.logLik / float64(t.forecasts)}, 0.0
	for _, lead := range t.leads {
		entries += floats.Sum(lead.entries)
		s.CRPS += floats.Sum(lead.crps)
		s.Coverage += floats.Sum(lead.covered)
		floats.Div(lead.crps, lead.entries)
		floats.Div(lead.covered, lead.entries)
		s.Leads = append(s.Leads, LeadScores{lead.logLik / lead.steps, lead.crps, lead.covered})
	}
	if entries == 0 {
		return nil, fmt.Errorf("%w: nothing is observed after the prefixes", ssm.ErrData)
	}
	if math.IsInf(s.CRPS, 0) {
		return nil, fmt.Errorf("%w: the CRPS overflows", ssm.ErrNumerical)
	}
	s.CRPS, s.Coverage = s.CRPS/entries, s.Coverage/entries
	return s, nil
}
