package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

func init() {
	kinds["resample"], kinds["pf"] = solveResampling, solveParticleFilter
	refusals["zero_weights"] = sampling.ErrZeroWeights
}

func resamplerNamed(name string) (sampling.Resampler, error) {
	for r := sampling.Systematic; r <= sampling.Categorical; r++ {
		if r.String() == name {
			return r, nil
		}
	}
	return 0, fmt.Errorf("there is no resampler %q", name)
}

type weightsSpec struct {
	Weights    []float64  `json:"weights"`
	LogWeights []*float64 `json:"log_weights"` // null is -Inf
	Offsets    []float64  `json:"offsets"`
}

func (s weightsSpec) linear() ([]float64, error) {
	if s.LogWeights == nil {
		return s.Weights, nil
	}
	weights := make([]float64, len(s.LogWeights))
	for i, v := range s.LogWeights {
		if weights[i] = math.Inf(-1); v != nil {
			weights[i] = *v
		}
	}
	_, err := sampling.Normalize(weights, weights)
	return weights, err
}

func solveResampling(q question) (answer, error) {
	var inputs weightsSpec
	options := struct {
		Method  string `json:"method"`
		Repeats int    `json:"repeats"`
	}{Repeats: 1}
	if err := q.decode(&inputs, &options); err != nil {
		return nil, err
	}
	resampler, err := resamplerNamed(options.Method)
	if err != nil {
		return nil, err
	}
	weights, err := inputs.linear()
	if err != nil {
		return nil, err
	}
	n, src := len(weights), sampling.NewStream(0)
	least, most, mean := slices.Repeat([]int{n}, n), make([]int, n), make([]float64, n)
	for range options.Repeats {
		drawn, counts := make([]int, n), make([]int, n)
		if err := resampler.Resample(drawn, weights, src); err != nil {
			return nil, err
		}
		for _, i := range drawn {
			counts[i]++
		}
		for i, count := range counts {
			least[i], most[i] = min(least[i], count), max(most[i], count)
			mean[i] += float64(count) / float64(options.Repeats)
		}
	}
	indices := make([][]int, len(inputs.Offsets))
	for k, offset := range inputs.Offsets {
		indices[k] = make([]int, n)
		if err := sampling.SystematicAt(indices[k], weights, offset); err != nil {
			return nil, err
		}
	}
	return answer{"min_counts": least, "max_counts": most, "mean_counts": mean, "indices": indices}, nil
}

func solveParticleFilter(q question) (answer, error) {
	var inputs sequenceSpec
	var options struct {
		Particles int     `json:"particles"`
		Method    string  `json:"method"`
		Threshold float64 `json:"ess_threshold"`
	}
	if err := q.decode(&inputs, &options); err != nil {
		return nil, err
	}
	seq := inputs.sequence()
	model, err := q.Model.simulable(seq)
	if err != nil {
		return nil, err
	}
	s := particle.Settings{Particles: options.Particles, Criterion: sampling.ESSBelow(options.Threshold), History: true}
	if s.Resampler, err = resamplerNamed(options.Method); err != nil {
		return nil, err
	}
	estimate, err := particle.Run(context.Background(), model, seq, s)
	if err != nil {
		return nil, err
	}
	history, err := estimate.Filter.History()
	if err != nil {
		return nil, err
	}
	covs := make([]matrix, seq.Len())
	for t := range covs {
		covs[t] = matrixOf(history.Filtered(t).Covariance())
	}
	return answer{"loglik": estimate.LogLik, "filtered_means": matrixOf(estimate.Mean()), "filtered_covs": covs}, nil
}

// simulable returns a model of any family, for the data seq.
func (m modelSpec) simulable(seq ssm.Sequence) (ssm.Model, error) {
	switch m.Family {
	case "stochastic_volatility":
		model, err := ssm.NewStochasticVolatility(m.Params["mu"], m.Params["rho"], m.Params["sigma"])
		if err != nil {
			return nil, err
		}
		first, err := sampling.NewMultiNormal(m.M1, m.P1.sym())
		return startedVolatility{model, first}, err
	case "uniform_noise":
		s := m.system(seq)
		s.Emission.Cov = mat.NewSymDense(len(m.H), nil)
		model, err := ssm.NewLinearGaussian(s)
		return uniformNoise{model, m.Params["half_width"]}, err
	}
	return m.gaussian(seq)
}

// startedVolatility is stochastic volatility that need not start stationary.
type startedVolatility struct {
	*ssm.StochasticVolatility
	first *sampling.MultiNormal
}

func (m startedVolatility) SampleInitial(dst *mat.Dense, _ ssm.Step, src *sampling.Stream) error {
	m.first.Rand(dst, src)
	return nil
}

// uniformNoise scores the observations of a noiseless linear emission by a box around them.
type uniformNoise struct {
	*ssm.LinearGaussian
	halfWidth float64
}

func (m uniformNoise) EmissionLogProb(dst, x []float64, z *mat.Dense, step ssm.Step) error {
	means := mat.NewDense(len(dst), len(x), nil)
	if err := m.EmissionMoments(means, nil, z, step); err != nil {
		return err
	}
	clear(dst)
	for i := range dst {
		for j, v := range x {
			if miss := math.Abs(v - means.At(i, j)); miss > m.halfWidth {
				dst[i] = math.Inf(-1)
			} else if !math.IsNaN(v) {
				dst[i] -= math.Log(2 * m.halfWidth)
			}
		}
	}
	return nil
}
