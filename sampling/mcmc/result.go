package mcmc

import (
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// Result holds the chains of a run.
type Result struct {
	Chains []Chain
}

// Chain is one chain after its warm-up.
type Chain struct {
	// Draws has one draw a row, and LogProb the target's log density at each.
	Draws   *mat.Dense
	LogProb []float64
	// Acceptance is the mean of [Move.Acceptance], and StepSize the tuned step size.
	Acceptance, StepSize float64
	// Divergences and Truncations count the steps that [Move] marks so.
	Divergences, Truncations int
	// Evaluations counts the steps' calls of the target, warm-up included.
	Evaluations int
}

// Draws returns the draws of all chains, one a row, chain after chain.
func (r *Result) Draws() *mat.Dense {
	var all []float64
	for _, c := range r.Chains {
		for i := range c.Draws.RawMatrix().Rows {
			all = append(all, c.Draws.RawRowView(i)...)
		}
	}
	dim := r.Chains[0].Draws.RawMatrix().Cols
	return mat.NewDense(len(all)/dim, dim, all)
}

// Trace returns f of each draw, by chain, which is what [Summarise] takes.
func (r *Result) Trace(f func(x []float64) float64) [][]float64 {
	traces := make([][]float64, len(r.Chains))
	for i, c := range r.Chains {
		traces[i] = make([]float64, c.Draws.RawMatrix().Rows)
		for t := range traces[i] {
			traces[i][t] = f(c.Draws.RawRowView(t))
		}
	}
	return traces
}

// Divergences returns the number of divergent steps after warm-up in all chains.
func (r *Result) Divergences() (n int) {
	for _, c := range r.Chains {
		n += c.Divergences
	}
	return n
}

// Summary describes the draws of one quantity.
type Summary struct {
	Mean, StdDev float64
	// StdErr is the Monte Carlo error of Mean; see [StdErr].
	StdErr float64
	// These are the values of [RHat], [BulkESS] and [TailESS].
	RHat, BulkESS, TailESS float64
}

// Summary returns the summary of each variable.
func (r *Result) Summary() []Summary {
	summaries := make([]Summary, r.Chains[0].Draws.RawMatrix().Cols)
	for j := range summaries {
		summaries[j] = Summarise(r.Trace(func(x []float64) float64 { return x[j] }))
	}
	return summaries
}

// Summarise returns the summary of one quantity, given its draws in each chain.
func Summarise(chains [][]float64) Summary {
	s := Summary{StdErr: StdErr(chains)}
	s.Mean, s.StdDev = stat.MeanStdDev(slices.Concat(chains...), nil)
	r := rank(split(chains))
	s.RHat, s.BulkESS, s.TailESS = r.rHat(), ess(r.scores), r.tailESS()
	return s
}
