package distributed

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/log"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/latent/latent/ssm"
)

func init() {
	registerElement[Failure]()
	register.Emitter2[string, Failure]()
}

// Output is what a transform gives.
type Output struct {
	Results beam.PCollection
	// Failures is a KV<string, [Failure]> with each sequence, file or trial that has
	// no part in the results. Each is also logged as a warning, and counted by the
	// metric "failures" in the namespace "latent".
	Failures beam.PCollection
}

// Failure is an error that has come from a worker. [errors.Is] still tells which of
// package ssm's kinds it is.
type Failure struct { //nolint:errname // it is first of all an element of a collection
	Message string
	// Kind is the text of the error of package ssm that it wraps, or empty.
	Kind string
}

var (
	kinds    = []error{ssm.ErrStored, ssm.ErrShape, ssm.ErrData, ssm.ErrSettings, ssm.ErrCapability, ssm.ErrNumerical}
	failures = beam.NewCounter("latent", "failures")
)

func (f Failure) Error() string { return f.Message }

// Is reports whether target is the failure's kind.
func (f Failure) Is(target error) bool {
	return slices.Contains(kinds, target) && target.Error() == f.Kind
}

func failureOf(err error) Failure {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return Failure{err.Error(), kind.Error()}
		}
	}
	return Failure{Message: err.Error()}
}

// guarded returns what work does, or its panic as an error, so that a user's model
// that panics on one sequence does not end the job.
func guarded[R any](work func() (R, error)) (result R, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

// leaveOut reports the failure of an element. It returns an error only if the bundle
// was cancelled, which is no fault of the element.
func leaveOut(ctx context.Context, key string, err error, fail func(string, Failure)) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failures.Inc(ctx, 1)
	log.Warnf(ctx, "latent: %q is left out: %v", key, err)
	fail(key, failureOf(err))
	return nil
}
