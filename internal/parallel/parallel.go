// Package parallel shares the iterations of a loop among goroutines.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Workers returns how many goroutines to use for n iterations, at most limit of
// them. A limit of zero stands for GOMAXPROCS.
func Workers(limit, n int) int {
	if limit <= 0 {
		limit = runtime.GOMAXPROCS(0)
	}
	return max(1, min(limit, n))
}

// For calls body(worker, i) for each i below n, on the given number of goroutines
// of which the caller's is one. Calls with the same worker, a number below
// workers, do not overlap.
//
// It behaves like the serial loop: it returns the error of the lowest i that fails,
// and a panic in body reaches the caller. After a failure it starts no more calls.
func For(workers, n int, body func(worker, i int) error) error {
	if workers <= 1 || n <= 1 {
		for i := range n {
			if err := body(0, i); err != nil {
				return err
			}
		}
		return nil
	}
	l := &shared{n: n, body: body, failedAt: n}
	for worker := 1; worker < min(workers, n); worker++ {
		l.running.Go(func() { l.work(worker) })
	}
	l.work(0)
	l.running.Wait()
	if l.panicked != nil {
		panic(l.panicked)
	}
	return l.err
}

// shared is the state of one call of [For].
type shared struct {
	n       int
	body    func(worker, i int) error
	next    atomic.Int64
	running sync.WaitGroup

	mu       sync.Mutex
	failedAt int
	err      error
	panicked any
}

func (l *shared) work(worker int) {
	var i int
	defer func() {
		if v := recover(); v != nil {
			l.fail(i, nil, v)
		}
	}()
	for {
		if i = int(l.next.Add(1)) - 1; i >= l.n {
			return
		}
		if err := l.body(worker, i); err != nil {
			l.fail(i, err, nil)
		}
	}
}

func (l *shared) fail(i int, err error, panicked any) {
	l.next.Store(int64(l.n))
	l.mu.Lock()
	defer l.mu.Unlock()
	if i < l.failedAt {
		l.failedAt, l.err, l.panicked = i, err, panicked
	}
}

// Loop runs a loop that is repeated many times and whose cost is not known
// beforehand. It keeps to the caller's goroutine while the loop is too short to
// pay for waking others. The zero value is ready for use.
type Loop struct {
	work time.Duration // of the last run, over all goroutines
	ran  bool
}

// worthSharing is a few times what it costs to wake a thread and wait for it.
const worthSharing = 60 * time.Microsecond

// For is like the function [For], with workers as an upper limit.
func (l *Loop) For(workers, n int, body func(worker, i int) error) error {
	if workers <= 1 || n <= 1 {
		return For(1, n, body)
	}
	if l.ran && l.work < worthSharing {
		workers = 1
	}
	start := time.Now()
	err := For(workers, n, body)
	l.work, l.ran = time.Since(start), true
	if workers > 1 {
		l.work += l.work / 2
	}
	return err
}
