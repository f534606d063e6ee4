package example

import (
	"context"
	"errors"
	"flag"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func runWith(t *testing.T, run func(context.Context, *Run) error, args ...string) (stdout, stderr string, err error) {
	var out, progress strings.Builder
	r := &Run{stdout: &out, stderr: &progress}
	err = r.main(t.Context(), "demo", flag.NewFlagSet("demo", flag.ContinueOnError), args, run)
	return out.String(), progress.String(), err
}

func TestOutput(t *testing.T) {
	t.Chdir(t.TempDir())
	stdout, stderr, err := runWith(t, func(_ context.Context, r *Run) error {
		bar := r.Progress("fit", 10)
		bar.Set(4)
		bar.Done()
		table := r.Table("model", "RMSE", "steps")
		table.Row("naïve", 1.15449, math.NaN())
		table.Row("learned", 0.068751, 12000)
		table.Print()
		r.Report("seconds", r.Budget(time.Hour).Seconds())
		r.Report("lost", math.NaN())
		return r.Save("a.txt", func(io.Writer) error { return nil })
	}, "-json", "-minutes", "0.5")
	want := `
model       RMSE  steps
naïve      1.154      -
learned  0.06875  12000

wrote ` + filepath.Join("out", "demo", "a.txt") + `
{"lost":null,"seconds":30}
`
	if err != nil || stdout != want || !strings.Contains(stderr, "fit 100%") {
		t.Errorf("got %v, output\n%s\nand progress %q", err, stdout, stderr)
	}
}

func TestBadCommandLines(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"data.csv"}, {"-minutes", "-1"}, {"-out", "file"}} {
		_, _, err := runWith(t, func(context.Context, *Run) error { return nil }, args...)
		if err == nil || !strings.Contains(err.Error(), args[0]) {
			t.Errorf("%v: got %v", args, err)
		}
	}
}

func TestDataFile(t *testing.T) {
	r := &Run{Data: t.TempDir()}
	want := filepath.Join(r.Data, "set.csv")
	if _, err := r.DataFile("set.csv", "the archive"); !errors.Is(err, ErrNoData) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "the archive") {
		t.Errorf("got %v", err)
	}
	if err := os.WriteFile(want, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := r.DataFile("set.csv", ""); got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
