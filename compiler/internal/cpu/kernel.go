package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// kernel adds tasks and ragged vectors to a loop.Builder.
type kernel struct {
	*loop.Builder
	lowerer *Lowerer
	inTask  bool // so that what could be parallel is a loop
}

func (l *Lowerer) newKernel(family string) kernel {
	return kernel{Builder: NewBuilder(family, l.cpu), lowerer: l}
}

// NewBuilder starts a kernel for a processor.
func NewBuilder(family string, cpu *target.Processor) *loop.Builder {
	expand := func(op ir.Op, args ...*ir.Expr) *ir.Expr {
		if op.IsTranscendental() {
			return mathfn.Expand(op, args...)
		}
		return nil
	}
	return loop.NewBuilder(family, loop.Options{Shuffles: cpu.Arch == "amd64" && cpu.FMA, Math: expand, Calls: true, SmallAngles: true})
}

// A task must be long beside the atomic operation that claims it, and short enough for many threads to share a
// kernel evenly and for a cancelled run to stop soon.
const (
	shortestTask = 5_000 // cycles
	longestTask  = 200_000
	wantedTasks  = 64
)

// parallel emits body for each index of a shape, and divides those among tasks in row-major order.
func (k kernel) parallel(shape []*ir.Expr, cycles int, body func(index []*ir.Expr)) {
	if len(shape) == 0 || k.inTask {
		k.Nest(shape, body)
		return
	}
	total := float64(cycles)
	for _, extent := range shape {
		total *= float64(k.lowerer.typical(extent))
	}
	budget := max(int(min(max(total/wantedTasks, shortestTask), longestTask))/max(cycles, 1), 1)

	// The axes after split are loops in a task, which takes a block of split itself. A symbolic size may be far above
	// its typical value, so the outermost one always makes tasks.
	split, outermost := len(shape)-1, max(slices.IndexFunc(shape, (*ir.Expr).HasSize), 0)
	for ; split > outermost && k.lowerer.typical(shape[split]) <= budget; split-- {
		budget /= k.lowerer.typical(shape[split])
	}
	extent := shape[split]
	if n, fixed := extent.Int(); fixed && n > 0 {
		budget = ceilDiv(int(n), ceilDiv(int(n), budget))
	}
	grid := append(slices.Clone(shape[:split]), ir.CeilDiv(extent, ir.Int(budget)))
	k.Kernel().Grid[0] = ir.Product(grid)
	index := ir.Unflatten(k.Builtin(loop.TaskIndex, ir.Product(grid)), grid)
	for axis := range index {
		index[axis] = k.LetIndex(index[axis], grid[axis])
	}
	first := ir.Mul(index[split], ir.Int(budget))
	k.Range(first, ir.Min(ir.Add(first, ir.Int(budget)), extent), extent, 0, func(i *ir.Expr) {
		k.Nest(shape[split+1:], func(inner []*ir.Expr) { body(slices.Concat(index[:split], []*ir.Expr{i}, inner)) })
	})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// vector emits body for the lanes from start, a multiple of their number, that are below extent.
func (k kernel) vector(start, extent *ir.Expr, lanes int, body func(lane *ir.Expr)) {
	k.wholeOrRagged(start, extent, lanes, func(active *ir.Expr) { k.Vector(lanes, active, body) })
}

// wholeOrRagged emits body with the number of such lanes, or with nil for all.
func (k kernel) wholeOrRagged(start, extent *ir.Expr, lanes int, body func(active *ir.Expr)) {
	left := ir.Mod(extent, ir.Int(lanes))
	whole := ir.Or(ir.Bool(left.Is(0)), ir.Le(ir.Add(start, ir.Int(lanes)), extent))
	k.IfElse(whole, func() { body(nil) }, func() { body(left) })
}

// across returns a rewriter that substitutes, and then makes a comparison scalar if all lanes must agree on it,
// as they do at the seams of a concatenation of whole vectors.
func across(lane *ir.Expr, at ir.Bindings) func(*ir.Expr) *ir.Expr {
	substitute := at.Rewriter()
	if lane.Op != ir.OpVar {
		return substitute
	}
	uniform := ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.Uses(lane) {
			return e
		}
		if e.Op != ir.OpLt && e.Op != ir.OpLe || !e.Args[0].IsIndex() || !e.Args[1].IsIndex() {
			return nil
		}
		// The comparison changes between lanes seam-1 and seam.
		stride, seam, linear := ir.Linear(ir.Sub(e.Args[0], e.Args[1]), lane)
		if stride.Is(1) == (e.Op == ir.OpLe) {
			seam = ir.Sub(seam, stride)
		}
		if linear && (stride.Is(1) || stride.Is(-1)) && ir.Divisor(seam)%lane.Extent.Min == 0 {
			return ir.Substitute(e, ir.Bindings{lane: ir.Int(0)})
		}
		return nil
	})
	return func(e *ir.Expr) *ir.Expr { return uniform(substitute(e)) }
}
