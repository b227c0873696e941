package passes

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Schedules settles which tensors follow a schedule written by hand: those that have one for the hardware become
// Scheduled, a kind that no other pass rearranges, and the rest forget theirs. A constant has no kernel, and so no loops.
func Schedules(fn *ir.Func, hardware ir.Hardware) *ir.Func {
	if !slices.ContainsFunc(ir.Sorted(fn.Outputs...), func(t *ir.Tensor) bool { return len(t.Schedules) > 0 }) {
		return fn // so that all targets go on sharing outcomes
	}
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		if source := t.Aliased(); source != nil && source.Kind == ir.Scheduled && t.Wraps && t.Materialize {
			stored := *t // already, so this need not be a copy
			stored.Materialize = false
			return ir.Seal(stored)
		}
		if t.Kind != ir.Compute || len(t.Schedules) == 0 {
			return t
		}
		settled := *t
		settled.Schedules, settled.Operands, settled.Reduced = nil, nil, nil
		if s := t.ScheduleFor(hardware); s != nil && !t.IsConstant() {
			settled.Kind, settled.Reduced, settled.Operands = ir.Scheduled, t.Reduced, t.StagedBy(s)
			settled.Schedules = []ir.HandSchedule{{Hardware: hardware, Variants: s.Variants, Staged: len(settled.Operands)}}
		}
		return ir.Seal(settled)
	})
}

// leadsToStaged reports whether the map t reads, perhaps through other maps, what a scheduled tensor stages.
func leadsToStaged(t, scheduled *ir.Tensor) bool {
	return slices.ContainsFunc(t.ReadThroughMaps(), func(read *ir.Tensor) bool { return slices.Contains(scheduled.Operands, read) })
}

// roundedByHand returns a scheduled tensor that writes the output out, if out only casts it, as Widen leaves one of a
// half type. Otherwise it returns nil.
func roundedByHand(out *ir.Tensor, readers map[*ir.Tensor][]*ir.Tensor) *ir.Tensor {
	if out.Kind != ir.Compute || out.Body.Op != ir.OpCast || len(readers[out]) > 1 {
		return nil
	}
	uncast := *out
	uncast.Body = out.Body.Args[0]
	source := uncast.Aliased()
	if source == nil || source.Kind != ir.Scheduled || len(readers[source]) > 1 {
		return nil
	}
	rounded := *source
	rounded.Name, rounded.Type, rounded.Body = out.Name, out.Type, ir.Cast(out.Type, source.Body)
	return ir.Seal(rounded)
}
