package seqio

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/latent/latent/ssm"
)

func TestWrittenTablesReadBack(t *testing.T) {
	names := []string{"flow", "=A1+1", "-x", "007", "2024-01", "a,b", `5" pipe`, "°C", "# items", "'", "true"}
	value := rapid.OneOf(rapid.Float64(), rapid.Just(math.NaN()), rapid.Just(1.234), rapid.Just(1e6))
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 4, rapid.ID).Draw(t, "names")
		steps := rapid.IntRange(1, 6).Draw(t, "steps")
		x := mat.NewDense(steps, len(chosen), rapid.SliceOfN(value, steps*len(chosen), steps*len(chosen)).Draw(t, "x"))
		labels := []string{"1999-10", "1999-11", "1999-12", "2000-01", "2000-02", "2000-03"}[:steps]
		var b strings.Builder
		if err := WriteCSV(&b, append([]Column{{Name: "month", Text: labels}}, Columns(x, chosen, "")...)...); err != nil {
			t.Fatal(err)
		}
		table, err := ReadCSV(strings.NewReader(b.String()), Options{Observations: chosen})
		if err != nil {
			t.Fatalf("%q: %v", &b, err)
		}
		if fmt.Sprint(table.Sequences[0].X) != fmt.Sprint(x) || !slices.Equal(table.Observations, chosen) || !slices.Equal(table.Timelines[0].Labels(0, steps), labels) {
			t.Fatalf("%q gave %s", &b, show(table))
		}
	})
}

func TestTextStaysText(t *testing.T) {
	var b strings.Builder
	err := WriteCSV(&b, Column{Name: "=A1", Text: []string{"@b", "-1.5"}}, Column{Name: "1-2", Values: []float64{-2e6, math.NaN()}})
	if want := "'=A1,'1-2\n'@b,-2000000\n-1.5,NA\n"; err != nil || b.String() != want {
		t.Errorf("got %q, %v; want %q", &b, err, want)
	}
	if err := WriteCSV(&b, Column{Values: []float64{1}}, Column{}); !errors.Is(err, ssm.ErrShape) {
		t.Errorf("columns of unequal length: %v", err)
	}
}
