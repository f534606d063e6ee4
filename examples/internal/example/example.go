// Package example holds what the example programs share: their flags, progress
// bars, tables of results and files.
//
// An example's main function is one call of [Main]. Flags of its own go into
// package flag before that. Its test calls the same function with a quick run:
//
//	r := &example.Run{Quick: true, Out: t.TempDir()}
//	err := run(t.Context(), r)
//	rmse := r.Results["rmse"]
package example

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"time"
)

// Run is one run of an example. One that [Main] did not make prints nothing.
type Run struct {
	// Seed is the seed of data and training.
	Seed uint64
	// Out is the folder for plots and checkpoints, and Data that of the data sets.
	Out, Data string
	// Minutes is the training budget of each model, or 0; see [Run.Budget].
	Minutes float64
	// Quick asks for a run of seconds, on embedded or simulated data.
	Quick bool
	// Results holds what [Run.Report] was given.
	Results map[string]float64

	stdout, stderr io.Writer
	// err is the first failure to print, which Main reports at the end.
	err error
}

// Main reads the command line and calls run, whose context ends on an interrupt.
// On failure it prints the error and exits.
func Main(name string, run func(context.Context, *Run) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // A second interrupt ends the program at once.
	r := &Run{stdout: os.Stdout, stderr: os.Stderr}
	if err := r.main(ctx, name, flag.CommandLine, os.Args[1:], run); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func (r *Run) main(ctx context.Context, name string, flags *flag.FlagSet, args []string, run func(context.Context, *Run) error) error {
	flags.Uint64Var(&r.Seed, "seed", 1, "the seed of data and training")
	flags.StringVar(&r.Out, "out", filepath.Join("out", name), "the `folder` for plots and checkpoints")
	flags.StringVar(&r.Data, "data", "", "the `folder` of the data sets (default: latent/data in your cache folder)")
	flags.Float64Var(&r.Minutes, "minutes", 0, "the training budget of each model (default: the example's own)")
	flags.BoolVar(&r.Quick, "quick", false, "run for seconds, on embedded or simulated data")
	asJSON := flags.Bool("json", false, "end with the results as one line of JSON")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; -help lists them", flags.Arg(0))
	}
	if !(r.Minutes >= 0 && r.Minutes < 1e6) {
		return fmt.Errorf("-minutes is %v, want 0 to a million", r.Minutes)
	}
	// Learn of an unusable folder now, and not after the training.
	if err := os.MkdirAll(r.Out, 0o777); err != nil {
		return fmt.Errorf("-out: %w", err)
	}
	if err := run(ctx, r); err != nil {
		return err
	}
	if *asJSON {
		results := map[string]*float64{}
		for key, v := range r.Results {
			if results[key] = nil; !math.IsNaN(v) && !math.IsInf(v, 0) {
				results[key] = &v
			}
		}
		return errors.Join(r.err, json.NewEncoder(r.stdout).Encode(results))
	}
	return r.err
}

// Budget returns the training time of each model: that of -minutes, or else usual.
func (r *Run) Budget(usual time.Duration) time.Duration {
	return cmp.Or(time.Duration(r.Minutes*float64(time.Minute)), usual)
}

// Report records a result for -json, which prints null for one that is not finite.
func (r *Run) Report(key string, value float64) {
	if r.Results == nil {
		r.Results = map[string]float64{}
	}
	r.Results[key] = value
}

// Printf prints to standard output.
func (r *Run) Printf(format string, args ...any) {
	if r.stdout != nil && r.err == nil {
		_, r.err = fmt.Fprintf(r.stdout, format, args...)
	}
}
