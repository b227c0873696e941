package compiler

import (
	"context"
	"errors"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// localFunc is a function that the compiler runs itself, on this machine's CPU.
type localFunc struct {
	module   *runtime.Module
	function *plan.Function
}

func buildLocal(ctx context.Context, fn *ir.Func, target string) (localFunc, error) {
	module, err := Build(ctx, Options{Targets: []string{target}, Strict: true}, (*te.Func)(ir.NewHandle(fn, nil)))
	if err != nil {
		return localFunc{}, err
	}
	function, err := plan.Find(module, "", "cpu")
	if err != nil {
		return localFunc{}, errors.Join(err, module.Close())
	}
	return localFunc{module, function}, nil
}

func (l localFunc) run(ctx context.Context, inputs []*ndarray.NDArray) ([]*ndarray.NDArray, error) {
	outputs := make([]*ndarray.NDArray, len(l.function.Signature().Outputs))
	return outputs, l.function.Run(ctx, inputs, outputs)
}

func (l localFunc) close() { _ = l.module.Close() } // nothing runs, and the results are in hand
