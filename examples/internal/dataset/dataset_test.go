package dataset

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/latent/latent/ssm/seqio"
)

func TestSeries(t *testing.T) {
	for _, c := range []struct {
		table          *seqio.Table
		steps, missing int
		first          float64
		next           string
	}{
		{Nile(), 100, 0, 1120, "1971"},
		{ElNino(), 732, 0, 23.11, "2011-01"},
		{CO2(), 2284, 59, 316.1, "2002-01-05"},
	} {
		x := c.table.Sequences[0].X.RawMatrix().Data
		missing, next := floats.Count(math.IsNaN, x), c.table.Timelines[0].Label(c.steps)
		if len(x) != c.steps || missing != c.missing || x[0] != c.first || next != c.next {
			t.Errorf("%v: %d values from %v, %d missing, then %s", c.table.Observations, len(x), x[0], missing, next)
		}
	}
}
