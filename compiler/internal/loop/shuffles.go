package loop

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// MaxShuffledStride is the longest stride that is read as whole vectors, and not lane by lane.
const MaxShuffledStride = 4

// readShuffled loads the vectors that the lanes' elements lie in, and picks those out. It returns nil unless all the lanes are
// active, and their elements are near each other, in a pattern that is known.
func (b *Builder) readShuffled(t *ir.Tensor, offset, cond *ir.Expr) *Value {
	lane, lanes := b.vector.lane, b.Lanes()
	if !b.options.Shuffles || lane == nil || b.vector.mask != nil || !cond.Is(1) || t.Type == ndarray.Bool {
		return nil
	}
	varying, start := ir.Separate(offset, lane)
	if varying == lane || len(varying.Free()) != 1 || varying.HasSize() || varying.HasLoad() || varying.HasCheck() || b.varies(start) {
		return nil
	}
	places := make([]int, lanes)
	for l := range places {
		places[l] = int(ir.Substitute(varying, ir.Bindings{lane: ir.Int(l)}).Min)
	}
	least, span := slices.Min(places), slices.Max(places)-slices.Min(places)+1
	if span > MaxShuffledStride*lanes || span < lanes && t.Type.Size() != 4 {
		return nil
	}
	var picked *Value
	for next := 0; next < span; next += lanes {
		first := least + max(min(next, span-lanes), 0) // the last vector ends with the last element
		v := b.Read(t, ir.Add(start, ir.Add(lane, ir.Int(first))), ir.Lt(lane, ir.Int(span)))
		pattern := make([]int, lanes)
		for l, place := range places {
			if pattern[l] = l; place >= first && place < first+lanes {
				pattern[l] = lanes + place - first
			}
		}
		picked = b.Shuffle(cmp.Or(picked, v), v, pattern)
	}
	return picked
}

// readStrided is readShuffled under a mask, for elements that are a short stride apart.
func (b *Builder) readStrided(t *ir.Tensor, offset, cond *ir.Expr) *Value {
	lane, lanes := b.vector.lane, b.Lanes()
	if !b.options.Shuffles || lane == nil || t.Type.Size() != 4 {
		return nil
	}
	step, start, linear := ir.Linear(offset, lane)
	cond = ir.And(cond, b.Active())
	if !linear || step.Op != ir.OpConst || step.Min < 2 || step.Min > MaxShuffledStride || b.varies(start) {
		return nil
	}
	startNeedsMask := b.vector.sparse && (start.HasLoad() || start.HasCheck())
	if startNeedsMask || cond.HasLoad() || b.usesOtherVectors(cond) {
		return nil
	}
	outer := b.vector
	defer func() { b.vector = outer }()
	b.vector.mask, b.vector.sparse = nil, false
	var picked *Value
	for part := range int(step.Min) {
		element := ir.Add(lane, ir.Int(part*lanes))
		wanted := ir.And(ir.Eq(ir.Mod(element, step), ir.Int(0)), ir.Substitute(cond, ir.Bindings{lane: ir.FloorDiv(element, step)}))
		v := b.Read(t, ir.Add(start, element), wanted)
		if part == 0 {
			picked = v
			continue
		}
		pattern := make([]int, lanes)
		for l := range pattern {
			switch from := l * int(step.Min); {
			case from/lanes == part:
				pattern[l] = lanes + from%lanes
			case part == 1:
				pattern[l] = from % lanes
			default:
				pattern[l] = l
			}
		}
		picked = b.Shuffle(picked, v, pattern)
	}
	return picked
}

// Shuffle returns the given lanes of x followed by y.
func (b *Builder) Shuffle(x, y *Value, pattern []int) *Value {
	return b.Emit(&Stmt{Op: Shuffle, Dst: &Value{Type: x.Type, Lanes: len(pattern)}, Args: []*Value{x, y}, Pattern: pattern})
}
