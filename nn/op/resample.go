package op

import (
	"math"

	"github.com/latent/latent/internal/kernel"
	"github.com/latent/latent/nn/internal/plan"
	"github.com/latent/latent/sampling"
)

// Resample draws ancestors (B×P), for [Gather], from B populations of P
// particles with the given log weights (B×P). Each population's draw is a
// function of its entry of noise (B), which should be uniform.
//
// resampled (B×1) is 1 for the populations that meet the criterion. In the others,
// and in those whose weights are all zero or not numbers, each particle is its own
// ancestor. Neither result has a gradient.
func Resample(logWeights, noise *Node, r sampling.Resampler, when sampling.Criterion) (ancestors, resampled *Node) {
	if logWeights.Dims() != 2 || noise.Dims() != 1 || Dim(noise, 0) != Dim(logWeights, 0) {
		fail("Resample", "shapes %v and %v; want B×P and B", logWeights.Shape(), noise.Shape())
	}
	if err := r.Resample(nil, []float64{1}, sampling.NewStream(0)); err != nil {
		fail("Resample", "%v", err)
	}
	rows, particles := Dim(logWeights, 0), Dim(logWeights, 1)
	y := applyTuple(rule{name: "Resample", in: Nodes{logWeights, noise}, lower: func(b *plan.Block, in values) values {
		out := values{plan.NewValue(rows, particles, in[0].Size), plan.NewValue(rows, 1, in[0].Size)}
		b.Apply(plan.Kernel{Rowwise: true, Cost: scalarCost, Plan: func(in, out []plan.Matrix) []kernel.Call {
			if in[0].Precision() == kernel.Single {
				return planResample[float32](r, when, in, out)
			}
			return planResample[float64](r, when, in, out)
		}}, values{b.Reshape(in[0], rows, particles), b.Reshape(in[1], rows, 1)}, out...)
		return out
	}}, []int{rows, particles}, []int{rows, 1})
	return y[0], y[1]
}

func planResample[T kernel.Float](r sampling.Resampler, when sampling.Criterion, in, out []plan.Matrix) []kernel.Call {
	n := in[0].Cols
	weights, picks, src := make([]float64, n), make([]int, n), new(sampling.Stream)
	draw := func(logWeights []T, noise T) bool {
		for j, w := range logWeights {
			weights[j] = float64(w)
		}
		if _, err := sampling.Normalize(weights, weights); err != nil || !when(sampling.ESS(weights), n) {
			return false
		}
		*src = *sampling.NewStream(math.Float64bits(float64(noise)))
		return r.Resample(picks, weights, src) == nil
	}
	return []kernel.Call{kernel.Go(func(t int) {
		logWeights, noise := plan.Elements[T](in[0], t), plan.Elements[T](in[1], t)
		ancestors, resampled := plan.Elements[T](out[0], t), plan.Elements[T](out[1], t)
		for i := range in[0].Rows {
			own := ancestors[i*n:][:n]
			if resampled[i] = 0; !draw(logWeights[i*n:][:n], noise[i]) {
				for j := range own {
					own[j] = T(j)
				}
				continue
			}
			resampled[i] = 1
			for j, pick := range picks {
				own[j] = T(pick)
			}
		}
	})}
}
