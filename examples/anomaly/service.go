package main

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/latent/latent/inference/online"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

// service is all that outlasts a process: its settings and the names of its files.
type service struct {
	name                 string
	modelFile, stateFile string
	readModel            func(io.Reader) (ssm.Model, error)
	filter               online.Settings
}

// start loads the model and, if asked to, the streams' saved state.
func (s service) start(resume bool) (*online.Monitor, error) {
	file, err := os.ReadFile(s.modelFile)
	if err != nil {
		return nil, err
	}
	model, err := s.readModel(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	monitor, err := online.NewMonitor(model, online.MonitorSettings{Filter: s.filter})
	if err != nil || !resume {
		return monitor, err
	}
	if file, err = os.ReadFile(s.stateFile); err != nil {
		return nil, err
	}
	return monitor, monitor.Restore(bytes.NewReader(file))
}

// scoreDay returns the surprises of a day, by detector and step. Each five minutes'
// readings arrive together, in no fixed order. A restart comes at noon.
func (s service) scoreDay(ctx context.Context, detectors ssm.Sequences, restart bool) ([][]float64, error) {
	monitor, err := s.start(false)
	if err != nil {
		return nil, err
	}
	surprises := make([][]float64, len(detectors))
	for d := range surprises {
		surprises[d] = make([]float64, stepsPerDay)
	}
	for t := range stepsPerDay {
		if restart && t == stepsPerDay/2 {
			if err := seqio.WriteFile(s.stateFile, monitor.Save); err != nil {
				return nil, err
			}
			if monitor, err = s.start(true); err != nil {
				return nil, err
			}
		}
		var readers errgroup.Group
		readers.SetLimit(runtime.GOMAXPROCS(0))
		for d, day := range detectors {
			readers.Go(func() (err error) {
				surprises[d][t], err = monitor.Observe(strconv.Itoa(d), online.Reading{Step: int64(t), X: day.X.RawRowView(t), U: day.U.RawRowView(t)})
				return err
			})
		}
		if err := cmp.Or(readers.Wait(), ctx.Err()); err != nil {
			return nil, err
		}
	}
	return surprises, nil
}
