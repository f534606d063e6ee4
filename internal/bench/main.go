// Bench times one workload through the public API and prints
// {"workload": NAME, "seconds": S}. WORKLOADS.md describes the workloads, and
// docs/benchmarks.md has the figures.
//
//	go run ./internal/bench [-profile FILE] NAME
//
// With -sweep it times every entry point at many sizes, or those whose
// "sheet/entry/size" matches a regular expression; see docs/sweep.md.
//
//	go run ./internal/bench -sweep [PATTERN]
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

// A workload returns its figure in seconds.
type workload func() (float64, error)

// workloads is filled by the file of each family of workloads.
var workloads = map[string]workload{}

const (
	timingBudget = 2 * time.Second
	minRepeats   = 3
)

// medianOf returns the median of the figures that call reports, after one warm-up.
func medianOf(call workload) (float64, error) {
	if _, err := call(); err != nil {
		return 0, err
	}
	var figures []float64
	for start := time.Now(); len(figures) < minRepeats || time.Since(start) < timingBudget; {
		figure, err := call()
		if err != nil {
			return 0, err
		}
		figures = append(figures, figure)
	}
	return median(figures), nil
}

// medianTime returns the median duration of call, after one warm-up.
func medianTime(call func() error) (float64, error) {
	return medianOf(func() (float64, error) {
		start := time.Now()
		err := call()
		return time.Since(start).Seconds(), err
	})
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return figures[len(figures)/2]
}

func run(name, profile string, sweeping bool, budget time.Duration) error {
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if sweeping {
		pattern, err := regexp.Compile(name)
		if err != nil {
			return err
		}
		return sweep(os.Stdout, pattern, budget)
	}
	w, ok := workloads[name]
	if !ok {
		return fmt.Errorf("no workload %q; there are %v", name, slices.Sorted(maps.Keys(workloads)))
	}
	seconds, err := w()
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(struct {
		Workload string  `json:"workload"`
		Seconds  float64 `json:"seconds"`
	}{name, seconds})
}

func main() {
	log.SetFlags(0)
	profile := flag.String("profile", "", "write a CPU profile to this `file`")
	sweeping := flag.Bool("sweep", false, "time the entry points that match a pattern, at many sizes")
	budget := flag.Duration("repeat", 30*time.Millisecond, "how long to repeat each cell of the sweep for")
	flag.Parse()
	if err := run(flag.Arg(0), *profile, *sweeping, *budget); err != nil {
		log.Fatal(err)
	}
}
