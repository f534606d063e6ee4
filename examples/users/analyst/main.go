// Analyst forecasts a year of each branch's monthly figures from a spreadsheet's export.
//
//	go run ./analyst EXPORT FOLDER
//
// It fits a trend and a season, smooths the past over its gaps, and writes
// forecast.csv for the spreadsheet and forecast.npz for NumPy.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

const year = 12

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: analyst EXPORT FOLDER")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, export, folder string) error {
	table, err := seqio.ReadFile(export, seqio.Options{ID: "Filiale"})
	if err != nil {
		return err
	}
	if len(table.Observations) != 1 {
		return fmt.Errorf("%s has the figures %q, want one", export, table.Observations)
	}
	name := table.Observations[0]
	branch, month := seqio.Column{Name: table.ID}, seqio.Column{Name: table.Time}
	mean, low, high := seqio.Column{Name: name}, seqio.Column{Name: name + " 5%"}, seqio.Column{Name: name + " 95%"}
	for i, series := range table.Sequences {
		parts, err := complete(ctx, series)
		if err != nil {
			return fmt.Errorf("%s: %w", table.IDs[i], err)
		}
		branch.Text = append(branch.Text, slices.Repeat([]string{table.IDs[i]}, series.Len()+year)...)
		month.Text = append(month.Text, table.Timelines[i].Labels(0, series.Len()+year)...)
		for _, part := range parts {
			mean.Values = append(mean.Values, mat.Col(nil, 0, part.Mean())...)
			low.Values = append(low.Values, mat.Col(nil, 0, part.Quantile(0.05))...)
			high.Values = append(high.Values, mat.Col(nil, 0, part.Quantile(0.95))...)
		}
	}
	columns := []seqio.Column{branch, month, mean, low, high}
	return errors.Join(
		seqio.WriteFile(filepath.Join(folder, "forecast.csv"), func(w io.Writer) error { return table.Dialect.WriteCSV(w, columns...) }),
		seqio.WriteFile(filepath.Join(folder, "forecast.npz"), func(w io.Writer) error { return seqio.WriteNPZ(w, columns...) }),
	)
}

// complete returns a series smoothed, with its gaps filled, and then its next year.
func complete(ctx context.Context, series ssm.Sequence) ([]*kalman.Marginals, error) {
	mean, variance := stat.MeanVariance(slices.DeleteFunc(mat.Col(nil, 0, series.X), math.IsNaN), nil)
	vague := ssm.Prior{Mean: mean, Variance: 1e6 * variance}
	build := func(theta []float64) (ssm.GaussianModel, error) {
		return ssm.Sum(theta[0], ssm.Trend(theta[1], 0, vague), ssm.Seasonal(year, 0, vague))
	}
	fit, err := kalman.MaximumLikelihood(ctx, build, []float64{variance / 10, variance / 100}, []ssm.Sequence{series}, kalman.MLSettings{})
	if err != nil {
		return nil, err
	}
	posterior, err := kalman.NewPosterior(fit.Model, series, kalman.Settings{})
	if err != nil {
		return nil, err
	}
	past, err := posterior.Observations()
	if err != nil {
		return nil, err
	}
	filter, err := kalman.NewFilterAfter(fit.Model, series, kalman.Settings{})
	if err != nil {
		return nil, err
	}
	ahead, err := filter.Forecast(year, nil)
	if err != nil {
		return nil, err
	}
	return []*kalman.Marginals{&past.Marginals, &ahead.Observations}, nil
}
