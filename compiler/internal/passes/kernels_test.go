package passes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

var n = te.Size("n")

func input(name string, shape ...te.Expr) *te.Tensor {
	return te.Placeholder(name, ndarray.Float32, shape...)
}

func weights(shape ...int) *te.Tensor {
	return te.Constant("w", tetest.Fill(ndarray.Float32, shape, func(i int) int32 { return int32(i % 5) }))
}

// function returns the function of the placeholders that y reads.
func function(y *te.Tensor) *ir.Func {
	node, err := (*ir.TensorHandle)(y).Tensor()
	if err != nil {
		panic(err)
	}
	inputs := slices.DeleteFunc(ir.Sorted(node), func(t *ir.Tensor) bool { return t.Kind != ir.Input })
	return &ir.Func{Name: "f", Inputs: inputs, Outputs: []*ir.Tensor{node}}
}

func lower(t *testing.T, y *te.Tensor) *ir.Func {
	t.Helper()
	checked, err := passes.Check(function(y))
	require.NoError(t, err)
	return passes.Layout(passes.Fuse(checked))
}

func kernelsOf(fn *ir.Func) []*ir.Tensor {
	return slices.DeleteFunc(ir.Sorted(fn.Outputs...), func(t *ir.Tensor) bool { return t.Kind == ir.Input || t.IsConstant() })
}

// familiesOf names the family of each kernel, in order. An attention follows the two kernels that it takes in.
func familiesOf(fn *ir.Func) string {
	readers := fn.Readers()
	return strings.Join(ir.Map(kernelsOf(fn), func(t *ir.Tensor) string {
		switch {
		case t.Kind != ir.Compute:
			return "serial"
		case family.AsAttention(t, func(t *ir.Tensor) bool { return len(readers[t]) == 1 && readers[t][0] != nil }) != nil:
			return "attention"
		case family.AsContraction(t) != nil:
			return "contraction"
		case family.IsWindow(t):
			return "window"
		case family.AsRows(t) != nil:
			return "rows"
		case t.Body.HasReduce():
			return "loops"
		}
		return "map"
	}), " ")
}

var padded = ops.Window{Before: []int{1, 1}, After: []int{1, 1}}

func convRelu(x *te.Tensor, filters, channels, groups int) *te.Tensor {
	return ops.Map(ops.Relu, ops.Conv(x, weights(filters, channels/groups, 3, 3), ops.ConvOptions{Window: padded, Groups: groups, Bias: weights(filters)}))
}

func TestTheExpectedKernelsComeOut(t *testing.T) {
	image, rows := input("image", n, te.Const(16), te.Const(14), te.Const(14)), input("rows", n, te.Const(64))
	tokens := input("tokens", te.Size("batch"), n, te.Const(64))
	heads := func() *te.Tensor {
		return ops.Transpose(ops.Reshape(ops.MatMul(tokens, weights(64, 64)), te.Shape{tokens.Dim(0), n, te.Const(4), te.Const(16)}), 0, 2, 1, 3)
	}
	attention := func(o ops.AttentionOptions) *te.Tensor { return ops.Attention(heads(), heads(), heads(), o) }
	mask := te.Shape{tokens.Dim(0), te.Const(1), te.Const(1), n}
	const projectedAttention = "contraction contraction contraction rows contraction attention"
	norm := ops.NormOptions{Scale: weights(64), Bias: weights(64), Epsilon: 1e-5}
	w := weights(64, 32)

	for name, c := range map[string]struct {
		y    *te.Tensor
		want string
	}{
		"maps and views":     {ops.Map(ops.Gelu, ops.Transpose(ops.Map(te.Expr.Add, rows, weights(64)))), "map"},
		"materialized":       {ops.Map(ops.Relu, ops.Map(te.Expr.Neg, rows).Materialize()), "map map"},
		"softmax":            {ops.Softmax(ops.Map(te.Expr.Neg, rows), 1), "rows"},
		"layer norm":         {ops.LayerNorm(ops.Map(te.Expr.Add, rows, input("residual", rows.Shape()...)), 1, norm), "rows"},
		"dense":              {ops.Map(ops.Gelu, ops.Map(te.Expr.Add, ops.MatMul(rows, w), weights(32))), "contraction"},
		"transposed weights": {ops.MatMul(rows, ops.Transpose(weights(32, 64))), "contraction"},
		"dense by hand": {te.Compute("y", te.Shape{n, te.Const(32)}, func(i, j te.Expr) te.Expr {
			return te.Sum(te.Dims(64), func(k te.Expr) te.Expr { return w.At(k, j).Mul(rows.At(i, k)) }).Max(te.Const(0))
		}), "contraction"},
		"dense, then a norm":   {ops.LayerNorm(ops.MatMul(rows, weights(64, 64)), 1, norm), "contraction rows"},
		"residual block":       {ops.Map(ops.Relu, ops.Map(te.Expr.Add, image, convRelu(convRelu(image, 8, 16, 1), 16, 8, 1))), "contraction contraction"},
		"groups":               {convRelu(image, 16, 16, 2), "contraction"},
		"depthwise":            {convRelu(image, 16, 16, 16), "window"},
		"convolution and pool": {ops.MaxPool(convRelu(image, 8, 16, 1), []int{3, 3}, padded), "contraction window"},
		"attention":            {attention(ops.AttentionOptions{}), projectedAttention},
		"added mask":           {attention(ops.AttentionOptions{Mask: input("mask", mask...)}), projectedAttention},
		"bool mask":            {attention(ops.AttentionOptions{Mask: te.Placeholder("mask", ndarray.Bool, mask...)}), projectedAttention},
		"causal":               {attention(ops.AttentionOptions{Visible: func(_, q, k te.Expr) te.Expr { return k.Le(q) }}), projectedAttention},
		"embedding":            {ops.Map(te.Expr.Add, ops.Gather(weights(100, 64), te.Placeholder("ids", ndarray.Int64, n), 0), rows), "map"},
	} {
		t.Run(name, func(t *testing.T) {
			fn := lower(t, c.y)
			assert.Equal(t, c.want, familiesOf(fn), fn.String())
		})
	}
}

func TestFusingKeepsKernelsSmall(t *testing.T) {
	y := input("x", te.Const(1000))
	for range 200 { // inlined whole, each step would double the loads
		end := y.Dim(0)
		y = ops.Map(te.Expr.Add, ops.Slice(y, 0, te.Const(1), end, 1), ops.Slice(y, 0, te.Const(0), te.Const(-1), 1))
	}
	for _, kernel := range kernelsOf(lower(t, y)) {
		require.Less(t, len(ir.Find(ir.OpLoad, kernel.Body)), 100)
	}
}

func TestChannelsGoLastBetweenConvolutions(t *testing.T) {
	image := input("image", n, te.Const(3), te.Const(9), te.Const(7))
	fn := lower(t, convRelu(ops.MaxPool(convRelu(image, 16, 3, 1), []int{3, 3}, padded), 8, 16, 1))
	shapes := ir.Map(kernelsOf(fn), func(t *ir.Tensor) string { return ir.ShapeString(t.Shape) })
	assert.Equal(t, []string{"[n, 9, 7, 16]", "[n, 9, 7, 16]", "[n, 8, 9, 7]"}, shapes)
}

func TestNarrowingSparesTheSignature(t *testing.T) {
	hidden := ops.Map(ops.Relu, ops.MatMul(input("x", n, te.Const(8)), weights(8, 8)))
	fn := passes.Narrow(lower(t, ops.MatMul(hidden, weights(8, 4))), ndarray.BFloat16)
	types := ir.Map(kernelsOf(fn), func(t *ir.Tensor) ndarray.DType { return t.Type })
	assert.Equal(t, []ndarray.DType{ndarray.BFloat16, ndarray.Float32}, types)
}

func TestEachIndexIsProvedGuardedOrChecked(t *testing.T) {
	x, other, ids := input("x", n), input("other", te.Size("m")), te.Placeholder("ids", ndarray.Int64, n)
	for name, c := range map[string]struct {
		element          func(i te.Expr) te.Expr
		guarded, checked bool
	}{
		"reversed":          {element: func(i te.Expr) te.Expr { return x.At(n.Sub(i).Sub(te.Const(1))) }},
		"behind a select":   {element: func(i te.Expr) te.Expr { return te.Select(i.Lt(other.Dim(0)), other.At(i), x.At(i)) }},
		"of another size":   {element: func(i te.Expr) te.Expr { return other.At(i) }, guarded: true},
		"wrapped around":    {element: func(i te.Expr) te.Expr { return other.At(i.Mod(other.Dim(0))) }, guarded: true},
		"wrapped, reversed": {element: func(i te.Expr) te.Expr { m := other.Dim(0); return other.At(m.Sub(i.Mod(m)).Sub(te.Const(1))) }, guarded: true},
		"wrapped, selected": {element: func(i te.Expr) te.Expr {
			return te.Select(i.Lt(te.Const(5)), other.At(i.Mod(other.Dim(0))), x.At(i))
		}, guarded: true},
		"from data": {element: func(i te.Expr) te.Expr { return other.At(ids.At(i)) }, guarded: true, checked: true},
	} {
		t.Run(name, func(t *testing.T) {
			fn := tetest.Node(te.NewFunc("f", []*te.Tensor{x, other, ids}, te.Compute("y", te.Shape{n}, c.element)))
			fn, err := passes.Check(fn)
			require.NoError(t, err)
			assert.Equal(t, c.checked, fn.Outputs[0].Body.HasCheck(), fn.String())

			// Evaluating no tensor tries the guards alone.
			zeros := func(dtype ndarray.DType, n int) *ndarray.NDArray {
				return tetest.Array(dtype, []int{n}, make([]int8, n)...)
			}
			inputs := tetest.Arrays{"x": zeros(ndarray.Float32, 2), "ids": zeros(ndarray.Int64, 2), "other": zeros(ndarray.Float32, 0)}
			_, err = interp.Eval(t.Context(), fn, inputs, nil)
			assert.Equal(t, c.guarded, err != nil, fn.String())
		})
	}

	short := input("short", te.Const(3))
	_, err := passes.Check(function(te.Compute("y", te.Dims(4), func(i te.Expr) te.Expr { return short.At(i) })))
	assert.ErrorContains(t, err, `axis 0 of "short", whose size is 3: it runs from 0 to 3`)
}
