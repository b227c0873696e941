package cpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// Packing a B that is not constant pays only if many rows then read it. A product with a thin side reads its large
// operand where it is, in whichever of these ways its layout allows.
const (
	mostForDots    = 4  // rows or columns, each of whose sums is taken along a vector
	mostInPlace    = 8  // rows that meet a B whose rows are vectors
	mostForSwap    = 48 // rows that are packed in place of a transposed B
	shortestDotted = 32 // terms
)

// way is how a tensor is computed at some sizes.
type way struct {
	when  *ir.Expr
	lower func() []*loop.Kernel
}

func only(k func() *loop.Kernel) func() []*loop.Kernel {
	return func() []*loop.Kernel { return []*loop.Kernel{k()} }
}

// firstThatSuits returns the kernels of each way, to run if it suits and none before it does.
func firstThatSuits(ways ...way) []*loop.Kernel {
	var all loop.Variants
	for _, w := range ways {
		all.Add(w.when, w.lower)
	}
	return all.Kernels
}

func atMost(size *ir.Expr, most int) *ir.Expr { return ir.Le(size, ir.Int(most)) }

// isAlongK reports whether an operand's terms are consecutive floats, and enough to fill vectors.
func isAlongK(c *family.Contraction, o family.Operand) bool {
	return c.IsPlain() && len(c.K) == 1 && c.K[0].Extent.Max >= shortestDotted && c.A.Guard.Is(1) && c.B.Guard.Is(1) &&
		family.Stride(o.Address(), c.K[0]).Is(1)
}

// isFewDots reports whether a few rows meet the rows of a B that is not constant, as one token's queries meet a cache of keys.
func isFewDots(c *family.Contraction) bool {
	return !c.B.IsConstant() && family.Size(c.M).Max <= mostForDots && isAlongK(c, c.A) && isAlongK(c, c.B)
}

// lowerByWays returns the product's kernels, with s for sides that are not thin.
func (p *product) lowerByWays(s schedule.Schedule) []*loop.Kernel {
	c, usual := p.original, way{ir.Bool(true), only(func() *loop.Kernel { return p.lower(s) })}
	if planar := p.alongPlanes(); planar != nil {
		return firstThatSuits(way{ir.Lt(ir.Int(mostForSwap), planar.n), only(planar.lowerInPlace)}, usual)
	}
	if c.B.IsConstant() || !c.IsPlain() || p.dot != nil {
		if p.oftenHasOneRow() {
			return firstThatSuits(way{ir.Eq(p.m, ir.Int(1)), only(p.lowerOneRow)}, usual)
		}
		return usual.lower()
	}
	var ways []way
	if isAlongK(c, c.A) && len(c.M) > 0 {
		ways = append(ways, way{atMost(p.n, mostForDots), only(func() *loop.Kernel { return p.lowerer.dots(c, c.N) })})
	}
	switch {
	case isAlongK(c, c.B) && len(c.M) > 0:
		isLong := ir.Le(ir.Mul(p.m, ir.Int(mostForDots)), p.n)
		ways = append(ways, way{atMost(p.m, mostForDots), only(func() *loop.Kernel { return p.lowerer.dots(c, c.M) })},
			way{ir.And(atMost(p.m, mostForSwap), isLong), only(p.lowerSwapped)})
	case p.packed != nil && p.hasVectorsOfB():
		if p.oftenHasOneRow() {
			ways = append(ways, way{ir.Eq(p.m, ir.Int(1)), only(p.lowerOneRowInPlace)})
		}
		ways = append(ways, way{atMost(p.m, mostInPlace), only(p.lowerInPlace)})
	case p.oftenHasOneRow():
		ways = append(ways, way{ir.Eq(p.m, ir.Int(1)), only(p.lowerOneRow)})
	}
	return firstThatSuits(append(ways, usual)...)
}

// lowerSwapped broadcasts the elements of B, and so computes the transposed result.
func (p *product) lowerSwapped() *loop.Kernel {
	swapped := p.lowerer.newProduct(p.original.Swapped())
	return swapped.lower(swapped.schedules()[0])
}

// alongPlanes returns the swapped product if weights have too few columns for a wide tile, and A's rows are consecutive, as
// an image's pixels are in each channel. Otherwise it returns nil.
func (p *product) alongPlanes() *product {
	c := p.original
	if !c.B.IsConstant() || !c.IsPlain() || p.dot != nil || p.decoding != nil || p.n.Max > panel || !c.A.Guard.Is(1) || c.A.Load.Type != p.element {
		return nil
	}
	for outer := range c.M {
		if family.IsConsecutive(c.A.Address(), c.M[outer:]) {
			return p.lowerer.newProduct(c.InBatches(outer).Swapped())
		}
	}
	return nil
}

func (p *product) lowerInPlace() *loop.Kernel {
	const vectors = 4 // of a row, which suits any number of registers
	few := *p
	few.packed = nil
	return few.lower(schedule.Schedule{TileM: min(p.lowerer.cpu.Registers/vectors-2, mostInPlace/2), TileN: vectors * p.lanes, TaskM: mostInPlace})
}

// lowerOneRowInPlace spends half the registers on columns: the more of each row of B is read at once, the sooner it comes.
func (p *product) lowerOneRowInPlace() *loop.Kernel {
	single := *p
	single.m, single.packed = ir.Int(1), nil
	return single.lower(schedule.Schedule{TileM: 1, TileN: p.lowerer.cpu.Registers / 2 * p.lanes, TaskM: 1})
}
