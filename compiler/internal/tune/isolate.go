package tune

import (
	"context"
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/fold"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Isolate returns a function whose one output is t, a tensor of fn. It also computes those that t's kernel absorbs.
// What else they read becomes an input, unless it is a constant. Sizes stay symbolic, so the kernel stays the same.
func Isolate(fn *ir.Func, t *ir.Tensor, absorbed []*ir.Tensor) *ir.Func {
	alone := &ir.Func{Name: "kernel", Guards: fn.Guards, Typical: fn.Typical}
	input := func(like ir.Tensor) *ir.Tensor {
		like.Kind, like.Name = ir.Input, fmt.Sprint("x", len(alone.Inputs))
		alone.Inputs = append(alone.Inputs, ir.Seal(like))
		return alone.Inputs[len(alone.Inputs)-1]
	}
	for _, symbol := range fn.Symbols() { // the kernel's operands need not have it as a whole dimension
		input(ir.Tensor{Type: ndarray.Bool, Shape: []*ir.Expr{symbol}})
	}
	rebuilt := map[*ir.Tensor]*ir.Tensor{}
	var rebuild func(*ir.Tensor) *ir.Tensor
	rebuild = func(u *ir.Tensor) *ir.Tensor {
		switch {
		case rebuilt[u] != nil:
		case u == t || slices.Contains(absorbed, u):
			rebuilt[u] = u.Redirected(rebuild)
		case u.IsConstant():
			rebuilt[u] = u
		default:
			rebuilt[u] = input(ir.Tensor{Type: u.Type, Shape: u.Shape})
		}
		return rebuilt[u]
	}
	alone.Outputs = []*ir.Tensor{rebuild(t)}
	return alone
}

// Folded returns the kernel with its constant operands computed, so that its candidates need only pack them.
func Folded(ctx context.Context, kernel *ir.Func) (*ir.Func, error) {
	var operands []*ir.Tensor
	for _, t := range ir.Sorted(kernel.Outputs...) {
		for _, read := range t.Reads() {
			if read.IsConstant() && !t.IsConstant() {
				operands = append(operands, read)
			}
		}
	}
	values, err := new(fold.Folder).All(ctx, operands)
	if err != nil {
		return nil, err
	}
	return kernel.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		if at := slices.Index(operands, original); at >= 0 {
			return ir.Seal(ir.Tensor{Kind: ir.Constant, Name: t.Name, Type: t.Type, Shape: t.Shape, Data: values[at]})
		}
		return t
	}), nil
}

// Work counts the terms that a kernel computes at its typical sizes.
func Work(kernel *ir.Func) (terms float64) {
	for _, t := range ir.Sorted(kernel.Outputs...) {
		if t.Kind == ir.Input || t.IsConstant() {
			continue
		}
		terms += float64(kernel.Estimate(t.Len()))
		for _, reduce := range ir.Find(ir.OpReduce, t.Exprs()...) {
			terms += float64(kernel.Estimate(ir.Product(ir.Extents(slices.Concat(reduce.Free(), reduce.Args[1:])))))
		}
	}
	return terms
}
