package compiler

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// foldingTarget runs on every machine of this architecture, which then all get the same bytes.
var foldingTarget = map[string]string{"amd64": "cpu:portable", "arm64": "cpu:neon"}[goruntime.GOARCH]

// foldByCompiling computes a heavy constant with a kernel of its own. It returns nil if there is no C compiler, which code
// for a GPU does not need.
func foldByCompiling(ctx context.Context, t *ir.Tensor) (_ []byte, err error) {
	targets, err := target.Parse([]string{foldingTarget}, nil)
	if err == nil {
		_, err = toolchain.Version(ctx, targets[0])
	}
	if err != nil {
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
	module, err := Build(ctx, Options{Targets: []string{foldingTarget}, Strict: true}, (*te.Func)(ir.NewHandle(fn, nil)))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, module.Close()) }()
	function, err := plan.Find(module, fn.Name, "cpu")
	if err != nil {
		return nil, err
	}
	results := make([]*ndarray.NDArray, 1)
	if err := function.Run(ctx, arrays, results); err != nil {
		return nil, err
	}
	return results[0].Bytes()
}
