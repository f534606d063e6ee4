// Package dist holds differentiable distributions, and the heads that turn a
// network's output into one.
//
// # Distributions
//
// A [Distribution] is made of nodes. It is over the last axis of its parameters;
// the axes before it are a batch, and broadcast. So for a [Normal] whose Loc is
// B×N, a draw is B×N and a log density B. A mask leaves missing entries out.
//
// The draws of a continuous distribution are reparametrised: a function of the
// parameters and of the graph's noise, through which gradients pass. A posterior
// needs that; an emission does not. [KL] is in closed form where there is one.
//
// # Heads
//
// A [Head] maps any real numbers to valid parameters, such as positive scales. A
// density network (thesis section 1.1.4) is a [Network]: a layer under a head.
// Choose the head by what the columns hold:
//
//	real numbers        NormalHead, FullNormalHead
//	with outliers       StudentTHead
//	with several modes  MixtureHead
//	between 0 and 1     BetaHead
//	0 or 1              BernoulliHead
//	counts              PoissonHead
//	a class             CategoricalHead
//	some of each        ProductHead
//
// A head's [Support] tells the learners which columns to standardise, and which
// values to refuse. Package flow makes richer heads out of these.
package dist
