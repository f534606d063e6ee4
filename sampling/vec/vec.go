package vec

import (
	"slices"
	"sync"

	"github.com/latent/latent/internal/kernel"
)

// Fill sets every entry of dst to v.
func Fill(dst []float64, v float64) { kernel.Apply(kernel.Fill, []float64{v}, dst) }

// Affine sets dst to scale·x + shift.
func Affine(dst, x []float64, scale, shift float64) {
	kernel.Apply(kernel.Affine, []float64{scale, shift}, x, dst)
}

// AddScaled adds scale·x to dst.
func AddScaled(dst []float64, scale float64, x []float64) { kernel.AddScaled(dst, scale, x) }

// Add sets dst to a + b.
func Add(dst, a, b []float64) { kernel.Apply(kernel.Add, nil, a, b, dst) }

// Sub sets dst to a - b.
func Sub(dst, a, b []float64) { kernel.Apply(kernel.Sub, nil, a, b, dst) }

// Mul sets dst to a·b.
func Mul(dst, a, b []float64) { kernel.Apply(kernel.Mul, nil, a, b, dst) }

// Div sets dst to a/b.
func Div(dst, a, b []float64) { kernel.Apply(kernel.Div, nil, a, b, dst) }

// MulAdd sets dst to a·b + c.
func MulAdd(dst, a, b, c []float64) { kernel.Apply(kernel.MulAdd, nil, a, b, c, dst) }

// Abs sets dst to |x|.
func Abs(dst, x []float64) { kernel.Apply(kernel.Abs, nil, x, dst) }

// Sqrt sets dst to √x.
func Sqrt(dst, x []float64) { kernel.Apply(kernel.Sqrt, nil, x, dst) }

// Exp sets dst to exp(x).
func Exp(dst, x []float64) { kernel.Apply(kernel.Exp, nil, x, dst) }

// Expm1 sets dst to exp(x) - 1, accurately near zero.
func Expm1(dst, x []float64) { kernel.Apply(kernel.Expm1, nil, x, dst) }

// Log sets dst to ln x.
func Log(dst, x []float64) { kernel.Apply(kernel.Log, nil, x, dst) }

// Log1p sets dst to ln(1 + x), accurately near zero.
func Log1p(dst, x []float64) { kernel.Apply(kernel.Log1p, nil, x, dst) }

// Sin sets dst to sin x.
func Sin(dst, x []float64) { kernel.Apply(kernel.Sin, nil, x, dst) }

// Cos sets dst to cos x.
func Cos(dst, x []float64) { kernel.Apply(kernel.Cos, nil, x, dst) }

// Tanh sets dst to tanh x.
func Tanh(dst, x []float64) { kernel.Apply(kernel.Tanh, nil, x, dst) }

// Sigmoid sets dst to 1/(1 + exp(-x)).
func Sigmoid(dst, x []float64) { kernel.Apply(kernel.Sigmoid, nil, x, dst) }

// Softplus sets dst to ln(1 + exp(x)), without overflow.
func Softplus(dst, x []float64) { kernel.Apply(kernel.Softplus, []float64{0}, x, dst) }

// Sum returns the sum of x.
func Sum(x []float64) float64 { return kernel.Sum(x) }

// Dot returns the inner product of a and b.
func Dot(a, b []float64) float64 { return kernel.Dot(a, b) }

// Max returns the greatest entry of x: NaN if there is one, and -Inf if x is empty.
func Max(x []float64) float64 { return kernel.MaxOf(x) }

// Scratch is working memory on loan. A model is called from several goroutines at
// once, so it cannot keep such memory in a field.
type Scratch struct {
	// Data starts out with arbitrary values.
	Data []float64
}

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// Borrow returns scratch memory of length n.
func Borrow(n int) *Scratch {
	s := scratches.Get().(*Scratch)
	s.Data = slices.Grow(s.Data[:0], n)[:n]
	return s
}

// Release gives s back. Neither s nor its data may be used afterwards.
func (s *Scratch) Release() { scratches.Put(s) }
