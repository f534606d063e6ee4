package main

import (
	"fmt"
	"io"
	"math"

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
}

func (p point) step() int { return p.origin + p.ahead }

// truth is NaN for a step that is missing or still to come.
func (p point) truth() float64 {
	if p.step() >= p.series.Len() {
		return math.NaN()
	}
	return p.series.X.At(p.step(), p.column)
}

type results struct {
	horizon int
	points  []point
}

func newResults(horizon int) *results { return &results{horizon: horizon} }

func (res *results) add(s *series, origin int, paths *particle.Paths) {
	mean, low, high := paths.Mean(), paths.Quantile(0.05), paths.Quantile(0.95)
	for h := range res.horizon {
		for j, m := range mean.RawRowView(h) {
			res.points = append(res.points, point{s, origin, h + 1, j, m, low.At(h, j), high.At(h, j)})
		}
	}
}

// scores returns the model's RMSE and coverage, and the RMSE of two simple forecasts, over the chosen points.
func (res *results) scores(chosen func(point) bool) (rmse, coverage, naive, seasonal float64) {
	var terms [4][]float64
	for _, p := range res.points {
		x := p.truth()
		if !chosen(p) || math.IsNaN(x) {
			continue
		}
		covered := 0.0
		if p.low <= x && x <= p.high {
			covered = 1
		}
		for i, v := range []float64{p.mean - x, covered, p.series.naive(p.origin, p.step(), p.column) - x, p.series.seasonalMean(p.step(), p.column) - x} {
			if !math.IsNaN(v) {
				terms[i] = append(terms[i], v*v)
			}
		}
	}
	root := func(squares []float64) float64 { return math.Sqrt(stat.Mean(squares, nil)) }
	return root(terms[0]), stat.Mean(terms[1], nil), root(terms[2]), root(terms[3])
}

const maxPanels = 4

func (res *results) show(r *example.Run, data *table) error {
	t := r.Table("forecast", "RMSE", "in 90% band", "RMSE of seasonal naive", "of seasonal means")
	row := func(label string, chosen func(point) bool) {
		rmse, coverage, naive, seasonal := res.scores(chosen)
		t.Row(label, rmse, coverage, naive, seasonal)
	}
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
	rmse, coverage, naive, seasonal := res.scores(all)
	r.Report("rmse", rmse)
	r.Report("coverage90", coverage)
	r.Report("rmse_naive", naive)
	r.Report("rmse_seasonal_means", seasonal)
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
		for i, text := range []string{p.series.id, data.names[p.column], p.series.times.Label(p.origin), p.series.times.Label(p.step())} {
			columns[i].Text = append(columns[i].Text, text)
		}
		for i, v := range []float64{float64(p.ahead), p.mean, p.low, p.high, p.truth()} {
			columns[4+i].Values = append(columns[4+i].Values, v)
		}
	}
	if data.series[0].id == "" {
		columns = columns[1:]
	}
	return seqio.WriteCSV(w, columns...)
}
