package loop

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A running float32 sum rounds each term to the precision of the total so far, so its error grows with its length.
// One that may be long, whatever its typical length, is therefore taken in blocks.
const (
	longestRunningSum = 1024
	sumBlock          = 256
)

// Running is a reduction in progress.
type Running interface {
	// RunningSum returns the variable that terms are added to, or nil if the reduction is not a sum.
	RunningSum() *ir.Expr
}

// RunningSum implements Running.
func (a *Accumulator) RunningSum() *ir.Expr {
	if a.reducer != ir.Sum {
		return nil
	}
	return a.Value
}

// Accumulate is Nest for a body that adds a term or a few to each of the reductions. It keeps long sums accurate.
// If unroll is not 0, the toolchain is told to unroll the innermost loop that many times.
func Accumulate[R Running](b *Builder, reductions []R, shape []*ir.Expr, unroll int, body func(index []*ir.Expr)) {
	sums := slices.DeleteFunc(ir.Map(reductions, R.RunningSum), func(sum *ir.Expr) bool {
		return sum == nil || ir.Arithmetic(sum.Type) != ndarray.Float32
	})
	if len(sums) == 0 || ir.Product(shape).Max <= longestRunningSum {
		b.nestUnrolled(shape, unroll, body)
		return
	}

	// A block is some steps along one axis, and all of the axes after it.
	axis, steps := len(shape)-1, int64(sumBlock)
	for ; axis > 0 && shape[axis].Max <= steps; axis-- {
		steps /= max(shape[axis].Max, 1)
	}
	extent, inner := shape[axis], shape[axis+1:]
	blocks, unrollSteps := ir.CeilDiv(extent, ir.Int(steps)), 0
	if len(inner) == 0 {
		unrollSteps = unroll
	}
	totals := ir.Map(sums, func(sum *ir.Expr) *ir.Expr { return b.Variable(b.bound[sum].Lanes, ir.Number(sum.Type, 0)) })
	b.Nest(append(slices.Clip(shape[:axis]), blocks), func(outer []*ir.Expr) {
		first := ir.Mul(outer[axis], ir.Int(steps))
		end := ir.Add(first, ir.Int(steps))
		b.Range(first, ir.Min(end, extent), extent, unrollSteps, func(i *ir.Expr) {
			b.nestUnrolled(inner, unroll, func(rest []*ir.Expr) { body(slices.Concat(outer[:axis], []*ir.Expr{i}, rest)) })
		})
		b.If(ir.Or(ir.Bool(axis > 0), ir.Lt(end, extent)), func() {
			for i, sum := range sums {
				b.carry(sum, totals[i])
			}
		})
	})
	for i, sum := range sums {
		b.Set(sum, ir.Add(totals[i], sum))
	}
}

// carry moves a block's sum to the total. What that rounds away stays behind for the next block, as in Kahan's
// summation.
func (b *Builder) carry(sum, total *ir.Expr) {
	next := b.Let(ir.Add(total, sum))
	lost := ir.Add(ir.Sub(total, next), sum)
	finite := ir.Lt(ir.Unary(ir.OpAbs, next), ir.Float(next.Type, math.Inf(1)))
	b.Set(sum, ir.Select(finite, lost, ir.Number(sum.Type, 0)))
	b.Set(total, next)
}
