package op_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gorgonia.org/tensor"

	"github.com/latent/latent/nn"
	"github.com/latent/latent/nn/internal/graphtest"
	"github.com/latent/latent/nn/op"
	"github.com/latent/latent/ssm"
)

func TestCholeskyOfInverse(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 5} {
		a := graphtest.Uniform(r, -0.3, 0.3, 2, n, n)
		var want []float64
		for k := range 2 {
			m := mat.NewDense(n, n, a.Elements[k*n*n:][:n*n])
			for i := range n {
				m.Set(i, i, m.At(i, i)+2)
			}
			var sum, inverse mat.Dense
			sum.Add(m, m.T())
			if err := inverse.Inverse(&sum); err != nil {
				t.Fatal(err)
			}
			inverse.Scale(2, &inverse)
			var chol mat.Cholesky
			chol.Factorize(mat.NewSymDense(n, inverse.RawMatrix().Data))
			want = append(want, mat.DenseCopyOf(chol.RawU().T()).RawMatrix().Data...)
		}
		graphtest.Close(t, "factor", graphtest.Eval(t, op.CholeskyOfInverse(graphtest.Inputs(tensor.Float64, a)[0])), want, 1e-12)
		graphtest.Check(t, func(x op.Nodes) *op.Node { return op.CholeskyOfInverse(x[0]) }, a)
	}
}

func TestCholeskyOfInverseRefusesIndefinite(t *testing.T) {
	f, err := nn.NewFunc(nil, nn.Runtime{}, func(g *nn.Graph) op.Nodes { return op.Nodes{op.CholeskyOfInverse(g.Data("a"))} })
	if err != nil {
		t.Fatal(err)
	}
	err = f.Call(nil, func(b *nn.Batch) error {
		copy(b.Add("a", 2, 2), []float64{1, 2, 2, 1})
		return nil
	}, func([][]float64) error { return nil })
	if !errors.Is(err, ssm.ErrNumerical) {
		t.Errorf("got %v, want ErrNumerical", err)
	}
}
