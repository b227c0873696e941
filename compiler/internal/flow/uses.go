package flow

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// uses says which results of branches and loops are needed, for their elements or their extents.
type uses struct {
	results map[result]bool
	extents map[place]bool
	live    map[*ir.Tensor][]int
}

type result struct {
	owner    *ir.Tensor
	position int
}

func usesOf(fn *ir.Func) uses { return usesIn(ir.Sorted(fn.Outputs...)) }

func usesIn(tensors []*ir.Tensor) uses {
	u := uses{map[result]bool{}, map[place]bool{}, map[*ir.Tensor][]int{}}
	for _, t := range tensors {
		if t.Kind == ir.Result {
			u.results[result{t.Operands[0], t.Position}] = true
		}
		for _, size := range t.DataSizes() {
			position, axis := size.Place()
			u.results[result{size.Tensor, position}], u.extents[place{size.Tensor, position, axis}] = true, true
		}
	}
	return u
}

// liveResults returns the positions of the results that are needed. A loop also needs what its body reads.
func (u uses) liveResults(owner *ir.Tensor) []int {
	if live, known := u.live[owner]; known {
		return live
	}
	var live []int
	for position := range owner.Results {
		if u.results[result{owner, position}] {
			live = append(live, position)
		}
	}
	for count := -1; owner.Kind == ir.Loop && len(live) > count; {
		count = len(live)
		l := owner.AsLoop()
		inside := usesIn(ir.SortedBy(append(pick(tripResults(l), live), l.Continue), func(t *ir.Tensor) []*ir.Tensor {
			if !variesWith(t, l.Trip) {
				return nil
			}
			return t.Needs()
		}))
		for position := range l.Carried {
			if inside.results[result{l.Trip, position}] && !slices.Contains(live, position) {
				live = append(live, position)
			}
		}
	}
	slices.Sort(live)
	u.live[owner] = live
	return live
}

// tripResults lists what one trip gives to each of the loop's results.
func tripResults(l ir.LoopParts) []*ir.Tensor { return slices.Concat(l.Next, l.Joined) }

// pick returns the tensors at those of the positions that there are.
func pick(tensors []*ir.Tensor, positions []int) (picked []*ir.Tensor) {
	for _, position := range positions {
		if position < len(tensors) {
			picked = append(picked, tensors[position])
		}
	}
	return picked
}

func variesWith(t, trip *ir.Tensor) bool { return slices.Contains(t.Trips(), trip) }

// operands returns what must be in memory, or decided, when a control tensor begins.
func (u uses) operands(t *ir.Tensor) []*ir.Tensor {
	switch t.Kind {
	case ir.Branch:
		b := t.AsBranch()
		return slices.Concat(scalarNeeds(b.Condition), b.Captured)
	case ir.Loop:
		l := t.AsLoop()
		return slices.Concat(scalarNeeds(l.Limit), scalarNeeds(l.First), pick(l.Initial, u.liveResults(t)), l.Captured)
	}
	return t.Operands
}

// needs is Prerequisites, without what only a result that is not live needs.
func (u uses) needs(t *ir.Tensor) []*ir.Tensor {
	if t.IsControl() {
		return u.operands(t)
	}
	return t.Needs()
}

// scalarNeeds returns what it takes to know a condition or a limit.
func scalarNeeds(t *ir.Tensor) (needs []*ir.Tensor) {
	size := asSize(t)
	if size == nil {
		return []*ir.Tensor{t}
	}
	for _, symbol := range ir.Find(ir.OpSize, size) {
		if symbol.HasDataSize() {
			needs = append(needs, symbol.Tensor)
		}
	}
	return needs
}

var sizeOps = []ir.Op{
	ir.OpConst, ir.OpSize, ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpNeg, ir.OpFloorDiv, ir.OpMod, ir.OpDiv, ir.OpRem,
	ir.OpMin, ir.OpMax, ir.OpLt, ir.OpLe, ir.OpEq, ir.OpSelect,
}

// asSize returns a scalar's value if the plan can work it out from sizes, with no kernel and no wait for a device.
func asSize(t *ir.Tensor) *ir.Expr {
	elements := t.Elements()
	if elements == nil {
		return nil
	}
	plain := true
	ir.Visit(func(e *ir.Expr) bool {
		switch e.Type {
		case ndarray.Bool:
			plain = plain && (slices.Contains(sizeOps, e.Op) || e.Op == ir.OpNot || e.Op == ir.OpAnd || e.Op == ir.OpOr)
		case ndarray.Int64:
			plain = plain && (slices.Contains(sizeOps, e.Op) || e.Op == ir.OpCast)
		default:
			plain = false
		}
		return plain
	}, elements[0])
	if !plain {
		return nil
	}
	return elements[0]
}

// source returns the tensor whose memory t can share.
func source(t *ir.Tensor) *ir.Tensor {
	for len(t.Guards) == 0 && isSameElements(t) {
		t = t.Body.Tensor
	}
	return t
}

// isSameElements reports whether t is another tensor, but for axes of extent 1. A trip's stacked result is.
func isSameElements(t *ir.Tensor) bool {
	if t.Kind != ir.Compute || t.Body.Op != ir.OpLoad || t.Body.Tensor.Type != t.Type {
		return false
	}
	var index, shape []*ir.Expr
	for axis, extent := range t.Body.Tensor.Shape {
		if i := t.Body.Args[axis]; !extent.Is(1) || !i.Is(0) {
			index, shape = append(index, i), append(shape, extent)
		}
	}
	axes := slices.DeleteFunc(slices.Clone(t.Axes), func(v *ir.Expr) bool { return v.Extent.Is(1) })
	return slices.Equal(index, axes) && slices.Equal(shape, ir.Extents(axes))
}

// isRecomputed reports whether each part that reads t computes it, so that it is folded or fused there.
func isRecomputed(t *ir.Tensor) bool {
	return t.IsConstant() || t.IsStatic() && t.Kind == ir.Compute && !t.Body.HasReduce() && !t.Materialize
}
