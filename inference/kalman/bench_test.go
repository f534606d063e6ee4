package kalman_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/ssm"
)

// BenchmarkSteps reports the time of a step, for each call on each kind of system.
func BenchmarkSteps(b *testing.B) {
	const steps = 500
	r, vague := newRandom(1), ssm.Prior{Variance: 100}
	problems := map[string]problem{}
	for _, size := range [][2]int{{1, 1}, {4, 2}, {6, 3}, {7, 3}, {16, 8}, {64, 32}, {4, 100}} {
		s := r.problem(plainShape(size[0], size[1], 1)).model.System()
		add := func(name string, gaps float64) {
			model := must(ssm.NewLinearGaussian(s))
			problems[fmt.Sprintf("%dx%d%s", size[0], size[1], name)] = problem{model, r.sequence(model, steps, gaps)}
		}
		s.Emission.Cov.SymRankOne(s.Emission.Cov, 1, vec(r.vector(size[1])...))
		if add("", 0); size[1] == 100 {
			add("-gaps", 0.1)
			s.Emission.Cov = diagonal(slices.Repeat([]float64{1}, 100)...)
			add("-gaps-diagonal", 0.1)
		}
	}
	for name, model := range map[string]*ssm.LinearGaussian{
		"arma":     must(ssm.Sum(0, ssm.ARMA([]float64{0.5, 0.2}, []float64{0.3, 0.1}, 1))),
		"seasonal": must(ssm.Sum(1, ssm.Trend(1, 1, vague), ssm.Seasonal(52, 1, vague))),
		"uneven":   must(ssm.Sum(1, ssm.ConstantVelocity(2, 1, vague))),
		"skipping": must(ssm.Sum(1, ssm.Trend(1, 1, vague), ssm.Seasonal(7, 1, vague))),
	} {
		seq := r.sequence(model, steps, 0)
		for t := 0; t < steps && name == "uneven"; t++ {
			seq.Durations = append(seq.Durations, r.ExpFloat64())
		}
		for t := 0; t < steps && name == "skipping"; t++ {
			seq.Durations = append(seq.Durations, float64(1+r.IntN(3)))
		}
		problems[name] = problem{model, seq}
	}
	one := kalman.Settings{Workers: 1}
	for name, p := range problems {
		for call, run := range map[string]func(){
			"LogLik":    func() { must(kalman.LogLik(p.model, p.seq, one)) },
			"Smooth":    func() { must(kalman.Smooth(p.model, p.seq, one)) },
			"Expect":    func() { must(kalman.Expect(b.Context(), p.model, []ssm.Sequence{p.seq}, 1)) },
			"Backward":  func() { must(kalman.RunBackward(p.model, p.seq)) },
			"Extended":  func() { must(kalman.LogLik(p.model, p.seq, kalman.Settings{Method: kalman.Extended})) },
			"Unscented": func() { must(kalman.LogLik(p.model, p.seq, kalman.Settings{Method: kalman.Unscented})) },
		} {
			b.Run(name+"/"+call, func(b *testing.B) {
				for b.Loop() {
					run()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*steps), "ns/step")
			})
		}
	}
}
