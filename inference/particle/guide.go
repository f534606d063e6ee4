package particle

import (
	"fmt"
	"reflect"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/sampling"
	"github.com/latent/latent/sampling/vec"
	"github.com/latent/latent/ssm"
)

// Move is what is known when particles move to step t. Its slices must not be
// modified or kept.
type Move struct {
	// From is step t-1, as the transition gets it. It is zero if t is 0.
	From ssm.Step
	// To is step t, as the emission gets it.
	To ssm.Step
	// X is the observation x[t]. Any or all of its entries may be NaN.
	X []float64
}

// Proposal moves particles with knowledge of the data. Like a model, it gets one
// block of particles at a time, from several goroutines at once.
type Proposal interface {
	// Propose fills dst with draws of z[t] given z[t-1] = z, which is nil if t is 0.
	// It sets logRatio[i] to ln p - ln q at draw i, where p is the model's
	// transition or initial distribution, and q is the proposal. The two densities
	// may be those of any variable that determines the state, such as its noise.
	Propose(dst *mat.Dense, logRatio []float64, z *mat.Dense, move Move, src *sampling.Stream) error
}

// DrawFunc is like [Proposal.Propose], but sets logProb[i] to ln q alone.
type DrawFunc func(dst *mat.Dense, logProb []float64, z *mat.Dense, move Move, src *sampling.Stream) error

// NewProposal returns the proposal that draws by draw, and takes ln p from the
// model, which must be an [ssm.InitialScorer] and an [ssm.TransitionScorer].
func NewProposal(model ssm.Model, draw DrawFunc) (Proposal, error) {
	initial, err := capability[ssm.InitialScorer](model, "a proposal")
	if err != nil {
		return nil, err
	}
	transition, err := capability[ssm.TransitionScorer](model, "a proposal")
	if err != nil {
		return nil, err
	}
	if draw == nil {
		return nil, fmt.Errorf("%w: a proposal needs a function that draws", ssm.ErrSettings)
	}
	return scoredProposal{initial, transition, draw}, nil
}

type scoredProposal struct {
	initial    ssm.InitialScorer
	transition ssm.TransitionScorer
	draw       DrawFunc
}

func (p scoredProposal) Propose(dst *mat.Dense, logRatio []float64, z *mat.Dense, move Move, src *sampling.Stream) error {
	logProb := vec.Borrow(len(logRatio))
	defer logProb.Release()
	err := p.draw(dst, logProb.Data, z, move, src)
	switch {
	case err != nil:
	case z == nil:
		err = p.initial.InitialLogProb(logRatio, dst, move.To)
	default:
		err = p.transition.TransitionLogProb(logRatio, dst, z, move.From)
	}
	vec.Sub(logRatio, logRatio, logProb.Data)
	return err
}

// Twist rates the particles of step t-1 by how well they suit what follows, and
// the filter resamples by weight times twist. One that approximates p(x[t] | z[t-1])
// gives the auxiliary filter. One that approximates the backward filter
// p(x[t], x[t+1], ... | z[t-1]) gives the twisted filter; it holds its sequence
// itself, and finds its place by move.From.Index.
//
// A twist matters only up to a factor that all particles share. It must be positive
// wherever that probability is, and safe for concurrent use.
type Twist interface {
	// LogTwist sets dst[i] to the log twist of z[t-1] = row i of z.
	LogTwist(dst []float64, z *mat.Dense, move Move) error
}

// TwistFunc is a function that serves as a [Twist].
type TwistFunc func(dst []float64, z *mat.Dense, move Move) error

// LogTwist calls f.
func (f TwistFunc) LogTwist(dst []float64, z *mat.Dense, move Move) error { return f(dst, z, move) }

// capability returns the model as a C, or an error that says who needs that.
func capability[C any](model ssm.Model, user string) (C, error) {
	c, ok := model.(C)
	if !ok {
		return c, fmt.Errorf("%w: %s needs an %v, which %T is not", ssm.ErrCapability, user, reflect.TypeFor[C](), model)
	}
	return c, nil
}
