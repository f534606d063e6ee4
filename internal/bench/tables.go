package main

import (
	"bytes"
	"strconv"
	"time"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/ssm/seqio"
)

func init() {
	step := func(text []byte, row int) []byte { return strconv.AppendInt(text, int64(row), 10) }
	minute := func(text []byte, row int) []byte {
		return time.Date(2020, 1, 1, 0, row, 0, 0, time.UTC).AppendFormat(text, time.DateTime)
	}
	workloads["csv-small"] = readTable(500, 3, 4, nil)
	workloads["csv-large"] = readTable(200_000, 10, 4, nil)
	workloads["csv-exact"] = readTable(100_000, 10, -1, nil)
	workloads["csv-tall"] = readTable(500_000, 1, 3, step)
	workloads["csv-dated"] = readTable(200_000, 3, 2, minute)
}

// readTable times the reading of a table from memory. appendTime, unless nil, gives it a column of times.
func readTable(rows, columns, decimals int, appendTime func(text []byte, row int) []byte) workload {
	return func() (float64, error) {
		var text []byte
		if appendTime != nil {
			text = append(text, "time,"...)
		}
		for j := range columns {
			text = append(text, "x"+strconv.Itoa(j)+","...)
		}
		src := sampling.NewStream(0)
		for row := range rows {
			if text[len(text)-1] = '\n'; appendTime != nil {
				text = append(appendTime(text, row), ',')
			}
			for range columns {
				text = append(strconv.AppendFloat(text, 50+20*src.NormFloat64(), 'f', decimals, 64), ',')
			}
		}
		text[len(text)-1] = '\n'
		return medianTime(func() error {
			_, err := seqio.ReadCSV(bytes.NewReader(text), seqio.Options{})
			return err
		})
	}
}
