package distributed

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/fileio"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

func init() {
	registerElement[ssm.Sequence]()
	register.Emitter2[string, ssm.Sequence]()
	register.Function1x3(unpackSequence)
	register.DoFn4x1[context.Context, fileio.ReadableFile, func(string, ssm.Sequence), func(string, Failure), error](&readFn{})
}

type keyed struct {
	Key      string
	Sequence ssm.Sequence
}

// Create returns a KV<string, ssm.Sequence> of sequences in memory. They become part
// of the job's description, so it suits small data.
func Create(s beam.Scope, sequences map[string]ssm.Sequence) (beam.PCollection, error) {
	s = s.Scope("latent.Create")
	var packed [][]byte
	for _, key := range slices.Sorted(maps.Keys(sequences)) {
		data, err := encode(keyed{key, withoutEmpty(sequences[key])})
		if err != nil {
			return beam.PCollection{}, fmt.Errorf("sequence %q: %w", key, err)
		}
		packed = append(packed, data)
	}
	return beam.ParDo(s, unpackSequence, beam.Reshuffle(s, beam.CreateList(s, packed))), nil
}

func unpackSequence(data []byte) (string, ssm.Sequence, error) {
	k, err := decode[keyed](data)
	return k.Key, k.Sequence, err
}

// Read reads the tables that match a pattern, by [seqio.ReadCSV], to a
// KV<string, ssm.Sequence>. A sequence's key is its id or, in a table without ids, the
// file's path. A file that cannot be understood is a failure under its path.
//
// The options must name the observations, since files may differ in their columns.
// Import the package of Beam that serves the pattern's file system.
func Read(s beam.Scope, pattern string, o seqio.Options) (Output, error) {
	if len(o.Observations) == 0 {
		return Output{}, fmt.Errorf("%w: name the columns in Options.Observations", ssm.ErrSettings)
	}
	s = s.Scope("latent.Read")
	files := beam.Reshuffle(s, fileio.MatchFiles(s, pattern, fileio.MatchEmptyDisallow()))
	sequences, failed := beam.ParDo2(s, &readFn{o}, fileio.ReadMatches(s, files, fileio.ReadUncompressed()))
	return Output{beam.Reshuffle(s, sequences), failed}, nil
}

type readFn struct{ Options seqio.Options }

func (fn *readFn) ProcessElement(ctx context.Context, file fileio.ReadableFile, emit func(string, ssm.Sequence), fail func(string, Failure)) error {
	// A fault of the storage ends the bundle, which the runner may try again.
	r, err := file.Open(ctx)
	if err != nil {
		return err
	}
	table, err := seqio.ReadCSV(r, fn.Options)
	if closeErr := r.Close(); closeErr != nil {
		return closeErr
	}
	if err != nil && failureOf(err).Kind == "" {
		return err
	}
	if err != nil {
		return leaveOut(ctx, file.Metadata.Path, err, fail)
	}
	for i, seq := range table.Sequences {
		if table.ID == "" {
			emit(file.Metadata.Path, seq)
		} else {
			emit(table.IDs[i], seq)
		}
	}
	return nil
}

func checkSequences(c beam.PCollection) error {
	want := typex.NewKV(typex.New(reflect.TypeFor[string]()), typex.New(reflect.TypeFor[ssm.Sequence]()))
	if !c.IsValid() || !typex.IsEqual(c.Type(), want) {
		return fmt.Errorf("%w: the collection is %v, want a %v", ssm.ErrSettings, c, want)
	}
	return nil
}

// checkDataSet is checkSequences for a transform that needs all of them at once.
func checkDataSet(c beam.PCollection) error {
	if err := checkSequences(c); err != nil {
		return err
	}
	if c.WindowingStrategy().Fn.Kind != window.GlobalWindows {
		return fmt.Errorf("%w: learning needs sequences in the global window", ssm.ErrSettings)
	}
	return nil
}
