package main

import (
	"github.com/latent/latent/inference/kalman"
)

func init() {
	kinds["kalman"] = smoother(kalman.Automatic)
	kinds["ekf"] = smoother(kalman.Extended)
	kinds["ukf"] = smoother(kalman.Unscented)
	refusals["singular_innovation"] = kalman.ErrImpossible
}

func smoother(method kalman.Method) func(question) (answer, error) {
	return func(q question) (answer, error) {
		var inputs sequenceSpec
		settings := kalman.Settings{Method: method, Sigma: &kalman.SigmaPoints{Alpha: 1}}
		if err := q.decode(&inputs, settings.Sigma); err != nil {
			return nil, err
		}
		seq := inputs.sequence()
		model, err := q.Model.gaussian(seq)
		if err != nil {
			return nil, err
		}
		filtered, err := kalman.Run(model, seq, settings)
		if err != nil {
			return nil, err
		}
		posterior, err := kalman.NewPosterior(model, seq, settings)
		if err != nil {
			return nil, err
		}
		smoothed, err := posterior.Smoothed()
		if err != nil {
			return nil, err
		}
		lagOne, err := posterior.LagOne()
		covs := make([]matrix, len(lagOne))
		for t, cov := range lagOne {
			covs[t] = matrixOf(cov)
		}
		a := answer{"loglik": filtered.LogLik, "lag_one_covs": covs}
		a.addMarginals("filtered", &filtered.Marginals)
		a.addMarginals("smoothed", &smoothed.Marginals)
		return a, err
	}
}

func (a answer) addMarginals(stage string, m *kalman.Marginals) {
	covs := make([]matrix, m.Len())
	for t := range covs {
		covs[t] = matrixOf(m.Covariance(t))
	}
	a[stage+"_means"], a[stage+"_covs"] = matrixOf(m.Mean()), covs
}
