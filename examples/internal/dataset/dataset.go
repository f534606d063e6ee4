// Package dataset holds the small real series that the examples run on.
//
// All three are in the public domain. The copies come from the datasets package
// of statsmodels 0.15.0; El Niño is rearranged from a row a year to a row a month.
// Each table has one sequence of one column, and a dated timeline.
package dataset

import (
	"embed"

	"github.com/latent/latent/ssm/seqio"
)

//go:embed *.csv
var files embed.FS

// Nile returns the yearly flow of the Nile at Aswan from 1871 to 1970, in 10^8 m³,
// first analysed by Cobb (1978).
func Nile() *seqio.Table { return read("nile.csv") }

// ElNino returns the monthly mean sea surface temperature of the Niño 1+2 region
// from 1950 to 2010, in °C, from ERSST.V3B of NOAA's National Weather Service.
func ElNino() *seqio.Table { return read("elnino.csv") }

// CO2 returns the weekly carbon dioxide at Mauna Loa from 1958 to 2001, in ppmv,
// with 59 weeks missing, from C. D. Keeling and T. P. Whorf (2004), Scripps
// Institution of Oceanography.
func CO2() *seqio.Table { return read("co2.csv") }

// read panics on failure, which only a change to the embedded files can cause.
func read(name string) *seqio.Table {
	f, err := files.Open(name)
	if err != nil {
		panic(err)
	}
	table, err := seqio.ReadCSV(f, seqio.Options{})
	if err != nil {
		panic(err)
	}
	return table
}
