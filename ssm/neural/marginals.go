package neural

import (
	"math"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/sampling"
)

// Starter is an emission that can start near the data. Without that, a new
// model spends its states on explaining why rare events are rare.
type Starter interface {
	// StartAt takes the mean of each column of the data. It changes how the
	// parameters are first drawn, and so leaves a trained emission alone.
	StartAt(means []float64)
}

// StartAt implements [Starter] for binary columns and counts, through the last
// bias of a perceptron. Real columns are centred by the model's scaling.
func (p EmissionNetwork) StartAt(means []float64) {
	mlp, ok := p.Net.(*nn.MLP)
	if !ok {
		return
	}
	if bias := mlp.Layers[len(mlp.Layers)-1].Bias; bias != nil && bias.Init != nil {
		usual := bias.Init
		bias.Init = func(dst []float64, src *sampling.Stream) {
			usual(dst, src)
			link(dst, p.Head, means)
		}
	}
}

// rarest is the least mean that an emission starts with.
const rarest = 1e-4

// link sets the inputs of a head for which it has the given means.
func link(raw []float64, head dist.Head, means []float64) {
	switch head := head.(type) {
	case dist.BernoulliHead:
		for j := range head.N {
			raw[j] = math.Log(max(means[j], rarest) / max(1-means[j], rarest))
		}
	case dist.PoissonHead:
		for j := range head.N {
			raw[j] = math.Log(max(means[j], rarest))
		}
	case dist.ProductHead:
		for _, h := range head {
			link(raw, h, means)
			raw, means = raw[h.Inputs():], means[len(h.Support()):]
		}
	}
}
