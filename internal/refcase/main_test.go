package main

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// object is decoded JSON.
type object = map[string]any

// flat returns the numbers in v, in order, with NaN for anything else.
func flat(v any) (numbers []float64) {
	switch v := v.(type) {
	case float64:
		return []float64{v}
	case []any:
		for _, item := range v {
			numbers = append(numbers, flat(item)...)
		}
		return numbers
	}
	return []float64{math.NaN()}
}

// deviations returns the roots of a covariance's diagonal, raised to floor if there is one.
func deviations(cov, floor any) (roots []float64) {
	for i, row := range cov.([]any) {
		root := math.Sqrt(max(flat(row)[i], 0))
		if floor != nil {
			root = max(root, flat(floor)[i])
		}
		roots = append(roots, root)
	}
	return roots
}

func outer(a, b []float64) (products []float64) {
	for _, v := range a {
		products = append(products, floats.ScaleTo(make([]float64, len(b)), v, b)...)
	}
	return products
}

// judge compares an answer with what a case expects. Errors in moments are in
// standard deviations, so that they do not depend on units.
type judge struct {
	*testing.T
	got, want, tolerance object
}

// within checks a field, if it is expected. The scales repeat as need be.
func (j judge) within(field, tolerance string, scales ...float64) {
	j.Helper()
	if j.want[field] == nil {
		return
	}
	got, want := flat(j.got[field]), flat(j.want[field])
	limit, _ := j.tolerance[tolerance].(float64)
	if len(got) != len(want) {
		j.Fatalf("%s has %d numbers, want %d", field, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= limit*scales[i%len(scales)]) {
			j.Fatalf("number %d of %s is %v, want %v", i, field, got[i], want[i])
		}
	}
}

func (j judge) moments(stage string) {
	covs, _ := j.want[stage+"_covs"].([]any)
	var means, squares, lagged, before []float64
	for _, cov := range covs {
		now := deviations(cov, j.tolerance["floor"])
		means, squares, lagged = append(means, now...), append(squares, outer(now, now)...), append(lagged, outer(now, before)...)
		before = now
	}
	j.within(stage+"_means", "mean", means...)
	j.within(stage+"_covs", "cov", squares...)
	if stage == "smoothed" {
		j.within("lag_one_covs", "cov", lagged...)
	}
}

func (j judge) fit() {
	if path, ok := j.got["logliks"]; ok {
		for i, logLiks := 1, flat(path); i < len(logLiks); i++ {
			if logLiks[i-1]-logLiks[i] > j.tolerance["loglik"].(float64) {
				j.Fatalf("iteration %d lowers the log likelihood", i)
			}
		}
	}
	j.got, _ = j.got["model"].(object)
	j.want, _ = j.want["model"].(object)
	for name, value := range j.want {
		if slices.Contains([]string{"Q", "R", "P1"}, name) {
			j.within(name, "param", outer(deviations(value, nil), deviations(value, nil))...)
		} else {
			j.within(name, "param", floats.Norm(flat(value), math.Inf(1)))
		}
	}
}

func (j judge) counts() {
	j.within("indices", "", 1)
	if j.within("mean_counts", "mean_count", 1); j.want["mean_counts"] == nil {
		return
	}
	least, most := flat(j.want["min_counts"]), flat(j.want["max_counts"])
	for i, count := range slices.Concat(flat(j.got["min_counts"]), flat(j.got["max_counts"])) {
		if i %= len(least); !(least[i] <= count && count <= most[i]) {
			j.Fatalf("particle %d is drawn %v times", i, count)
		}
	}
}

func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no cases: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var c struct{ Expected, Tolerance object }
			if err := json.Unmarshal(text, &c); err != nil {
				t.Fatal(err)
			}
			j := judge{T: t, want: c.Expected, tolerance: c.Tolerance}
			var answer bytes.Buffer
			if err := solve(bytes.NewReader(text), &answer); err != nil {
				t.Fatal(err)
			}
			if err := json.Unmarshal(answer.Bytes(), &j.got); err != nil {
				t.Fatal(err)
			}
			if j.got["error"] != j.want["error"] {
				t.Fatalf("the refusal is %v, want %v", j.got["error"], j.want["error"])
			}
			j.within("loglik", "loglik", 1)
			j.within("logliks", "loglik", 1)
			j.moments("filtered")
			j.moments("smoothed")
			j.fit()
			j.counts()
		})
	}
}
