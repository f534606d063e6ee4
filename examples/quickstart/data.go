package main

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/examples/internal/dataset"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

// table is the data: one series, or several with the same columns.
type table struct {
	names    []string
	controls int
	series   []*series
	dialect  seqio.Dialect
}

// series is a sequence with its calendar as the controls.
type series struct {
	ssm.Sequence
	id    string
	times seqio.Timeline
	split int // the first step that is held out
	// The season lasts cycle days, or period steps.
	cycle     float64
	period    int
	harmonics int
}

const (
	heldOut     = 0.18 // 132 of El Niño's 732 months
	minTraining = 12
)

func (o *options) read() (*seqio.Table, error) {
	if o.csv == "" {
		return dataset.ElNino(), nil
	}
	file, err := seqio.ReadFile(o.csv, o.table)
	if err != nil && strings.Contains(err.Error(), "Options.") {
		err = fmt.Errorf("%w\n-help lists the flag that sets each option", err)
	}
	return file, err
}

func (o *options) load() (*table, error) {
	file, err := o.read()
	if err != nil {
		return nil, err
	}
	data := &table{names: file.Observations, dialect: file.Dialect}
	for i, seq := range file.Sequences {
		s := &series{Sequence: seq, times: file.Timelines[i]}
		if file.ID != "" {
			s.id = file.IDs[i]
		}
		test := cmp.Or(o.test, max(o.horizon, int(math.Round(heldOut*float64(seq.Len())))))
		if s.split = seq.Len() - test; o.horizon < 1 || test < o.horizon || s.split < minTraining {
			return nil, fmt.Errorf("a series of %d steps cannot give %d to train on and %d to test forecasts %d ahead on",
				seq.Len(), minTraining, test, o.horizon)
		}
		data.series = append(data.series, s)
	}
	data.series[0].findSeason(o.harmonics)
	for _, s := range data.series {
		first := data.series[0]
		s.cycle, s.period, s.harmonics = first.cycle, first.period, first.harmonics
		s.U, data.controls = s.calendar(0, s.Len()), 2*s.harmonics
	}
	return data, nil
}

// findSeason picks the shortest of a day, a week and a year that has at least
// four steps and comes round three times in the training data.
func (s *series) findSeason(harmonics int) {
	s.period = 1
	if !s.times.Dated() {
		return
	}
	step := (s.days(s.split) - s.days(0)) / float64(s.split)
	for _, cycle := range []float64{1, 7, 365.2425} {
		if period := int(math.Round(cycle / step)); period >= 4 && 3*period <= s.split {
			s.cycle, s.period, s.harmonics = cycle, period, min(period/2, max(harmonics, 0))
			return
		}
	}
}

// days returns the time of a step on the local clock, in days since 1970.
func (s *series) days(step int) float64 {
	t := s.times.Time(step)
	_, offset := t.Zone()
	return float64(t.Unix()+int64(offset)) / (24 * 60 * 60)
}

// calendar returns the season's sines and cosines for some steps, or nil without a season.
func (s *series) calendar(from, to int) *mat.Dense {
	if s.harmonics == 0 {
		return nil
	}
	u := mat.NewDense(to-from, 2*s.harmonics, nil)
	u.Apply(func(i, j int, _ float64) float64 {
		phase := s.days(from+i) / s.cycle
		if s.cycle > 7 {
			phase = s.times.Number(from + i) // months count alike
		}
		// Rounding keeps a column that should be zero from being scaled up to noise.
		return math.Round(1e9*math.Sin(2*math.Pi*float64(j/2+1)*math.Mod(phase, 1)+float64(j%2)*math.Pi/2)) / 1e9
	}, u)
	return u
}

// naive returns the last value of column j, up to step origin, that was seen in the season of step t.
func (s *series) naive(origin, t, j int) float64 {
	for ; t >= 0; t -= s.period {
		if t <= origin && !math.IsNaN(s.X.At(t, j)) {
			return s.X.At(t, j)
		}
	}
	return math.NaN()
}

// seasonalMean returns the mean of column j over the training steps in the season of step t.
func (s *series) seasonalMean(t, j int) float64 {
	var sum, count float64
	for i := t % s.period; i < s.split; i += s.period {
		if x := s.X.At(i, j); !math.IsNaN(x) {
			sum, count = sum+x, count+1
		}
	}
	return sum / count
}
