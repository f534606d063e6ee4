package vae

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/flow"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/neural"
)

// Model is a variational auto-encoder. Make one with [New] or [NewModel].
type Model struct {
	Prior Prior
	// Decoder gives p(x | z) from z.
	Decoder dist.Network
	// Encoder gives q(z | x) from two inputs as wide as x: its entries, centred
	// and zero where missing, and a 1 for each missing one, or nil if there is none.
	Encoder dist.Network
	// Sampler, if not nil, moves each draw of a Gaussian encoder on towards the true posterior.
	Sampler flow.Sampler
	// Bound is nil for the ELBO.
	Bound Bound
	// Warmup anneals ln q - ln p(z) in the loss of any bound, never in the value that
	// is reported. Without it a new model gives up most of its latent entries for good.
	Warmup inference.Annealing

	// RawUnits keeps training from rescaling real columns. It is implied by a decoder that is fixed, in whole or in part.
	RawUnits bool
	Scaling  *neural.Scaling
}

// Prior is the distribution of the latent variable. The zero value is the standard normal.
type Prior struct {
	Head   dist.Head
	Inputs *nn.Param
}

// NewPrior returns a learned prior. Its inputs start a little apart, so that the components of a mixture can part.
func NewPrior(head dist.Head) Prior { return Prior{head, nn.NewParam(nn.Uniform(0.5), head.Inputs())} }

// Config describes a model of built-in parts. Head is required.
type Config struct {
	// Head gives the distribution of an example's columns.
	Head dist.Head
	// Latent is the size of z. Zero means that of Posterior or Prior, or else 8.
	Latent int
	// Posterior is the encoder's head. Nil means a Gaussian, with a full covariance up to 8 entries.
	Posterior dist.Head
	// Prior is the head of a learned prior. Nil means the standard normal.
	Prior dist.Head

	// Hidden lists the encoder's hidden widths, and backwards the decoder's. Nil
	// means two of 128, or one in convolutional networks; an empty list, none.
	Hidden []int
	// Activation is that of the hidden layers. Zero means ELU.
	Activation nn.Activation
	// Image, unless zero, makes both networks convolutional, with a stage for each
	// of Channels. Nil means 16 and 32. Head must be of one family, and no mixture.
	Image    nn.Image
	Channels []int
}

// New returns an untrained model, whose warm-up runs from 0.1 over the first 30%
// of training. [Fit] reports any fault in c.
func New(c Config) *Model {
	if c.Head == nil || len(c.Head.Support()) == 0 || c.Latent < 0 {
		return new(Model)
	}
	if given := cmp.Or(c.Posterior, c.Prior); given != nil && c.Latent == 0 {
		c.Latent = len(given.Support())
	}
	c.Latent, c.Activation = cmp.Or(c.Latent, 8), cmp.Or(c.Activation, nn.ELU)
	if c.Posterior == nil {
		c.Posterior = dist.FullIfSmall.Head(c.Latent, dist.Scales{})
	}
	var prior Prior
	if c.Prior != nil {
		prior = NewPrior(c.Prior)
	}
	networks := c.perceptrons
	if c.Image != (nn.Image{}) || c.Channels != nil {
		networks = c.convolutions
	}
	decoder, encoder := networks()
	m := NewModel(prior, dist.Network{Net: decoder, Head: c.Head}, dist.Network{Net: encoder, Head: c.Posterior})
	m.Warmup = inference.Annealing{Start: 0.1, Share: 0.3}
	return m
}

// widths returns the encoder's output widths and the decoder's hidden ones.
func (c Config) widths(usual ...int) (encoder, decoder []int) {
	if c.Hidden == nil {
		c.Hidden = usual
	}
	decoder = slices.Clone(c.Hidden)
	slices.Reverse(decoder)
	return append(slices.Clone(c.Hidden), c.Posterior.Inputs()), decoder
}

// The weights of the marks of missing entries start at zero, so that until an
// encoder is trained on data with gaps, it takes a missing entry for an average one.
func marksLike(weights *nn.Param) *nn.Param { return nn.NewParam(nn.Constant(0), weights.Shape()...) }

func (c Config) perceptrons() (decoder, encoder nn.Layer) {
	down, up := c.widths(128, 128)
	mlp := nn.NewMLP(nn.In{len(c.Head.Support()), 0}, c.Activation, down...)
	first := mlp.Layers[0].Weights
	first[1] = marksLike(first[0])
	return nn.NewMLP(nn.In{c.Latent}, c.Activation, append(up, c.Head.Inputs())...), mlp
}

func (c Config) convolutions() (decoder, encoder nn.Layer) {
	if len(c.Channels) == 0 {
		c.Channels = []int{16, 32}
	}
	down, up := c.widths(128)
	layers := nn.NewConvEncoder(c.Image, c.Activation, c.Channels, down...)
	first := layers[0].(*nn.Conv)
	first.Kernels = append(first.Kernels, marksLike(first.Kernels[0]))
	return nn.NewConvDecoder(nn.In{c.Latent}, c.Image, c.Head.Inputs()/len(c.Head.Support()), c.Activation, c.Channels, up...), layers
}

// NewModel returns the model of the given parts.
func NewModel(prior Prior, decoder, encoder dist.Network) *Model {
	m := &Model{Prior: prior, Decoder: decoder, Encoder: encoder}
	if decoder.Head != nil {
		m.Scaling = neural.NewModel(ssm.Dims{Obs: m.columns()}, nil, nil, nil).Scaling
	}
	return m
}

// Load reads a model that nn.Save or [Fit] wrote.
func Load(path string) (*Model, error) { return nn.Load[*Model](path) }

func (m *Model) columns() int { return len(m.Decoder.Head.Support()) }

func (m *Model) latent() int { return len(m.Encoder.Head.Support()) }

// Check returns an error if a part is missing, or the parts do not fit together.
func (m *Model) Check() error {
	if m == nil || m.Decoder.Net == nil || m.Decoder.Head == nil || m.Encoder.Net == nil || m.Encoder.Head == nil || m.columns() < 1 || m.latent() < 1 {
		return fmt.Errorf("%w: a model needs a decoder and an encoder, each with a head of positive size", ssm.ErrSettings)
	}
	prior := make([]dist.Support, m.latent())
	if m.Prior.Head != nil {
		prior = m.Prior.Head.Support()
	}
	switch {
	case m.Scaling == nil || m.Scaling.Measured == nil || len(m.Scaling.Units().Obs.Shift) != m.columns() || len(m.Scaling.Units().Features.Shift) != m.columns():
		return fmt.Errorf("%w: the model was not made by vae.New or vae.NewModel with its sizes", ssm.ErrSettings)
	case !reparametrised(m.Encoder.Head):
		return fmt.Errorf("%w: a posterior's draws must have gradients, which those of discrete distributions and mixtures lack", ssm.ErrCapability)
	case !slices.Equal(prior, m.Encoder.Head.Support()):
		return fmt.Errorf("%w: the prior's %d entries and the posterior's %d are not of the same kinds", ssm.ErrShape, len(prior), m.latent())
	}
	return nil
}

func reparametrised(head dist.Head) bool {
	switch h := head.(type) {
	case dist.MixtureHead:
		return false
	case flow.Head:
		return reparametrised(h.Base)
	case dist.ProductHead:
		return !slices.ContainsFunc(h, func(part dist.Head) bool { return !reparametrised(part) })
	}
	return !slices.ContainsFunc(head.Support(), func(s dist.Support) bool { return s != dist.Real && s != dist.Unit })
}

// prior returns p(z) with the given batch axes.
func (m *Model) prior(g *nn.Graph, batch ...int) dist.Distribution {
	if m.Prior.Head == nil {
		return dist.StandardNormal(g, append(slices.Clone(batch), m.latent())...)
	}
	return m.Prior.Head.Apply(g, op.Broadcast(g.Param(m.Prior.Inputs), append(slices.Clone(batch), m.Prior.Head.Inputs())...))
}

// posterior returns the encoder's output (B×Inputs).
func (m *Model) posterior(g *nn.Graph, b batch) *op.Node {
	var missing *op.Node
	if b.mask != nil {
		missing = op.Affine(b.mask, -1, 1)
	}
	return m.Encoder.Net.Apply(g, b.features, missing)
}

// logLik returns ln p(x | z) (…×B) in the data's units, for z (…×B×Latent).
func (m *Model) logLik(g *nn.Graph, b batch, z *op.Node) *op.Node {
	return op.Sub(m.Decoder.Given(g, z).LogProb(b.x, b.mask), b.logScale)
}

// logJoint returns ln p(x, z), like logLik.
func (m *Model) logJoint(g *nn.Graph, b batch, z *op.Node) *op.Node {
	return op.Add(m.logLik(g, b, z), m.prior(g).LogProb(z, nil))
}

// draw samples q, whose batch is K×B, and scores the draws.
func (m *Model) draw(g *nn.Graph, b batch, q dist.Distribution) Draws {
	prior := m.prior(g)
	var z, logQ, kl *op.Node
	if m.Sampler != nil {
		z, logQ = m.Sampler.Draw(g, q, func(z *op.Node) *op.Node { return m.logJoint(g, b, z) })
	} else {
		z = q.Sample(g)
		logQ, kl = q.LogProb(z, nil), dist.KL(q, prior)
	}
	logRatio := op.Sub(logQ, prior.LogProb(z, nil))
	return Draws{Z: z, LogLik: m.logLik(g, b, z), LogRatio: logRatio, KL: cmp.Or(kl, logRatio)}
}

// copies returns x (B×N) k times (K×B×N).
func copies(x *op.Node, k int) *op.Node {
	if k < 1 {
		panic(fmt.Errorf("%w: %d samples", ssm.ErrSettings, k))
	}
	return op.Broadcast(x, k, op.Dim(x, 0), op.Dim(x, 1))
}
