package family_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func fused(t *testing.T, fn *te.Func) *ir.Func {
	t.Helper()
	checked, err := passes.Check(tetest.Node(fn))
	require.NoError(t, err)
	return passes.Layout(passes.Fuse(checked))
}

// scattered returns t computed as a backend would: value is stored at address, for each point of the axes.
func scattered(t *ir.Tensor, axes []*ir.Expr, address, value *ir.Expr) *ir.Tensor {
	unwritten := ir.NewCompute("unwritten", []*ir.Expr{t.Len()}, func([]*ir.Expr) *ir.Expr { return ir.Number(t.Type, 99) })
	flat := ir.Seal(ir.Tensor{
		Kind: ir.Scatter, Name: "flat", Type: t.Type, Shape: unwritten.Shape, Operands: []*ir.Tensor{unwritten},
		Axes: axes, Destination: []*ir.Expr{address}, Body: value,
	})
	return ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr { return ir.Load(flat, ir.Flatten(index, t.Shape)) })
}

func fromContraction(c *family.Contraction) *ir.Tensor {
	product := ir.Mul(ir.Cast(c.Sum.Type, c.A.Value()), ir.Cast(c.Sum.Type, c.B.Value()))
	value := ir.Substitute(c.Body, ir.Bindings{c.Sum: ir.Reduce(ir.Sum, product, c.K...)})
	return scattered(c.Tensor, append(append(append([]*ir.Expr{}, c.Batch...), c.M...), c.N...), c.Address(), value)
}

func fromRows(r *family.Rows) *ir.Tensor {
	results := ir.Bindings{}
	for _, pass := range r.Passes {
		along := ir.NewAxis("k", r.Along.Extent)
		results[pass.Result] = ir.Reduce(pass.Reducer, ir.Substitute(pass.Value, results.And([]*ir.Expr{r.Along}, []*ir.Expr{along})), along)
	}
	axes := append([]*ir.Expr{}, r.Outer...)
	if r.Spreads {
		axes = append(axes, r.Along)
	}
	return scattered(r.Tensor, axes, r.Address, ir.Substitute(r.Body, results))
}

// A backend sees only a family's description of a tensor, so the description must give the tensor back.
func TestDescriptionsComputeTheirTensors(t *testing.T) {
	const affordable = 20_000 // the interpreter scatters one element at a time
	described, first := map[string]int{}, testenv.Seed(t)
	for _, name := range []string{"matmul", "convolution", "reduction", "window", "attention", "network"} {
		for seed := first; seed < first+testenv.Draws(60); seed++ {
			drawn := tetest.Draw(name, seed)
			fn, inputs := fused(t, drawn.Func), drawn.Inputs[0]
			for _, kernel := range ir.Sorted(fn.Outputs...) {
				var again *ir.Tensor
				var kind string
				var reduced *ir.Expr
				if c := family.AsContraction(kernel); c != nil {
					assert.False(t, c.A.Uses(c.N...) || c.B.Uses(c.M...), kernel.String())
					kind, again, reduced = "contraction", fromContraction(c), family.Size(c.K)
				} else if r := family.AsRows(kernel); r != nil {
					kind, again, reduced = "rows", fromRows(r), r.Along.Extent
				}
				if again == nil || fn.Estimate(ir.Mul(kernel.Len(), reduced)) > affordable {
					continue
				}
				described[kind]++
				values, err := interp.Eval(t.Context(), fn, inputs, []*ir.Tensor{kernel, again})
				require.NoError(t, err, kernel.String())
				require.NoError(t, testenv.CompareArrays(values[0], values[1], drawn.Tolerance), "%s: %v", fn.Name, kernel)
			}
		}
	}
	assert.Greater(t, min(described["contraction"], described["rows"]), testenv.Draws(20), described)
}

func TestContractionsFindTheirAxes(t *testing.T) {
	input := func(shape ...int) *te.Tensor { return te.Placeholder("x", ndarray.Float32, te.Dims(shape...)...) }
	constant := func(shape ...int) *te.Tensor {
		return te.Constant("w", tetest.Fill(ndarray.Float32, shape, func(int) int32 { return 1 }))
	}
	for name, c := range map[string]struct {
		x    *te.Tensor
		y    func(x *te.Tensor) *te.Tensor
		want string
	}{
		"weights on the right": {input(5, 7), func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, constant(7, 3)) }, "[] [5] [3] [7]"},
		"weights on the left":  {input(7, 5), func(x *te.Tensor) *te.Tensor { return ops.MatMul(constant(3, 7), x) }, "[] [5] [3] [7]"},
		"batches":              {input(2, 5, 7), func(x *te.Tensor) *te.Tensor { return ops.Einsum("bik,bjk->bij", x, x) }, "[2] [5] [5] [7]"},
		"groups": {input(2, 12, 9, 8), func(x *te.Tensor) *te.Tensor {
			return ops.Conv(x, constant(15, 4, 3, 2), ops.ConvOptions{Groups: 3})
		}, "[3] [2, 7, 7] [5] [4, 3, 2]"},
		"filters that are an input": {input(4, 3, 6, 5), func(x *te.Tensor) *te.Tensor {
			return ops.Conv(x, ops.Slice(ops.Slice(x, 0, te.Const(0), te.Const(2), 1), 2, te.Const(0), te.Const(3), 1), ops.ConvOptions{})
		}, "[] [4, 4] [2] [3, 3, 5]"},
		"a dot product for each row": {input(5, 7), func(x *te.Tensor) *te.Tensor { return ops.Einsum("ik,ik->i", x, x) }, "none"},
		"integers": {input(5, 5), func(x *te.Tensor) *te.Tensor {
			return ops.MatMul(ops.Cast(x, ndarray.Int32), ops.Cast(x, ndarray.Int32))
		}, "[] [5] [5] [5]"},
		"a sum that only its select keeps in range": {input(5, 7), func(x *te.Tensor) *te.Tensor {
			return te.Compute("y", te.Dims(9, 5), func(i, j te.Expr) te.Expr {
				dot := te.Sum(te.Dims(7), func(k te.Expr) te.Expr { return x.At(i, k).Mul(x.At(j, k)) })
				return te.Select(i.Lt(te.Const(5)), dot, te.Const(0))
			})
		}, "none"},
	} {
		got := "none"
		if found := family.AsContraction(fused(t, te.NewFunc("f", []*te.Tensor{c.x}, c.y(c.x))).Outputs[0]); found != nil {
			extents := func(axes []*ir.Expr) string { return ir.ShapeString(ir.Extents(axes)) }
			got = fmt.Sprintf("%s %s %s %s", extents(found.Batch), extents(found.M), extents(found.N), extents(found.K))
		}
		assert.Equal(t, c.want, got, name)
	}
}
