package main

import (
	"math"

	"gorgonia.org/gorgonia"

	"github.com/latent/latent/inference"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm/neural"
)

func init() {
	nn.Register[Pendulum]("researcher.Pendulum")
	nn.Register[StockPendulum]("researcher.StockPendulum")
	nn.Register[Blend]("researcher.Blend")
}

// dt is the time between observations, in seconds.
const dt = 0.1

// Pendulum moves an angle and its velocity by a semi-implicit Euler step. Its
// parameters are logarithms, so that the constants stay positive.
type Pendulum struct {
	LogGravity, LogDamping *nn.Param // scalars
	LogNoise               *nn.Param // for the angle and the velocity
}

// Next implements neural.Transition.
func (p Pendulum) Next(g *nn.Graph, z *op.Node, _ neural.Step) neural.Prior {
	gravity, damping := op.Exp(g.Param(p.LogGravity)), op.Exp(g.Param(p.LogDamping))
	angle, velocity := op.Slice(z, -1, 0, 1), op.Slice(z, -1, 1, 2)
	force := op.Add(op.Mul(gravity, op.Sin(angle)), op.Mul(damping, velocity))
	velocity = op.Sub(velocity, op.Scale(force, dt))
	angle = op.Add(angle, op.Scale(velocity, dt))
	return neural.Prior{Drawn: dist.Normal{Loc: op.Concat(-1, angle, velocity), Scale: op.Exp(g.Param(p.LogNoise))}}
}

// StockPendulum is [Pendulum] in gorgonia's own ops, as code from another project would have it.
type StockPendulum Pendulum

// Next implements neural.Transition.
func (p StockPendulum) Next(g *nn.Graph, z *op.Node, step neural.Step) neural.Prior {
	must := gorgonia.Must
	gravity, damping := must(gorgonia.Exp(g.Param(p.LogGravity))), must(gorgonia.Exp(g.Param(p.LogDamping)))
	angle, velocity := must(gorgonia.Slice(z, nil, gorgonia.S(0))), must(gorgonia.Slice(z, nil, gorgonia.S(1)))
	force := must(gorgonia.Add(must(gorgonia.Mul(gravity, must(gorgonia.Sin(angle)))), must(gorgonia.Mul(damping, velocity))))
	velocity = must(gorgonia.Sub(velocity, must(gorgonia.Mul(g.Full(dt), force))))
	angle = must(gorgonia.Add(angle, must(gorgonia.Mul(g.Full(dt), velocity))))
	column := func(x *op.Node) *op.Node { return must(gorgonia.Reshape(x, []int{step.Rows, 1})) }
	next := must(gorgonia.Concat(1, column(angle), column(velocity)))
	return neural.Prior{Drawn: dist.Normal{Loc: next, Scale: must(gorgonia.Exp(g.Param(p.LogNoise)))}}
}

// Blend is the bound Share·ELBO + (1-Share)·IWAE, from the same trajectories.
type Blend struct {
	Share        float64
	Trajectories int
}

// Estimate implements inference.Bound.
func (c Blend) Estimate(g *nn.Graph, gen *neural.Model, q inference.Posterior, b *inference.Batch) inference.Estimate {
	z := q.Sample(g, gen, b.Repeat(c.Trajectories))
	logWeights := op.Reshape(op.Sum(op.Sub(z.LogLik, z.LogRatio), 0), b.Rows, c.Trajectories)
	iwae := op.Affine(op.LogSumExp(logWeights, 1), 1, -math.Log(float64(c.Trajectories)))
	return inference.Estimate{Value: op.Lerp(iwae, op.Mean(logWeights, 1), g.Full(c.Share))}
}
