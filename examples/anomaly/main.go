// Anomaly learns how motorway speeds normally behave, and then watches 207 detectors
// at once, as a service would, for faults that were put into their readings.
//
//	go run ./examples/anomaly -data DIR
//
// One model serves all detectors. Its threshold is set on a day that it was not
// trained on, for one false alarm a detector a day. At noon of the test day the service
// stops, and starts again from its files. Beside the neural model stands a linear one,
// fitted by EM and run by the Kalman filter.
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/losloop"
	"github.com/latent/latent/inference/online"
	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm"
)

const (
	stepsPerDay    = losloop.ReadingsPerDay
	falseAlarmRate = 1.0 / stepsPerDay
)

// options are the flags of this example.
type options struct {
	steps, particles int
	validate         bool
}

func main() {
	var o options
	flag.IntVar(&o.steps, "steps", 3000, "train the neural model for this many `steps`")
	flag.IntVar(&o.particles, "particles", 256, "the `number` of particles for each detector")
	flag.BoolVar(&o.validate, "validate", false, "put the faults into the validation day in place of the test day, to choose settings")
	example.Main("anomaly", func(ctx context.Context, r *example.Run) error { return run(ctx, r, o) })
}

func run(ctx context.Context, r *example.Run, o options) error {
	week, err := losloop.Load(r, 1)
	if err != nil {
		return err
	}
	if r.Quick {
		o.steps, o.particles = 60, 32
	}
	if o.validate {
		week.Test = week.Validation
	}
	neural, err := learnNeural(ctx, r, week, o)
	if err != nil {
		return err
	}
	linear, err := learnLinear(ctx, r, week)
	if err != nil {
		return err
	}
	faulty, faults := inject(week.Test, sampling.NewStream(r.Seed))
	var outcomes []outcome
	for _, s := range []service{neural, linear} {
		watched, err := watch(ctx, r, s, week, faulty)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		outcomes = append(outcomes, watched)
	}
	report(r, outcomes, faults)
	return draw(r, outcomes, week.Test, faulty, faults)
}

// outcome holds a service's surprises, by detector and step.
type outcome struct {
	name                      string
	threshold                 float64
	validation, clean, faulty [][]float64
	// changed counts the surprises that differ if there is no restart.
	changed int
}

// watch calibrates a service, and runs it on the test day without and with faults.
func watch(ctx context.Context, r *example.Run, s service, week losloop.Split, faulty ssm.Sequences) (o outcome, err error) {
	bar := r.Progress(s.name+", scoring", 4)
	defer bar.Done()
	day := func(detectors ssm.Sequences, restart bool) (surprises [][]float64) {
		if err == nil {
			surprises, err = s.scoreDay(ctx, detectors, restart)
			bar.Add(1)
		}
		return surprises
	}
	o = outcome{name: s.name, validation: day(week.Validation, false), clean: day(week.Test, false), faulty: day(faulty, true)}
	unbroken := slices.Concat(day(faulty, false)...)
	if err != nil {
		return o, err
	}
	for i, surprise := range slices.Concat(o.faulty...) {
		if surprise != unbroken[i] {
			o.changed++
		}
	}
	o.threshold, err = online.Threshold(slices.Concat(o.validation...), falseAlarmRate)
	return o, err
}

// falseAlarms returns the alarms a detector on the day without faults.
func (o outcome) falseAlarms(threshold float64) float64 {
	alarms := 0.0
	for _, surprises := range o.clean {
		for _, surprise := range surprises {
			if surprise > threshold {
				alarms++
			}
		}
	}
	return alarms / float64(len(o.clean))
}

// found returns the share of the faults during which there is an alarm.
func found(faults []fault, surprises [][]float64, threshold float64) float64 {
	count := 0.0
	for _, f := range faults {
		if slices.Max(surprises[f.detector][f.from:f.from+f.steps]) > threshold {
			count++
		}
	}
	return count / float64(len(faults))
}

func report(r *example.Run, outcomes []outcome, faults [][]fault) {
	table := r.Table("", outcomes[0].name, outcomes[1].name)
	row := func(label, key string, value func(outcome) float64) {
		values := []float64{value(outcomes[0]), value(outcomes[1])}
		table.Row(label, values...)
		r.Report(key, values[0])
		r.Report(key+"_kalman", values[1])
	}
	row("validation surprise, nats a reading", "validation_surprise", func(o outcome) float64 { return stat.Mean(slices.Concat(o.validation...), nil) })
	row("threshold, nats", "threshold", func(o outcome) float64 { return o.threshold })
	row("false alarms a detector a day", "false_alarms", func(o outcome) float64 { return o.falseAlarms(o.threshold) })
	for k, kind := range kinds {
		row("faults found: "+kind.name, "found_"+kind.name, func(o outcome) float64 { return found(faults[k], o.faulty, o.threshold) })
	}
	all := slices.Concat(faults...)
	row("faults found: all", "found", func(o outcome) float64 { return found(all, o.faulty, o.threshold) })
	row("the same times without faults", "found_by_chance", func(o outcome) float64 { return found(all, o.clean, o.threshold) })
	row("scores that the restart changed", "changed_by_restart", func(o outcome) float64 { return float64(o.changed) })
	table.Print()
}
