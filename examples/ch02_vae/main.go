// Ch02_vae trains variational auto-encoders on binarised MNIST (thesis chapter 2).
//
// One with two latent dimensions gives the thesis's figures 2.2 and 2.3. Larger
// ones show what the IWAE bound and a flow gain. For each it measures the
// amortisation and approximation gaps.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/latent/latent/examples/internal/example"
	"github.com/latent/latent/examples/internal/mnist"
	"github.com/latent/latent/inference/vae"
	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/nn/flow"
	"github.com/latent/latent/sampling"
)

var (
	chosen = flag.String("models", "plane,vae,iwae,flow", "the `list` of models, out of "+strings.Join(slices.Sorted(maps.Keys(models)), ", "))
	steps  = flag.Int("steps", 5000, "the training steps of each model")
	hidden = flag.Int("hidden", 256, "the width of the hidden layers; the thesis has 512")
)

func main() { example.Main("ch02_vae", run) }

const latent = 32

// Each model changes one thing about a VAE with a diagonal Gaussian posterior.
var models = map[string]func(c vae.Config) *vae.Model{
	"vae": vae.New,
	"plane": func(c vae.Config) *vae.Model {
		c.Posterior = dist.NormalHead{N: 2}
		return vae.New(c)
	},
	"iwae": func(c vae.Config) *vae.Model {
		m := vae.New(c)
		m.Bound = vae.IWAE{Samples: 5}
		return m
	},
	"flow": func(c vae.Config) *vae.Model {
		c.Posterior = flow.NewHead(c.Posterior, flow.Config{Kind: flow.Autoregressive, Context: latent})
		return vae.New(c)
	},
	"hamiltonian": func(c vae.Config) *vae.Model {
		m := vae.New(c)
		m.Sampler = flow.NewHamiltonian(latent, 1, 2)
		return m
	},
	"conv": func(c vae.Config) *vae.Model {
		c.Image, c.Hidden = nn.Image{Height: mnist.Side, Width: mnist.Side, Channels: 1}, c.Hidden[:1]
		return vae.New(c)
	},
}

// experiment is a run with its data and sizes.
type experiment struct {
	*example.Run
	mnist.Splits
	steps, hidden int
	// The bounds are averaged over scored digits and the gaps over refined ones.
	scored, refined, draws int
	svi                    vae.SVI
}

func run(ctx context.Context, r *example.Run) error {
	names := strings.Split(*chosen, ",")
	if i := slices.IndexFunc(names, func(name string) bool { return models[name] == nil }); i >= 0 {
		return fmt.Errorf("-models: there is no %q; -help lists them", names[i])
	}
	data, err := mnist.Load(r)
	if err != nil {
		return err
	}
	e := experiment{r, data, *steps, *hidden, 2000, 200, 500, vae.SVI{}}
	if r.Quick {
		e = experiment{r, data, 100, 24, 50, 10, 40, vae.SVI{Steps: 40}}
	}
	table := r.Table("model", "ELBO", "log likelihood", "amortisation gap", "±", "approximation gap", "±")
	for _, name := range names {
		coder, err := e.train(ctx, name)
		if err != nil {
			return err
		}
		row, err := e.score(ctx, name, coder)
		if err == nil && name == "plane" {
			err = e.draw(ctx, coder)
		}
		if err != nil {
			return err
		}
		table.Row(name, row...)
	}
	r.Printf("\nIn nats a test digit. The bounds are over %d digits, with %d draws for the log likelihood, and the gaps over %d.\n", e.scored, e.draws, e.refined)
	table.Print()
	return nil
}

// binarised is a data set that draws each digit's pixels anew whenever it is read.
type binarised []mnist.Digit

func (b binarised) Len() int { return len(b) }

func (b binarised) Example(dst []float64, i int, src *sampling.Stream) error {
	b[i].Binary(dst, src)
	return nil
}

// testImages returns n test digits, evenly spaced. They are the same for all models.
func (e experiment) testImages(n int) *mat.Dense {
	x := mat.NewDense(n, mnist.Pixels, nil)
	for row := range n {
		i := row * len(e.Test) / n
		e.Test[i].Binary(x.RawRowView(row), sampling.NewStream(uint64(i)))
	}
	return x
}

func (e experiment) train(ctx context.Context, name string) (*vae.Coder, error) {
	m := models[name](vae.Config{Head: dist.BernoulliHead{N: mnist.Pixels}, Posterior: dist.NormalHead{N: latent}, Hidden: []int{e.hidden, e.hidden}})
	bar := e.Progress("training "+name, e.steps)
	report, err := vae.Fit(ctx, m, binarised(e.Train), vae.Settings{
		Validation: binarised(e.Validation[:len(e.Validation)/5]),
		Training: nn.Settings{
			Seed: e.Seed, Steps: e.steps, Budget: e.Budget(3 * time.Minute), BatchSize: 100,
			Callback: func(p nn.Progress) { bar.Set(p.Step) },
		},
	})
	bar.Done()
	if err != nil {
		return nil, err
	}
	e.Report(name+"_validation", -report.Best.Validation)
	if err := nn.Save(filepath.Join(e.Out, name+".npz"), m); err != nil {
		return nil, err
	}
	return vae.NewCoder(m, nn.Runtime{})
}

// score returns a row of the table.
func (e experiment) score(ctx context.Context, name string, coder *vae.Coder) ([]float64, error) {
	bar, src := e.Progress("scoring "+name, 2), sampling.NewStream(e.Seed)
	defer bar.Done()
	q, err := coder.Encode(ctx, e.testImages(e.scored))
	if err != nil {
		return nil, err
	}
	elbos, err := q.Bound(ctx, vae.ELBO{}, 16, src)
	if err != nil {
		return nil, err
	}
	logLiks, err := q.LogLik(ctx, e.draws, src)
	if err != nil {
		return nil, err
	}
	bar.Add(1)
	if q, err = coder.Encode(ctx, e.testImages(e.refined)); err != nil {
		return nil, err
	}
	gaps, err := q.Gaps(ctx, e.svi, e.draws, src)
	if err != nil {
		return nil, err
	}

	// The figures' model has the plain keys.
	report := func(key string, values []float64) (mean, stdErr float64) {
		mean, deviation := stat.MeanStdDev(values, nil)
		e.Report(strings.TrimPrefix(name+"_"+key, "plane_"), mean)
		return mean, deviation / math.Sqrt(float64(len(values)))
	}
	row := make([]float64, 6)
	row[0], _ = report("elbo", elbos)
	row[1], _ = report("iwae_loglik", logLiks)
	row[2], row[3] = report("amortisation_gap", gaps.Amortisation())
	row[4], row[5] = report("approximation_gap", gaps.Approximation())
	return row, nil
}
