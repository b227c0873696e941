package compiler

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/compiler/internal/fold"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func TestAPassIsNotWaitedFor(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	endless := passes.Pass{Run: func(fn *ir.Func) (*ir.Func, error) {
		interrupt()
		<-t.Context().Done()
		return fn, nil
	}}
	_, err := runUntil(ctx, endless, nil)
	assert.ErrorIs(t, err, context.Canceled)

	_, err = runUntil(t.Context(), passes.Pass{Run: func(*ir.Func) (*ir.Func, error) { panic("in a pass") }}, nil)
	assert.ErrorContains(t, err, "please report it: in a pass")
}

func TestFoldingStopsAtTheDeadline(t *testing.T) {
	const length = 1 << 20 // a million million products, which take far longer than a test may
	signal := te.Constant("signal", tetest.Fill(ndarray.Float32, []int{2 * length}, func(i int) float64 { return float64(i % 7) }))
	correlation := te.Compute("correlation", te.Dims(length), func(i te.Expr) te.Expr {
		return te.Sum(te.Dims(length), func(k te.Expr) te.Expr { return signal.At(k).Mul(signal.At(i.Add(k))) })
	})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := new(fold.Folder).All(ctx, tetest.Node(te.NewFunc("f", nil, correlation)).Outputs)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
