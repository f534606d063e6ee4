package main

import (
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/chart"
	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/inference/particle"
	"github.com/latent/latent/ssm/seqio"
)

// point is the forecast of one column at one step, with its central 90% interval.
type point struct {
	series                *series
	origin, ahead, column int
	mean, low, high       float64
	// widened is the factor by which low and high lie further from the mean than the model's own.
	widened float64
}

func (p point) step() int { return p.origin + p.ahead }

// truth is NaN for a step that is missing or still to come.
func (p point) truth() float64 {
	if p.step() >= p.series.Len() {
		return math.NaN()
	}
	return p.series.X.At(p.step(), p.column)
}

// miss returns how far the truth lies from the mean: 1 at the edge of the interval.
func (p point) miss() float64 {
	return max((p.truth()-p.mean)/(p.high-p.mean), (p.mean-p.truth())/(p.mean-p.low))
}

// A model knows neither its own error nor how a system drifts, so its intervals are
// too narrow on new data. Each is widened until it would have held nine in ten
// of the latest outcomes that were known at its origin.
const minOutcomes, maxOutcomes = 20, 120

func (p point) calibrated(earlier []point) point {
	var misses []float64
	for i := len(earlier) - 1; i >= 0 && len(misses) < maxOutcomes; i-- {
		if q := earlier[i]; q.step() <= p.origin && !math.IsNaN(q.miss()) {
			misses = append(misses, q.miss())
		}
	}
	if p.widened = 1; len(misses) >= minOutcomes {
		slices.Sort(misses)
		p.widened = max(1, stat.Quantile(0.9, stat.Empirical, misses, nil))
	}
	p.low, p.high = p.mean-p.widened*(p.mean-p.low), p.mean+p.widened*(p.high-p.mean)
	return p
}

// track names the forecasts of one column at one lead.
type track struct {
	series        *series
	ahead, column int
}

type results struct {
	horizon int
	points  []point           // from the last step of training on, calibrated
	own     map[track][]point // as the model gave them
}

func newResults(horizon int) *results { return &results{horizon: horizon, own: map[track][]point{}} }

func (res *results) add(s *series, origin int, paths *particle.Paths) {
	mean, low, high := paths.Mean(), paths.Quantile(0.05), paths.Quantile(0.95)
	for h := range res.horizon {
		for j, m := range mean.RawRowView(h) {
			p, t := point{s, origin, h + 1, j, m, low.At(h, j), high.At(h, j), 1}, track{s, h + 1, j}
			if origin+1 >= s.split {
				res.points = append(res.points, p.calibrated(res.own[t]))
			}
			res.own[t] = append(res.own[t], p)
		}
	}
}

// The keys of the scores, in order: the RMSE, the coverage of the intervals and of
// the model's own, and the RMSE of two simple forecasts.
var keys = [...]string{"rmse", "coverage90", "coverage90_uncalibrated", "rmse_naive", "rmse_seasonal_means"}

func (res *results) scores(chosen func(point) bool) []float64 {
	var terms [len(keys)][]float64
	one := map[bool]float64{true: 1}
	for _, p := range res.points {
		x := p.truth()
		if !chosen(p) || math.IsNaN(x) {
			continue
		}
		for i, v := range []float64{
			p.mean - x, one[p.miss() <= 1], one[p.miss()*p.widened <= 1],
			p.series.naive(p.origin, p.step(), p.column) - x, p.series.seasonalMean(p.step(), p.column) - x,
		} {
			if !math.IsNaN(v) {
				terms[i] = append(terms[i], v*v)
			}
		}
	}
	root := func(squares []float64) float64 { return math.Sqrt(stat.Mean(squares, nil)) }
	return []float64{root(terms[0]), stat.Mean(terms[1], nil), stat.Mean(terms[2], nil), root(terms[3]), root(terms[4])}
}

const maxPanels = 4

func (res *results) show(r *example.Run, data *table) error {
	t := r.Table("forecast", "RMSE", "in 90% band", "before calibration", "RMSE of seasonal naive", "of seasonal means")
	row := func(label string, chosen func(point) bool) { t.Row(label, res.scores(chosen)...) }
	var panels []*chart.Panel
	for j, name := range data.names {
		if len(data.names) > 1 {
			row(name, func(p point) bool { return p.column == j })
		}
		for h := 1; h <= res.horizon && len(data.names) == 1; h++ {
			row(fmt.Sprint(h, " ahead"), func(p point) bool { return p.ahead == h })
		}
		if j < maxPanels {
			panels = append(panels, res.panel(data.series[0], name, j, 1), res.panel(data.series[0], name, j, res.horizon))
		}
	}
	all := func(point) bool { return true }
	row("all", all)
	t.Print()
	for i, score := range res.scores(all) {
		r.Report(keys[i], score)
	}
	if err := r.Save("forecasts.csv", func(w io.Writer) error { return res.write(w, data) }); err != nil {
		return err
	}
	return r.Plot("forecast.png", min(len(data.names), 2), panels...)
}

func (res *results) panel(s *series, name string, column, ahead int) *chart.Panel {
	var times, mean, low, high, heldTimes []float64
	for _, p := range res.points {
		if p.series == s && p.column == column && p.ahead == ahead && p.step() < s.Len() {
			times, mean, low, high = append(times, s.times.Number(p.step())), append(mean, p.mean), append(low, p.low), append(high, p.high)
		}
	}
	for t := s.split; t < s.Len(); t++ {
		heldTimes = append(heldTimes, s.times.Number(t))
	}
	const label = "forecast and 90% band"
	return chart.New(fmt.Sprintf("%s %s: held-out steps, forecast %d ahead", s.id, name, ahead), "time", name).
		Band(label, times, low, high).Line(label, times, mean).Points("observed", heldTimes, mat.Col(nil, column, s.X)[s.split:])
}

// write writes every forecast. The last ones of each series are of steps still to come.
func (res *results) write(w io.Writer, data *table) error {
	var columns []seqio.Column
	for _, name := range []string{"series", "column", "origin", "time", "ahead", "mean", "low90", "high90", "observed"} {
		columns = append(columns, seqio.Column{Name: name})
	}
	for _, p := range res.points {
		for i, text := range []string{p.series.id, data.names[p.column]} {
			columns[i].Text = append(columns[i].Text, text)
		}
		for i, step := range []int{p.origin, p.step()} {
			c, at := &columns[2+i], p.series.times.Column("", step, step+1)
			c.Text, c.Values = append(c.Text, at.Text...), append(c.Values, at.Values...)
		}
		for i, v := range []float64{float64(p.ahead), p.mean, p.low, p.high, p.truth()} {
			columns[4+i].Values = append(columns[4+i].Values, v)
		}
	}
	if data.series[0].id == "" {
		columns = columns[1:]
	}
	return data.dialect.WriteCSV(w, columns...)
}
