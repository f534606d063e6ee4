package main

import (
	"context"
	"fmt"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

func init() { kinds["em"], kinds["mle"] = solveEM, solveML }

var parameterNames = map[string]kalman.Parameters{
	"A": kalman.TransitionState, "B": kalman.TransitionControl, "b": kalman.TransitionOffset, "Q": kalman.TransitionCov,
	"H": kalman.EmissionState, "D": kalman.EmissionControl, "d": kalman.EmissionOffset, "R": kalman.EmissionCov,
	"m1": kalman.InitialMean, "P1": kalman.InitialCov,
}

// fitting is a case of kind em or mle.
type fitting struct {
	start      *ssm.LinearGaussian
	seqs       []ssm.Sequence
	learn      kalman.Parameters
	iterations int
}

func (q question) fitting() (f fitting, err error) {
	var inputs struct {
		sequenceSpec
		Sequences []sequenceSpec `json:"sequences"`
	}
	var options struct {
		Learn      []string `json:"learn"`
		Iterations int      `json:"iterations"`
	}
	if err := q.decode(&inputs, &options); err != nil {
		return f, err
	}
	if len(inputs.Sequences) == 0 {
		inputs.Sequences = []sequenceSpec{inputs.sequenceSpec}
	}
	for _, s := range inputs.Sequences {
		f.seqs = append(f.seqs, s.sequence())
	}
	for _, name := range options.Learn {
		p, ok := parameterNames[name]
		if !ok {
			return f, fmt.Errorf("there is no parameter %q", name)
		}
		f.learn |= p
	}
	f.iterations = options.Iterations
	f.start, err = ssm.NewLinearGaussian(q.Model.system(f.seqs[0]))
	return f, err
}

func solveEM(q question) (answer, error) {
	f, err := q.fitting()
	if err != nil {
		return nil, err
	}
	r, err := kalman.EM(context.Background(), f.start, f.seqs, kalman.EMSettings{Learn: f.learn, Iterations: f.iterations, Tolerance: -1})
	if err != nil {
		return nil, err
	}
	return answer{"logliks": r.LogLiks, "loglik": r.LogLiks[len(r.LogLiks)-1], "model": describe(r.Model)}, nil
}

func solveML(q question) (answer, error) {
	f, err := q.fitting()
	if err != nil {
		return nil, err
	}
	build, start, err := kalman.Parametrise(f.start, f.learn)
	if err != nil {
		return nil, err
	}
	r, err := kalman.MaximumLikelihood(context.Background(), build, start, f.seqs, kalman.MLSettings{})
	if err != nil {
		return nil, err
	}
	return answer{"loglik": r.LogLik, "model": describe(r.Model.(*ssm.LinearGaussian))}, nil
}

func describe(model *ssm.LinearGaussian) answer {
	s := model.System()
	a := answer{"m1": s.InitialMean, "P1": matrixOf(s.InitialCov)}
	for letters, part := range map[string]ssm.Affine{"ABbQ": s.Transition, "HDdR": s.Emission} {
		a[letters[:1]], a[letters[2:3]], a[letters[3:]] = matrixOf(part.State), part.Offset, matrixOf(part.Cov)
		if part.Control != nil {
			a[letters[1:2]] = matrixOf(part.Control)
		}
	}
	return a
}
