package parallel

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

func TestForBehavesLikeTheSerialLoop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, workers := rapid.IntRange(0, 200).Draw(t, "n"), rapid.IntRange(1, 6).Draw(t, "workers")
		failsFrom := rapid.IntRange(0, 400).Draw(t, "failsFrom")
		var loop Loop
		for _, run := range []func(int, int, func(int, int) error) error{For, loop.For, loop.For} {
			visits, busy := make([]int, n), make([]atomic.Bool, workers)
			err := run(workers, n, func(worker, i int) error {
				if busy[worker].Swap(true) {
					return errors.New("two calls share a worker")
				}
				defer busy[worker].Store(false)
				if visits[i]++; i >= failsFrom {
					return fmt.Errorf("%d", i)
				}
				return nil
			})
			if failsFrom >= n && err != nil || failsFrom < n && (err == nil || err.Error() != fmt.Sprint(failsFrom)) {
				t.Fatalf("the error is %v", err)
			}
			for i, count := range visits[:min(n, failsFrom)] {
				if count != 1 {
					t.Fatalf("iteration %d ran %d times", i, count)
				}
			}
		}
	})
}

func TestPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if v := recover(); v != 5 {
			t.Errorf("recovered %v, want 5", v)
		}
	}()
	t.Error(For(4, 100, func(_, i int) error {
		if i >= 5 {
			panic(i)
		}
		return nil
	}))
}
