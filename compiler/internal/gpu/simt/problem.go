// Package simt writes a GPU kernel as one of its threads sees it. A Problem starts a Thread, which evaluates
// expressions, joins neighbouring loads and stores into wide ones, and calls intrinsics.
//
// A wave (NVIDIA's warp) is the threads that run in lockstep, and a lane is one thread of a wave.
package simt

import (
	"cmp"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Precision says how float32 operands may be multiplied. The zero value keeps them whole.
type Precision struct {
	Half ndarray.DType // float16, bfloat16, or no type
	TF32 bool
	// Strict forbids terms with a weight of zero that the function does not have.
	Strict bool
}

// Problem is a tensor to compute, and the terms on which it is computed.
type Problem struct {
	Tensor    *ir.Tensor
	Func      *ir.Func // gives symbols their typical values
	GPU       *target.GPU
	Precision Precision
	Indices   loop.IndexWidth
	Backwards bool // the tensor is computed from its end to its start
}

// Estimate returns the typical value of a size.
func (p Problem) Estimate(size *ir.Expr) int { return int(p.Func.Estimate(size)) }

// IsBrief reports whether so many items leave the GPU partly idle.
func (p Problem) IsBrief(items *ir.Expr) bool {
	return p.Estimate(items) < p.GPU.Units*p.GPU.Costs.BusyThreads
}

// OverItems makes a kernel in which each thread takes one item, and calls body with its number.
func (p Problem) OverItems(family string, items *ir.Expr, threads int, body func(t *Thread, item *ir.Expr)) *loop.Kernel {
	t := p.Start(family, ix.Covering(items, threads), threads)
	t.Kernel().Brief = p.IsBrief(items)
	t.AwaitPrevious()
	item := ir.MulAdd(t.InTurn(t.Block, t.Kernel().Grid[0]), threads, t.ID)
	t.When(ir.Lt(item, items), func() { body(t, t.LetIndex(item, items)) })
	return t.Kernel()
}

// Method is a way to compute one problem.
type Method interface {
	// Schedules lists the valid schedules, the cost model's choice first.
	Schedules() []schedule.Schedule
	// Lower returns the kernels for one of them, in order.
	Lower(schedule.Schedule) []*loop.Kernel
}

// CheapestFirst sorts schedules by a cost, keeping the order of equals.
func CheapestFirst(all []schedule.Schedule, cost func(schedule.Schedule) float64) []schedule.Schedule {
	costs := map[schedule.Schedule]float64{}
	for _, s := range all {
		costs[s] = cost(s)
	}
	slices.SortStableFunc(all, func(a, b schedule.Schedule) int { return cmp.Compare(costs[a], costs[b]) })
	return all
}

// Mismatch measures how far a number is from the ideal one, in doublings.
func Mismatch(n, ideal int) float64 {
	return math.Abs(math.Log2(float64(max(n, 1)) / float64(max(ideal, 1))))
}

// IndexWidth returns NarrowAll if t has symbolic sizes, and the guards of passes.Limit then bound every index in it.
func IndexWidth(t *ir.Tensor) loop.IndexWidth {
	symbolic, bounded := slices.ContainsFunc(t.Sizes(), (*ir.Expr).HasSize), true
	for _, used := range append([]*ir.Tensor{t}, t.Reads()...) {
		symbolic, bounded = symbolic || used.Len().HasSize(), bounded && used.Len().Min <= passes.MaxNarrow
	}
	// An index that is computed for its own sake, and not to address memory, can be of any size.
	const small = 1 << 16
	ir.Visit(func(e *ir.Expr) bool {
		if e.IsIndex() && (e.Op == ir.OpMul || e.Op == ir.OpConst) && (e.Min < -small || e.Max > small) {
			bounded = false
		}
		return e.Op != ir.OpLoad
	}, t.Exprs()...)
	if symbolic && bounded {
		return loop.NarrowAll
	}
	return loop.NarrowProved
}
