// Package seqio reads tables into sequences, and writes results as tables.
//
// [ReadFile] and [ReadCSV] take delimited text as people and spreadsheets save
// it, one row a step:
//
//	Sea temperature;;
//
//	station;month;sst
//	north;1950-01;23,11
//	north;1950-03;25,37
//
// They find the delimiter, the header, the decimal mark, the time column and the
// column of sequence ids. Rows are put in order of time, and a skipped step, such
// as February above, becomes a row of NaN. A file that can be read in two ways,
// as 01/02/2024 can, gives an error that names the line, the value and the field
// of [Options] that settles it.
//
// The result is a [Table]: an [ssm.Sequence] for each id, with a [Timeline] that
// gives the time of any step, future ones included. [WriteCSV] writes results.
//
// Errors in a file wrap [ssm.ErrData], and those in the options [ssm.ErrSettings].
// docs/data.md lists the accepted forms.
package seqio
