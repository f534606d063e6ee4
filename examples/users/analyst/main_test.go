package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

const (
	months = 6 * year
	noise  = 300.0
	// These months have no row, and a row without a figure.
	skipped, blank = 17, 40
)

var (
	branches   = []string{"Köln", "=Süd"}
	monthNames = strings.Fields("Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez")
)

// truth is a branch's revenue without its noise.
func truth(branch, month int) float64 {
	return 40_000 + float64(branch*15_000+month*(120-200*branch)) + 5000*math.Cos(2*math.Pi*float64(month+1)/year)
}

// export returns the revenue as a German Excel saves it, with the newest month first.
func export() string {
	src := rand.New(rand.NewPCG(1, 2))
	lines := []string{"Umsatzbericht;;;", "Stand: 15.01.2026;;;", ";;;", "Filiale;Monat;Umsatz (€);"}
	for month := months - 1; month >= 0; month-- {
		for b, branch := range branches {
			cents := int(100 * (truth(b, month) + noise*src.NormFloat64()))
			figure := fmt.Sprintf("%d.%03d,%02d €", cents/100_000, cents/100%1000, cents%100)
			if month == blank {
				figure = "#NV"
			}
			if month != skipped {
				lines = append(lines, fmt.Sprintf("%s;%s %d;%s;", branch, monthNames[month%year], 2020+month/year, figure))
			}
		}
	}
	return strings.Join(append(lines, ";;;", "Gesamtergebnis;;6.790.000,00 €;", ""), "\r\n")
}

// analyse runs the program on a file, and returns the folder of its results.
func analyse(t *testing.T, file string) (string, error) {
	t.Helper()
	folder := t.TempDir()
	path := filepath.Join(folder, "Umsatz.csv")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return folder, run(t.Context(), path, folder)
}

func results(t *testing.T, file, name string) *seqio.Table {
	t.Helper()
	folder, err := analyse(t, file)
	if err != nil {
		t.Fatal(err)
	}
	table, err := seqio.ReadFile(filepath.Join(folder, name), seqio.Options{ID: "Filiale"})
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestForecastsFollowTheTruth(t *testing.T) {
	table := results(t, "\ufeff"+export(), "forecast.csv")
	if !slices.Equal(table.IDs, branches) || table.Observations[0] != "Umsatz (€)" || table.Dialect != (seqio.Dialect{Delimiter: ';', Decimal: ','}) {
		t.Fatalf("got %q of %q in the dialect %q", table.Observations, table.IDs, table.Dialect)
	}
	for b, series := range table.Sequences {
		if last := table.Timelines[b].Label(series.Len() - 1); series.Len() != months+year || last != "2026-12" {
			t.Fatalf("%d months up to %s", series.Len(), last)
		}
		for month := range series.Len() {
			row, want := series.X.RawRowView(month), truth(b, month)
			estimated := month >= months || month == skipped || month == blank
			// The intervals are for new figures, so they are at least as wide as the noise's 90%.
			if width := row[2] - row[1]; estimated && (math.Abs(row[0]-want) > 2*noise || width < 2.5*noise || width > 6*noise) {
				t.Errorf("%s, month %d: got %.0f, want about %.0f", branches[b], month, row, want)
			}
		}
	}
}

func TestEveryWayOfSavingGivesTheSame(t *testing.T) {
	// This is what Excel calls Unicode text.
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(export(), ";", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	want, got := results(t, export(), "forecast.csv"), results(t, wide, "forecast.npz")
	for b := range branches {
		if got.IDs[b] != want.IDs[b] || !mat.Equal(got.Sequences[b].X, want.Sequences[b].X) {
			t.Errorf("the forecasts of %s differ", branches[b])
		}
	}
}

func TestAMonthEnteredTwiceIsNamed(t *testing.T) {
	folder, err := analyse(t, strings.Replace(export(), "Köln;Nov 2025", "Köln;Dez 2025", 1))
	if !errors.Is(err, ssm.ErrData) || !strings.Contains(err.Error(), `line 7: "Dez 2025" in "Monat" repeats the time of line 5`) {
		t.Errorf("got %v", err)
	}
	if written, _ := filepath.Glob(filepath.Join(folder, "forecast.*")); written != nil {
		t.Errorf("wrote %q", written)
	}
}
