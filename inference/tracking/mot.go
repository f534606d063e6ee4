package tracking

import (
	"fmt"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

// Motion is a Markov model of how one object moves, with its posterior (section 5.2.3).
// A state is any list of nodes whose first is the position (…×2); the leading axes are the batch.
// A logRatio (…) is ln p - ln q of what was drawn.
type Motion interface {
	// BurnIn returns M, the number of frames that Start needs.
	BurnIn() int
	// Start returns the state at frame M, from the positions found so far (M×…×2), the
	// one that was drawn at frame M, and the object's [Sprites.Outline] (…×4).
	Start(g Graph, found, position, outline *op.Node) (state op.Nodes, logRatio *op.Node)
	// Step moves on to a frame in which the object was found.
	Step(g Graph, state op.Nodes, found dist.Normal) (next op.Nodes, logRatio *op.Node)
	// Predict moves on by the transition alone.
	Predict(g Graph, state op.Nodes) (next op.Nodes)
}

func init() { nn.Register[*MOT]("tracking.MOT") }

// MOT adds to the position a vector m of motion, which starts from N(0, I), and a gated
// Gaussian transition of the two (equation 5.10). The first two entries of m are the velocity.
//
// The posterior fuses the transition with proposals: the position that was found, and
// an m that a network reads from the last few positions and from the object's outline.
type MOT struct {
	// Frames is the number of positions that Reader reads, and Width that of m.
	Frames, Width int
	// The networks see positions from Middle in units of Length, and steps in units of Speed.
	Middle        [2]float64
	Length, Speed float64
	// Transition takes the position and m to a gate, a candidate and raw scales for m,
	// and to a correction and raw scales for the position.
	Transition nn.Layer
	// Reader takes the last position, the steps before it and the outline to a proposal for m and its raw scales.
	Reader nn.Layer
	// Trust takes the transition's surprise to the logits of the proposal's share in m.
	Trust nn.Layer
}

// NewMOT returns a MOT with a burn-in of the given number of frames, for objects
// of about the given size in frames of height×width pixels.
func NewMOT(frames, height, width int, size float64) *MOT {
	const motion, hidden = 12, 96
	// The tanh bounds the outputs, so that no rollout can grow faster than a polynomial.
	network := func(in nn.In, out int) nn.Layer {
		return nn.Sequential{nn.NewMLP(in, nn.ReLU, hidden, hidden), nn.Tanh, nn.NewLinear(nn.In{hidden}, out).Zero()}
	}
	read := nn.In{2, 2 * (frames - 1), 4}
	return &MOT{
		Frames: frames, Width: motion,
		Middle: [2]float64{float64(width) / 2, float64(height) / 2}, Length: float64(max(height, width)) / 10, Speed: size / 10,
		Transition: network(nn.In{2, motion}, 3*motion+4),
		Reader:     nn.Sum{network(read, 2*motion), nn.Scaled{Layer: nn.NewLinear(read, 2*motion), Factor: 0.5}},
		Trust:      nn.NewLinear(nn.In{2}, motion).Zero(),
	}
}

// motState is the position and m, and what only the posterior reads.
type motState struct {
	position, m *op.Node
	recent      *op.Node // …×2·Frames: the positions found, the oldest first
	outline     *op.Node
}

func (s motState) nodes() op.Nodes { return op.Nodes{s.position, s.m, s.recent, s.outline} }

func motStateOf(n op.Nodes) motState { return motState{n[0], n[1], n[2], n[3]} }

func (s motState) pushed(position *op.Node) *op.Node {
	return op.Concat(-1, op.Slice(s.recent, -1, 2, op.Dim(s.recent, -1)), position)
}

// Check returns an error if a network is missing or a number is out of range.
func (mot *MOT) Check() error {
	if mot == nil || mot.Transition == nil || mot.Reader == nil || mot.Trust == nil || mot.Frames < 2 || mot.Width < 2 || !(mot.Length > 0 && mot.Speed > 0) {
		return fmt.Errorf("%w: a MOT needs its networks, two frames, a width of two and positive units; start from NewMOT", ssm.ErrSettings)
	}
	return nil
}

// BurnIn implements [Motion].
func (mot *MOT) BurnIn() int { return mot.Frames }

// Start implements [Motion].
func (mot *MOT) Start(g Graph, found, position, outline *op.Node) (op.Nodes, *op.Node) {
	var recent op.Nodes
	for t := range mot.Frames {
		recent = append(recent, at(found, t))
	}
	s := motState{position: position, recent: op.Concat(-1, recent...), outline: outline}
	m, logRatio := g.weigh(mot.propose(g, s), dist.StandardNormal(g.Graph, mot.Width))
	s.m = m
	return s.nodes(), logRatio
}

// Predict implements [Motion].
func (mot *MOT) Predict(g Graph, state op.Nodes) op.Nodes {
	s := motStateOf(state)
	position, m := mot.transition(g, s)
	s.position, s.m = g.Draw(position), g.Draw(m)
	s.recent = s.pushed(s.position)
	return s.nodes()
}

// Step implements [Motion].
func (mot *MOT) Step(g Graph, state op.Nodes, found dist.Normal) (op.Nodes, *op.Node) {
	s := motStateOf(state)
	positionPrior, mPrior := mot.transition(g, s)
	s.recent = s.pushed(found.Loc)

	// The product of the two Gaussians, but with the prior as wide as it has just proved
	// wrong: a transition that is sure and mistaken must not drag the object along.
	expected, measured := op.Square(positionPrior.Scale), op.Square(found.Scale)
	miss, both := op.Square(op.Sub(found.Loc, positionPrior.Loc)), op.Add(expected, measured)
	position := dist.Normal{
		Loc:   op.Lerp(found.Loc, positionPrior.Loc, op.Div(measured, op.Add(both, miss))),
		Scale: op.Sqrt(op.Div(op.Mul(expected, measured), both)),
	}
	proposal, trust := mot.propose(g, s), op.Sigmoid(mot.Trust.Apply(g.Graph, op.Log1p(op.Div(miss, both))))
	m := dist.Normal{Loc: op.Lerp(mPrior.Loc, proposal.Loc, trust), Scale: op.Lerp(mPrior.Scale, proposal.Scale, trust)}

	var positionRatio, mRatio *op.Node
	s.position, positionRatio = g.weigh(position, positionPrior)
	s.m, mRatio = g.weigh(m, mPrior)
	return s.nodes(), op.Add(positionRatio, mRatio)
}

func (mot *MOT) place(g Graph, position *op.Node) *op.Node {
	return op.Scale(op.Sub(position, g.Const(mot.Middle[:], 2)), 1/mot.Length)
}

func (mot *MOT) transition(g Graph, s motState) (position, m dist.Normal) {
	h := op.Split(mot.Transition.Apply(g.Graph, mot.place(g, s.position), s.m), -1, mot.Width, mot.Width, mot.Width, 2, 2)
	// A closed gate keeps an entry, one half open replaces it, and an open one reverses it, as a bounce does.
	gate := op.Sigmoid(op.Affine(h[0], 1, -2.5))
	m = dist.Normal{Loc: op.MulAdd(gate, op.Sub(h[1], op.Scale(s.m, 2)), s.m), Scale: dist.Scales{Start: 0.1, Min: 1e-3}.Apply(h[2])}
	step := op.Scale(op.Add(op.Slice(m.Loc, -1, 0, 2), h[3]), mot.Speed)
	return dist.Normal{Loc: op.Add(s.position, step), Scale: dist.Scales{Start: mot.Speed / 4, Min: 1e-3}.Apply(h[4])}, m
}

func (mot *MOT) propose(g Graph, s motState) dist.Normal {
	n := 2 * mot.Frames
	steps := op.Scale(op.Sub(op.Slice(s.recent, -1, 2, n), op.Slice(s.recent, -1, 0, n-2)), 1/mot.Speed)
	raw := mot.Reader.Apply(g.Graph, mot.place(g, op.Slice(s.recent, -1, n-2, n)), steps, op.Scale(s.outline, 1/mot.Length))
	h := op.Split(raw, -1, 2, mot.Width-2, mot.Width)
	velocity := op.Add(h[0], op.Slice(steps, -1, n-4, n-2))
	return dist.Normal{Loc: op.Concat(-1, velocity, h[1]), Scale: dist.Scales{Start: 0.1, Min: 1e-3}.Apply(h[2])}
}
