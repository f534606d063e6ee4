package seqio_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/ssm/seqio"
)

func ExampleReadCSV() {
	const export = `Sea temperature;

month;sst
1950-02;24,2
1950-01;23,11
1950-04;23,86
`
	table, err := seqio.ReadCSV(strings.NewReader(export), seqio.Options{})
	if err != nil {
		log.Fatal(err)
	}
	series, times := table.Sequences[0], table.Timelines[0]
	for t := range series.Len() {
		fmt.Println(times.Label(t), series.X.RawRowView(t))
	}
	fmt.Println("next:", times.Time(series.Len()).Month())
	// Output:
	// 1950-01 [23.11]
	// 1950-02 [24.2]
	// 1950-03 [NaN]
	// 1950-04 [23.86]
	// next: May
}

func ExampleWriteCSV() {
	err := seqio.WriteCSV(os.Stdout,
		seqio.Column{Name: "month", Text: []string{"1950-05", "1950-06"}},
		seqio.Column{Name: "sst", Values: []float64{23.03, 21.57}},
	)
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// month,sst
	// 1950-05,23.03
	// 1950-06,21.57
}

// A file that could be read in two ways is an error, which names the option that settles it.
func ExampleOptions() {
	const export = "site,date,flow\nnorth,01/02/2024,3\nnorth,01/03/2024,4\nsouth,01/02/2024,-999\n"
	_, err := seqio.Read(strings.NewReader(export), seqio.Options{})
	fmt.Println(err)

	table, err := seqio.Read(strings.NewReader(export), seqio.Options{DateLayout: "2/1/2006", ID: "site", Missing: []string{"-999"}})
	if err != nil {
		log.Fatal(err)
	}
	for i, series := range table.Sequences {
		fmt.Println(table.IDs[i], table.Timelines[i].Labels(0, series.Len()), mat.Col(nil, 0, series.X))
	}
	// Output:
	// invalid data: line 2: "01/02/2024" in "date" could have the day or the month first; set Options.DateLayout to "2/1/2006" or "1/2/2006", or save dates as 2024-01-31
	// north [2024-02 2024-03] [3 4]
	// south [2024-02] [NaN]
}

// NumPy wrote this file with x of shape (2, 2, 2), u of (2, 2) and t of (2,), among others.
func ExampleReadFile_arrays() {
	table, err := seqio.ReadFile("testdata/trials.npz", seqio.Options{Observations: []string{"x"}, Controls: []string{"u"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(table.Sequences), "sequences of", table.Observations, "at", table.Timelines[0].Labels(0, 2))
	fmt.Println("ignored:", table.Ignored)
	// Output:
	// 2 sequences of [x[0] x[1]] at [0.5 1]
	// ignored: [notes lengths]
}

func ExampleDialect_WriteCSV() {
	table, err := seqio.Read(strings.NewReader("Jahr;Umsatz\n2023;1.250,5\n2024;1.310,0\n"), seqio.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = table.Dialect.WriteCSV(os.Stdout,
		table.Timelines[0].Column(table.Time, 2, 4),
		seqio.Column{Name: table.Observations[0], Values: []float64{1369.5, 1429}},
	)
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// Jahr;Umsatz
	// 2025;1369,5
	// 2026;1429
}

func ExampleWriteNPZ() {
	var file bytes.Buffer
	err := seqio.WriteNPZ(&file,
		seqio.Matrix("mean", mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})),
		seqio.Column{Name: "month", Text: []string{"1950-05", "1950-06"}},
	)
	if err != nil {
		log.Fatal(err)
	}
	arrays, err := seqio.ReadNPZ(&file, seqio.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(arrays["mean"].Shape(), arrays["mean"].AppendItem(nil, 1), arrays["month"].Text())
	// Output: [2 3] [4 5 6] [1950-05 1950-06]
}

func ExampleWriteFile() {
	folder, err := os.MkdirTemp("", "results")
	if err != nil {
		log.Fatal(err)
	}
	path := filepath.Join(folder, "forecast.csv")
	for _, column := range []seqio.Column{
		{Name: "sst", Values: []float64{23.03}},
		{Name: "faulty", Values: []float64{1}, Text: []string{"a"}},
	} {
		err := seqio.WriteFile(path, func(w io.Writer) error { return seqio.WriteCSV(w, column) })
		fmt.Println("saved:", err == nil)
	}
	kept, err := os.ReadFile(path)
	if err := errors.Join(err, os.RemoveAll(folder)); err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(kept))
	// Output:
	// saved: true
	// saved: false
	// sst
	// 23.03
}
