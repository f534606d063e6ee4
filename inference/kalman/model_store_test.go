package kalman_test

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

func TestSavedModelIsTheSame(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		p := drawProblem(rt)
		system := p.model.System()
		system.Name = string(rapid.SliceOf(rapid.Byte()).Draw(rt, "name"))
		model := must(ssm.NewLinearGaussian(system))
		var file bytes.Buffer
		err := kalman.SaveModel(&file, model)
		if system.VaryEmission != nil {
			wantError(t, err, ssm.ErrCapability, "functions")
			return
		}
		ok(err)
		wantError(t, failure(kalman.LoadModel(bytes.NewReader(file.Bytes()[:file.Len()/2]))), ssm.ErrStored)
		loaded := must(kalman.LoadModel(&file))
		nearScalar(rt, "the log likelihood", must(kalman.LogLik(loaded, p.seq, kalman.Settings{})), must(kalman.LogLik(model, p.seq, kalman.Settings{})), 0)
		ok(must(kalman.NewFilter(loaded, kalman.Settings{})).Restore(bytes.NewReader(saved(must(kalman.NewFilter(model, kalman.Settings{}))))))
	})
}

func throughFile(stats *kalman.Statistics, model *ssm.LinearGaussian) (*kalman.Statistics, error) {
	var file bytes.Buffer
	ok(stats.Save(&file))
	return kalman.LoadStatistics(&file, model)
}

func TestEMFromSavedPiecesIsEM(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		start, seqs := drawFit(rt)
		s := kalman.EMSettings{Iterations: 2}
		got := new(kalman.EMResult)
		for model := start; model != nil; {
			stats := must(throughFile(must(kalman.Expect(t.Context(), model, seqs[:5], 1)), model))
			ok(stats.Merge(must(throughFile(must(kalman.Expect(t.Context(), model, seqs[5:], 1)), model))))
			var err error
			got, model, err = s.Iterate(got.LogLiks, stats)
			ok(err)
		}
		want := must(kalman.EM(t.Context(), start, seqs, s))
		near(rt, "the log likelihoods", vec(got.LogLiks...), vec(want.LogLiks...), 1e-11)
		nearScalar(rt, "the model's log likelihood", totalLogLik(got.Model, seqs), last(want.LogLiks), 1e-11)
	})
}

func TestSavedStatisticsKnowTheirModel(t *testing.T) {
	r, s := newRandom(1), plainShape(2, 2, 5)
	s.varying = true
	p := r.problem(s)
	stats := must(kalman.Expect(t.Context(), p.model, []ssm.Sequence{p.seq}, 1))
	wantError(t, failure(throughFile(stats, r.problem(s).model)), ssm.ErrStored, "another model")
	wantError(t, failure(must(throughFile(stats, p.model)).Maximise(kalman.TransitionState)), ssm.ErrCapability, "varies")
}
