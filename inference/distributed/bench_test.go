package distributed_test

import (
	"fmt"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/latent/latent/inference/distributed"
	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/online"
	"github.com/latent/latent/internal/systems"
)

func discard(string, distributed.Scores) {}

func init() { register.Function2x0(discard) }

// BenchmarkPrism times whole jobs on 200,000 steps, beside the same work without Beam.
func BenchmarkPrism(b *testing.B) {
	model, em := systems.Rotating(), kalman.EMSettings{Iterations: 10, Tolerance: -1}
	linear := must(distributed.NewLinear(model))
	for _, sequences := range []int{200, 4000} {
		data := simulate(model, sequences, 200_000/sequences-2, 1)
		seqs := inOrder(data)
		job := func(add func(beam.Scope, beam.PCollection)) func(*testing.B) {
			return func(b *testing.B) {
				for b.Loop() {
					p, s := beam.NewPipelineWithRoot()
					add(s, must(distributed.Create(s, data)))
					execute(b, p)
				}
			}
		}
		name := fmt.Sprint(sequences, " sequences/")
		b.Run(name+"create", job(func(beam.Scope, beam.PCollection) {}))
		b.Run(name+"score", job(func(s beam.Scope, c beam.PCollection) {
			beam.ParDo0(s, discard, must(distributed.Score(s, linear, c, online.Settings{})).Results)
		}))
		b.Run(name+"score without Beam", func(b *testing.B) {
			for b.Loop() {
				for key, seq := range data {
					must(must(online.NewFilter(model, key, online.Settings{})).Run(b.Context(), seq, nil))
				}
			}
		})
		b.Run(name+"EM", job(func(s beam.Scope, c beam.PCollection) { must(distributed.EM(s, linear, c, em)) }))
		b.Run(name+"EM without Beam", func(b *testing.B) {
			for b.Loop() {
				must(kalman.EM(b.Context(), model, seqs, em))
			}
		})
	}
}
