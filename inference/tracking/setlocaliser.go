package tracking

import (
	"math"
	"slices"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sets"
)

// SetLocaliser is the localiser of section 8.4.4. It takes the image for a density, draws
// particles from it, and reads nothing else. It anchors where the particles are
// dense, and a Deep Set of those around the anchor gives the window.
type SetLocaliser struct {
	// Particles is the size of the population. It may change after training.
	Particles int
	// Net takes particles (B×Particles×2) and their weights, which are 0 or 1, to eight outputs.
	Net nn.Layer
}

// NewSetLocaliser returns a localiser of 200 particles whose layers, and the
// aggregation, have the given width.
func NewSetLocaliser(width int, a sets.Aggregation) *SetLocaliser {
	net := sets.New(sets.Config{In: 2, Out: width, Width: width, Aggregation: a})
	return &SetLocaliser{Particles: 200, Net: nn.Sequential{net, nn.NewLinear(nn.In{width}, windowOutputs).Zero()}}
}

// Localise implements [Localiser].
func (l *SetLocaliser) Localise(g Graph, images *op.Node, size float64) (position, logSize dist.Normal) {
	// Trying a fixed number of particles as the anchor keeps the cost linear in the population.
	const candidates, shifts = 16, 4
	particles := l.draw(g, images)
	xs, ys := op.Transpose(part(particles, across)), op.Transpose(part(particles, down))
	squaredDistances := func(points *op.Node) *op.Node { // B×points×Particles
		return op.Add(op.Square(op.Sub(part(points, across), xs)), op.Square(op.Sub(part(points, down), ys)))
	}
	closeness := func(points *op.Node, width float64) *op.Node {
		return op.Scale(squaredDistances(points), -0.5/(width*width))
	}
	tried := op.Slice(particles, -2, 0, min(candidates, l.Particles))
	density := op.Sum(op.Exp(closeness(tried, blur*size)), -1)
	anchor := op.BatchMatMul(op.Unsqueeze(winner(density, -1), -2), tried)
	// A particle lies on a stroke; mean shifts move the anchor to the middle of its object.
	for range shifts {
		anchor = op.BatchMatMul(op.Softmax(closeness(anchor, size/3), -1), particles)
	}

	distances := op.Squeeze(squaredDistances(anchor), -2)
	reach := op.Affine(op.Unsqueeze(op.Min(distances, -1), -1), 1, square(surroundings*size/2))
	seen := op.Scale(op.Sub(particles, anchor), 1/(blur*size))
	return window(l.Net.Apply(g.Graph, seen, op.Greater(reach, distances)), op.Squeeze(anchor, -2), size)
}

// draw returns particles (B×Particles×2) at the centres of pixels, in proportion to their
// ink. For modes, the quantiles come from a sequence that is evenly spread at every length.
func (l *SetLocaliser) draw(g Graph, images *op.Node) *op.Node {
	batch, cols := op.Dim(images, 0), op.Dim(images, -1)
	var quantiles *op.Node
	if g.Modes {
		even := make([]float64, l.Particles)
		for i := range even {
			_, even[i] = math.Modf(0.5 + float64(i)*math.Phi)
		}
		quantiles = op.Broadcast(g.Const(even, l.Particles), batch, l.Particles)
	} else {
		quantiles = g.Uniform(batch, l.Particles)
	}
	invert := func(dst []float64, x [][]float64) {
		for i, q := range x[1] {
			pixel, _ := slices.BinarySearch(x[0], q*x[0][len(x[0])-1])
			dst[2*i+across], dst[2*i+down] = cellCentre(pixel, cols)
		}
	}
	cumulative := op.CumSum(withLast(op.ReLU(images), 2, -1), -1)
	return op.Unflatten(op.Each(2*l.Particles, func() func([]float64, [][]float64) { return invert }, cumulative, quantiles), 2)
}

// winner returns weights that are 1 for the greatest score along an axis. Ties share it.
func winner(scores *op.Node, axis int) *op.Node {
	best := op.Equal(scores, op.Unsqueeze(op.Max(scores, axis), axis))
	return op.Div(best, op.Unsqueeze(op.Sum(best, axis), axis))
}
