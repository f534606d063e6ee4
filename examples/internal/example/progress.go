package example

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Bar shows progress on standard error. It is safe for concurrent use. Its methods
// drop errors, because the work is not worth less if its bar cannot be drawn.
type Bar struct {
	bar   *progressbar.ProgressBar
	title string
}

// Progress starts a bar that is full at total. Call [Bar.Done] before printing more.
func (r *Run) Progress(title string, total int) *Bar {
	w, pause := io.Discard, 5*time.Second // A log file gets few updates.
	if r.stderr != nil {
		w = r.stderr
	}
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		pause = 100 * time.Millisecond
	}
	return &Bar{title: title, bar: progressbar.NewOptions(max(total, 1),
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(title),
		progressbar.OptionSetWidth(25),
		progressbar.OptionThrottle(pause),
		progressbar.OptionShowElapsedTimeOnFinish(),
		progressbar.OptionOnCompletion(func() { _, _ = fmt.Fprintln(w) }),
	)}
}

// Add adds n to the work done.
func (b *Bar) Add(n int) { _ = b.bar.Add(n) }

// Set sets the work done.
func (b *Bar) Set(n int) { _ = b.bar.Set(min(n, b.bar.GetMax())) }

// Notef shows a note, such as the latest loss, after the title.
func (b *Bar) Notef(format string, args ...any) {
	b.bar.Describe(b.title + ": " + fmt.Sprintf(format, args...))
}

// Done fills the bar and ends its line.
func (b *Bar) Done() { _ = b.bar.Finish() }
