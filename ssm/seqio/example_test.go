package seqio_test

import (
	"fmt"
	"log"
	"os"
	"strings"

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
