package main

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/examples/internal/rowmnist"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/sampling"
)

const classes = 10

// labelled is grey digits as an [nn.Dataset], turned to black and white anew for each batch.
type labelled []mnist.Digit

func (l labelled) Len() int { return len(l) }

func (l labelled) Load(b *nn.Batch, examples []int, src *sampling.Stream) error {
	pixels, labels := b.Add("pixels", len(examples), mnist.Pixels), b.Add("label", len(examples), 1)
	for row, i := range examples {
		l[i].Binary(pixels[row*mnist.Pixels:][:mnist.Pixels], src)
		labels[row] = float64(l[i].Label)
	}
	return nil
}

// classifier gives the logits of the classes of some digits.
type classifier struct{ logits *nn.Func }

func trainClassifier(ctx context.Context, data labelled, steps int, seed uint64) (classifier, error) {
	net := nn.NewMLP(nn.In{mnist.Pixels}, nn.ReLU, 256, 128, classes)
	net.Dropout = 0.1
	logits := func(g *nn.Graph) *op.Node { return net.Apply(g, g.Data("pixels")) }
	_, err := nn.Train(ctx, nn.Problem{Model: net, Data: data, Objective: func(g *nn.Graph) nn.Loss {
		return nn.Loss{Sum: op.Neg(dist.Categorical{Logits: logits(g)}.LogProb(g.Data("label"), nil))}
	}}, nn.Settings{Runtime: nn.Runtime{Workers: 1}, Steps: steps, BatchSize: 64, Seed: seed})
	if err != nil {
		return classifier{}, err
	}
	f, err := nn.NewFunc(net, nn.Runtime{}, func(g *nn.Graph) op.Nodes { return op.Nodes{logits(g)} })
	return classifier{f}, err
}

// shares returns the share of d that is put in each class, and the share that gets its own label.
func (c classifier) shares(d rowmnist.Digits) (shares []float64, accuracy float64, err error) {
	shares = make([]float64, classes)
	for part := range slices.Chunk(d, 100) {
		err := c.logits.Call(nil, func(b *nn.Batch) error {
			pixels := b.Add("pixels", len(part), mnist.Pixels)
			for i := range part {
				part[i].Grey(pixels[i*mnist.Pixels:][:mnist.Pixels])
			}
			return nil
		}, func(out [][]float64) error {
			for i := range part {
				class := floats.MaxIdx(out[0][i*classes:][:classes])
				if shares[class]++; class == part[i].Label {
					accuracy++
				}
			}
			return nil
		})
		if err != nil {
			return nil, 0, err
		}
	}
	floats.Scale(1/float64(len(d)), shares)
	return shares, accuracy / float64(len(d)), nil
}

// divergence returns KL(shares ‖ uniform), as in table 6.3.
func divergence(shares []float64) float64 {
	return stat.KullbackLeibler(shares, slices.Repeat([]float64{1.0 / classes}, classes))
}
