// Bench times one workload through the public API and prints
// {"workload": NAME, "seconds": S}. docs/performance.md describes the workloads.
//
//	go run ./internal/bench [-profile FILE] NAME
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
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

func run(name, profile string) error {
	w, ok := workloads[name]
	if !ok {
		return fmt.Errorf("no workload %q; there are %v", name, slices.Sorted(maps.Keys(workloads)))
	}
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
	flag.Parse()
	if err := run(flag.Arg(0), *profile); err != nil {
		log.Fatal(err)
	}
}
