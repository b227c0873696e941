package passes

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// DropUnread computes only one position along each axis of which nothing reads another. A classifier takes the first token
// of its last layer, so most of that layer is then computed for that token alone.
func DropUnread(fn *ir.Func) *ir.Func {
	only := onlyPositions(fn)
	return restore(fn, func(original, t *ir.Tensor, _ []*ir.Tensor) (*ir.Tensor, elementAt) {
		positions := only[original]
		if positions == nil {
			return t, nil
		}
		isFixed := ir.Map(positions, func(position *ir.Expr) bool { return position != nil })
		kept := withOnePosition(t, bodyAt(t, positions), isFixed)
		return kept, func(index []*ir.Expr) *ir.Expr { return ir.Load(kept, atThatPosition(index, isFixed)...) }
	})
}

// onlyPositions returns, for each tensor that has any, the one position that is read along each axis, or else nil there.
func onlyPositions(fn *ir.Func) map[*ir.Tensor][]*ir.Expr {
	only, loads, readers := map[*ir.Tensor][]*ir.Expr{}, map[*ir.Tensor][]*ir.Expr{}, fn.Readers()
	isAutomatic := func(t *ir.Tensor) bool { return t.Kind == ir.Compute && len(t.Schedules) == 0 }
	for _, t := range slices.Backward(ir.Sorted(fn.Outputs...)) {
		if !isAutomatic(t) {
			continue
		}
		canDrop := isInternal(t, readers[t]) && !t.Body.HasCheck() && !slices.ContainsFunc(readers[t], func(r *ir.Tensor) bool { return !isAutomatic(r) })
		if canDrop && len(loads[t]) > 0 {
			only[t] = commonPositions(t, loads[t])
		}
		for _, load := range ir.Find(ir.OpLoad, bodyAt(t, only[t])) {
			loads[load.Tensor] = append(loads[load.Tensor], load)
		}
	}
	return only
}

func commonPositions(t *ir.Tensor, loads []*ir.Expr) (positions []*ir.Expr) {
	for axis, position := range loads[0].Args {
		differs := func(load *ir.Expr) bool { return load.Args[axis] != position }
		exists := position.Op == ir.OpConst && position.Min >= 0 && position.Min < t.Shape[axis].Min
		if exists && !t.Shape[axis].Is(1) && !slices.ContainsFunc(loads, differs) {
			if positions == nil {
				positions = make([]*ir.Expr, len(t.Axes))
			}
			positions[axis] = position
		}
	}
	return positions
}

func bodyAt(t *ir.Tensor, positions []*ir.Expr) *ir.Expr {
	fixed := ir.Bindings{}
	for axis, position := range positions {
		if position != nil {
			fixed[t.Axes[axis]] = position
		}
	}
	return ir.Substitute(t.Body, fixed)
}
