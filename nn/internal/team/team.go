// Package team runs a fixed set of tasks side by side, again and again,
// without allocating and without keeping goroutines between runs.
package team

import (
	"fmt"
	"sync"
)

// Team is a set of tasks. It is not safe for concurrent use.
type Team struct {
	tasks []func()
	errs  []error
	done  sync.WaitGroup
}

// New returns a team of n tasks, of which task i calls work(i).
func New(n int, work func(i int) error) *Team {
	t := &Team{errs: make([]error, n)}
	for i := range n {
		t.tasks = append(t.tasks, func() {
			defer t.done.Done()
			defer Recover(&t.errs[i])
			t.errs[i] = work(i)
		})
	}
	return t
}

// Run runs every task and returns the error, or the panic, of the first that failed.
func (t *Team) Run() error {
	t.done.Add(len(t.tasks))
	if len(t.tasks) == 1 {
		t.tasks[0]()
		return t.errs[0]
	}
	// The caller takes no task itself: the scheduler holds the newest goroutine
	// back for the caller's core, and hands it over at once only if the caller waits.
	for _, task := range t.tasks {
		go task()
	}
	t.done.Wait()
	for _, err := range t.errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Recover stores a panic in *err. Defer it.
func Recover(err *error) {
	switch r := recover().(type) {
	case nil:
	case error:
		*err = r
	default:
		*err = fmt.Errorf("panic: %v", r)
	}
}
