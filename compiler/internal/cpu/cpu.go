// Package cpu schedules tensors for a processor with vectors, and lowers them to the loop IR.
package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Lowerer makes the kernels of one function.
type Lowerer struct {
	fn      *ir.Func
	cpu     *target.Processor
	copies  *Copies
	readers map[*ir.Tensor][]*ir.Tensor
	// fewScores has the scores of attention that are stored only for a few queries.
	fewScores map[*ir.Tensor]bool
	finite    map[*ir.Tensor]bool // of the weights that have been looked through
}

// NewLowerer returns the lowerer of a function whose every tensor is a kernel.
func NewLowerer(fn *ir.Func, cpu *target.Processor, copies *Copies) *Lowerer {
	return &Lowerer{fn, cpu, copies, fn.Readers(), map[*ir.Tensor]bool{}, map[*ir.Tensor]bool{}}
}

// Schedules lists the valid ways to compute t, the cost model's choice first.
func (l *Lowerer) Schedules(t *ir.Tensor) []schedule.Schedule {
	if p := l.asProduct(t); p != nil && l.asAttention(t) == nil {
		return p.schedules()
	}
	return []schedule.Schedule{{}}
}

// Lower returns the kernels that write t.
func (l *Lowerer) Lower(t *ir.Tensor, s schedule.Schedule) []*loop.Kernel {
	if t.Kind != ir.Compute {
		return l.lowerSerial(t)
	}
	if a := l.asAttention(t); a != nil {
		return l.lowerAttention(a)
	}
	if c := family.AsContraction(t); l.fewScores[t] || c != nil && isFewDots(c) {
		return []*loop.Kernel{l.dots(c, c.M)}
	}
	if p := l.asProduct(t); p != nil {
		if p.decoding != nil {
			return p.lowerDecoded(s)
		}
		return p.lowerByWays(s)
	}
	if r := family.AsRows(t); r != nil && !family.IsWindow(t) {
		if l.fillsVectors(r) {
			return l.lowerRows(r)
		} else if r.Spreads {
			return []*loop.Kernel{l.acrossRows(r)}
		}
	}
	return []*loop.Kernel{l.elementwise(t)}
}

// UsesExtension reports whether some kernel would use the instructions that tell the variant from the one that it
// extends: tiles if it has those, and otherwise dot products.
func (l *Lowerer) UsesExtension() bool {
	return slices.ContainsFunc(ir.Sorted(l.fn.Outputs...), func(t *ir.Tensor) bool {
		c := family.AsContraction(t)
		if c == nil || t.IsConstant() || c.IsThinWindow() {
			return false
		}
		dot := l.dotFor(c)
		return dot != nil && (l.cpu.Tiles == nil || l.fillsTiles(c, dot))
	})
}

// typical returns the usual value of a size, at least 1.
func (l *Lowerer) typical(size *ir.Expr) int {
	return int(min(max(l.fn.Estimate(size), 1), ir.MaxSize))
}

// cycles guesses how long one vector of e takes.
func (l *Lowerer) cycles(roots ...*ir.Expr) (n int) {
	ir.Visit(func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpReduce:
			n += min(l.cycles(e.Args[0])+1, 1<<12) * min(l.typical(family.Size(e.Args[1:])), 1<<30)
		case e.Op.IsTranscendental():
			n += 16
		case e.Op == ir.OpDiv || e.Op == ir.OpSqrt:
			n += 4
		case len(e.Args) > 0 && !e.IsIndex() && e.Op != ir.OpCast:
			n++
		}
		return e.Op != ir.OpReduce
	}, roots...)
	return n
}

// lanesFor returns how many of the widest values that vary along an axis fit a register.
func (l *Lowerer) lanesFor(axis *ir.Expr, roots ...*ir.Expr) int {
	wide := slices.ContainsFunc(roots, func(e *ir.Expr) bool { return e.Type.Size() == 8 })
	ir.Visit(func(e *ir.Expr) bool {
		wide = wide || e.Type.Size() == 8 && !e.IsIndex() && e.Uses(axis)
		return !wide
	}, roots...)
	if wide {
		return l.cpu.Lanes / 2
	}
	return l.cpu.Lanes
}

// Copies remembers the rearranged copies of tensors, so that every vector variant reads the same constants.
// The zero value is ready for use.
type Copies struct{ made map[copyKey]*ir.Tensor }

// copyKey names a copy of the load, or of a whole tensor with the axis part moved last.
type copyKey struct {
	load   *ir.Expr
	tensor *ir.Tensor
	part   int
	dtype  ndarray.DType
}

func (c *Copies) get(key copyKey, build func() *ir.Tensor) *ir.Tensor {
	if c.made == nil {
		c.made = map[copyKey]*ir.Tensor{}
	}
	if c.made[key] == nil {
		c.made[key] = build()
	}
	return c.made[key]
}
