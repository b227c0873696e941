package compiler

import (
	"context"
	"fmt"
	goruntime "runtime"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// foldingTarget runs on every machine of this architecture, which then all get the same bytes.
var foldingTarget = map[string]string{"amd64": "cpu:portable", "arm64": "cpu:neon"}[goruntime.GOARCH]

// foldByCompiling computes a heavy constant with a kernel of its own. It returns nil if there is no C compiler, which code
// for a GPU does not need.
func foldByCompiling(ctx context.Context, t *ir.Tensor) ([]byte, error) {
	if _, err := toolchainFor(ctx, foldingTarget); err != nil {
		return nil, ctx.Err()
	}
	fn, inputs := &ir.Func{Name: "fold"}, map[*ir.Tensor]*ir.Tensor{}
	var arrays []*ndarray.NDArray
	for i, read := range t.Reads() {
		array, err := ndarray.FromBytes(read.Type, read.Data, ir.Map(read.Shape, func(extent *ir.Expr) int { return int(extent.Min) })...)
		if err != nil {
			return nil, err
		}
		inputs[read] = ir.Seal(ir.Tensor{Kind: ir.Input, Name: fmt.Sprint(i, " ", read.Name), Type: read.Type, Shape: read.Shape})
		fn.Inputs, arrays = append(fn.Inputs, inputs[read]), append(arrays, array)
	}
	fn.Outputs = []*ir.Tensor{t.Redirected(func(read *ir.Tensor) *ir.Tensor { return inputs[read] })}
	local, err := buildLocal(ctx, fn, foldingTarget)
	if err != nil {
		return nil, err
	}
	defer local.close()
	results, err := local.run(ctx, arrays)
	if err != nil {
		return nil, err
	}
	return results[0].Bytes()
}
