package compiler

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The same kernel is as fast.
func TestWrittenOutProductsGetTheKernelsOfOps(t *testing.T) {
	t.Parallel()
	for name, dtype := range map[string]ndarray.DType{"cpu:avx512": ndarray.Float32, "cuda:sm_90": ndarray.Float16, "rocm:gfx942": ndarray.Float16} {
		t.Run(name, func(t *testing.T) {
			d, to := &draw{Rand: rand.New(rand.NewPCG(1, 2)), dtype: dtype}, targetNamed(t, name)
			a, w := d.input(te.Dims(200, 128)...), te.Constant("w", d.array(dtype, te.Dims(128, 96)))
			product := te.Compute("y", te.Dims(200, 96), func(i, j te.Expr) te.Expr {
				return te.Sum(te.Dims(128), func(k te.Expr) te.Expr { return w.At(k, j).Mul(a.At(i, k)) })
			})
			assert.Equal(t, kernelsOf(t, to, d.inputs, ops.MatMul(a, w)), kernelsOf(t, to, d.inputs, product))

			image, filters := d.input(te.Dims(2, 64, 20, 20)...), te.Constant("filters", d.array(dtype, te.Dims(32, 64, 3, 3)))
			want := kernelsOf(t, to, d.inputs, ops.Conv(image, filters, ops.ConvOptions{Window: ops.Window{Padding: ops.PadSameUpper}}))
			for spelling, y := range convolutions(image, filters) {
				assert.Equal(t, want, kernelsOf(t, to, d.inputs, y), spelling)
			}
		})
	}
}

// convolutions spells one padded convolution in the ways that people do.
func convolutions(image, filters *te.Tensor) map[string]*te.Tensor {
	zero, one, side := te.Const(0), te.Const(1), image.Dim(2)
	inside := func(y, x te.Expr) te.Expr { return y.Ge(zero).And(y.Lt(side)).And(x.Ge(zero)).And(x.Lt(side)) }
	padded := te.Compute("padded", te.Dims(2, 64, 22, 22), func(n, c, y, x te.Expr) te.Expr {
		return te.Select(inside(y.Sub(one), x.Sub(one)), image.At(n, c, y.Sub(one), x.Sub(one)), zero)
	})
	each := func(element func(n, o, y, x te.Expr) te.Expr) *te.Tensor {
		return te.Compute("y", te.Dims(2, 32, 20, 20), element)
	}
	return map[string]*te.Tensor{
		"a padded tensor": each(func(n, o, y, x te.Expr) te.Expr {
			return te.Sum(te.Dims(64, 3, 3), func(c, r, s te.Expr) te.Expr { return padded.At(n, c, y.Add(r), x.Add(s)).Mul(filters.At(o, c, r, s)) })
		}),
		"nested sums": each(func(n, o, y, x te.Expr) te.Expr {
			return te.Sum(te.Dims(64), func(c te.Expr) te.Expr {
				return te.Sum(te.Dims(3, 3), func(r, s te.Expr) te.Expr { return padded.At(n, c, y.Add(r), x.Add(s)).Mul(filters.At(o, c, r, s)) })
			})
		}),
		"a guarded product": each(func(n, o, y, x te.Expr) te.Expr {
			return te.Sum(te.Dims(64, 3, 3), func(c, r, s te.Expr) te.Expr {
				row, column := y.Add(r).Sub(one), x.Add(s).Sub(one)
				return te.Select(inside(row, column), image.At(n, c, row, column).Mul(filters.At(o, c, r, s)), zero)
			})
		}),
	}
}

// kernelsOf returns the symbols of a function's kernels, which are hashes of their text.
func kernelsOf(t *testing.T, to target.Target, inputs []*te.Tensor, y *te.Tensor) (symbols []string) {
	funcs, err := nodesOf([]*te.Func{te.NewFunc("f", inputs, y)})
	require.NoError(t, err)
	j, err := (&build{funcs: funcs, outcomes: map[outcomeKey]*ir.Func{}}).generate(t.Context(), to)
	require.NoError(t, err)
	for _, k := range j.assembly.Kernels {
		symbols = append(symbols, k.Symbol)
	}
	require.NotEmpty(t, symbols)
	return symbols
}
