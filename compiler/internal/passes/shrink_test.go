package passes_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func TestShrinkKeepsOnlyTheAxesThatMatter(t *testing.T) {
	x, z := input("x", n), input("z", te.Size("m"))
	shape := te.Shape{te.Const(2), z.Dim(0), n, n}
	wide := te.Compute("wide", shape, func(i []te.Expr) te.Expr { return x.At(i[3]).Neg() }).Materialize()
	y := te.Compute("y", shape, func(i []te.Expr) te.Expr { return wide.At(i...).Add(z.At(i[1])) })
	fn := passes.Shrink(lower(t, y))
	require.Equal(t, "[1, m, 1, n]", ir.ShapeString(kernelsOf(fn)[0].Shape), "m may be zero when n is not")

	inputs := tetest.Arrays{"x": tetest.Array(ndarray.Float32, []int{2}, 1.0, 2), "z": tetest.Array(ndarray.Float32, []int{1}, 10.0)}
	got, err := interp.Eval(t.Context(), fn, inputs, fn.Outputs)
	require.NoError(t, err)
	testenv.CloseArrays(t, tetest.Array(ndarray.Float32, []int{2, 1, 2, 2}, 9.0, 8, 9, 8, 9, 8, 9, 8), got[0], testenv.Exact)
}
