package compiler

import (
	"context"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
)

// runUntil returns as soon as ctx ends. A pass holds nothing but memory, so it is left to finish in the background.
func runUntil(ctx context.Context, p passes.Pass, fn *ir.Func) (*ir.Func, error) {
	var outcome *ir.Func
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer reportPanic(&err)
		outcome, err = p.Run(fn)
	}()
	select {
	case err := <-done:
		return outcome, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
