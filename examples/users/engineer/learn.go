package main

import (
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"time"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/online"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

const (
	period         = time.Minute
	falseAlarmRate = 0.01

	modelFile, calibrationFile, streamsFile = "model.npz", "calibration.json", "streams.npz"
)

// learn fits a model to the first half of each pump's history, and calibrates it on the second.
func learn(ctx context.Context, history, folder string) error {
	table, err := seqio.ReadFile(history, seqio.Options{ID: "pump", Observations: []string{"pressure", "flow"}, Interval: period})
	if err != nil {
		return err
	}
	var train, validation ssm.Sequences
	for _, seq := range table.Sequences {
		half := seq.Len() / 2
		train, validation = append(train, seq.Slice(0, half)), append(validation, seq.Slice(half, seq.Len()))
	}
	start, err := kalman.Guess(train, 2)
	if err != nil {
		return err
	}
	fit, err := kalman.EM(ctx, start, train, kalman.EMSettings{Iterations: 30})
	if err != nil {
		return err
	}
	calibration, err := online.Calibrate(ctx, fit.Model, validation, falseAlarmRate, online.Settings{})
	if err != nil {
		return err
	}
	if err := seqio.WriteFile(filepath.Join(folder, calibrationFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(calibration) }); err != nil {
		return err
	}
	return seqio.WriteFile(filepath.Join(folder, modelFile), func(w io.Writer) error { return kalman.SaveModel(w, fit.Model) })
}
