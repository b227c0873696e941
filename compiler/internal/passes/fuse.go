package passes

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// Limits on one kernel, which keep fusing linear in the size of the graph and kernels quick to compile.
const (
	maxKernelNodes = 600
	maxKernelReads = 48
	maxFused       = 128
	maxClamps      = 12 // nested in an index. The prover looks through them all, at each
)

// maxRecomputed is the most operations of a map that is computed again for each use of an element, and not stored.
const maxRecomputed = 3

// Fuse inlines tensors into their readers until each one left is worth a kernel. It works back from the outputs,
// so that when a tensor's turn comes, the kernels that read it and the indices they use are final.
func Fuse(fn *ir.Func) *ir.Func {
	order := ir.Sorted(fn.Outputs...)
	f := fuser{roles: rolesOf(order), readers: map[*ir.Tensor][]*kernel{}, stored: map[*ir.Tensor]bool{}, names: map[*ir.Tensor]string{}}
	for _, out := range fn.Outputs {
		f.stored[out] = true
	}
	kernels := map[*ir.Tensor]*kernel{}
	for _, t := range slices.Backward(order) {
		if source := t.Aliased(); source != nil && source.Kind == ir.Compute && !slices.Contains(fn.Outputs, source) {
			f.names[source] = f.nameOf(t)
		}
		if !f.inline(t) {
			kernels[t] = &kernel{t}
			if name := f.nameOf(t); name != t.Name {
				named := *t
				named.Name, kernels[t].Tensor = name, &named
			}
			f.noteReads(kernels[t], t)
		}
	}

	rebuilt := map[*ir.Tensor]*ir.Tensor{}
	lookup := func(t *ir.Tensor) *ir.Tensor { return rebuilt[t] }
	for _, t := range order {
		if k := kernels[t]; k != nil {
			rebuilt[t] = k.Redirected(lookup)
		}
	}
	fused := *fn
	fused.Outputs = ir.Map(fn.Outputs, lookup)
	return writingOutputs(fused)
}

// writingOutputs has the tensors that cannot be inlined write the outputs that only copy or round them.
func writingOutputs(fused ir.Func) *ir.Func {
	readers, copies := fused.Readers(), map[*ir.Tensor]*ir.Tensor{}
	for i, out := range fused.Outputs {
		if source := out.Aliased(); source != nil && canWrite(source, out, readers) {
			copies[source] = out
		} else if rounded := roundedByHand(out, readers); rounded != nil {
			fused.Outputs[i] = rounded
		}
	}
	return withoutCopies(&fused, copies)
}

// canWrite reports whether a scan, sort, scatter or scheduled tensor, which cannot be inlined, is to write an output that merely
// copies it. A scatter into an input does so even if others read it, as attention reads a cache: it can then be updated in place.
func canWrite(source, out *ir.Tensor, readers map[*ir.Tensor][]*ir.Tensor) bool {
	if source.Kind == ir.Scatter && source.Operands[0].Kind == ir.Input {
		isOutput := slices.Contains(readers[source], nil)
		return !isOutput
	}
	return slices.Contains([]ir.Kind{ir.Scan, ir.Sort, ir.Scatter, ir.Scheduled}, source.Kind) &&
		len(readers[source]) == 1 && len(readers[out]) == 1 && !source.IsConstant()
}

// withoutCopies puts each tensor in the place of the output that copies it.
func withoutCopies(fn *ir.Func, copies map[*ir.Tensor]*ir.Tensor) *ir.Func {
	if len(copies) == 0 {
		return fn
	}
	return fn.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		if out := copies[original]; out != nil {
			named := *t
			named.Name, named.Fused = out.Name, append(slices.Clip(t.Fused), t.Name)
			return ir.Seal(named)
		}
		if copies[original.Aliased()] == original {
			return t.Aliased()
		}
		return t
	})
}

// kernel is a stored tensor with what has been inlined into it so far.
type kernel struct{ *ir.Tensor }

type fuser struct {
	roles   map[*ir.Tensor]role
	readers map[*ir.Tensor][]*kernel
	stored  map[*ir.Tensor]bool   // outputs, and the operands of sorts, scatters and externs
	names   map[*ir.Tensor]string // what Named called a tensor, which says more than the operator's own name for it
}

func (f *fuser) nameOf(t *ir.Tensor) string { return cmp.Or(f.names[t], t.Name) }

func (f *fuser) noteReads(k *kernel, t *ir.Tensor) {
	for _, operand := range t.Operands {
		f.stored[operand] = true
	}
	for _, read := range t.Reads() {
		if !slices.Contains(f.readers[read], k) {
			f.readers[read] = append(f.readers[read], k)
		}
	}
}

// inline puts t's body in those of its readers that gain by it, and reports whether nothing needs t any more.
func (f *fuser) inline(t *ir.Tensor) bool {
	readers := slices.DeleteFunc(f.readers[t], func(k *kernel) bool { return !slices.Contains(k.Reads(), t) })
	needed := f.stored[t] || t.Materialize && len(readers) > 0
	if t.Kind != ir.Compute || t.Materialize || f.roles[t] != view && (needed || len(readers) > 1 || t.IsConstant()) {
		return !needed && len(readers) == 0
	}
	for _, k := range readers {
		merged := *rewritten(k.Tensor, replaceLoads(func(load *ir.Expr, index []*ir.Expr) *ir.Expr {
			if load.Tensor == t {
				return t.At(index)
			}
			return load.With(index)
		}))
		if dropsCheck(t, k.Tensor) || !f.gains(t, k.Tensor, &merged) {
			needed = true
			continue
		}
		if name := f.nameOf(t); !t.IsConstant() && t.Aliased() == nil && !slices.Contains(merged.Fused, name) && name != merged.Name {
			merged.Fused = append([]string{name}, merged.Fused...)
		}
		k.Tensor = &merged
		f.noteReads(k, t)
	}
	return !needed
}

// dropsCheck reports whether reader checks an index that t's body ignores, as it does along an axis of one element.
func dropsCheck(t, reader *ir.Tensor) bool {
	for axis, v := range t.Axes {
		if !t.Body.Uses(v) && slices.ContainsFunc(reader.Exprs(), (*ir.Expr).HasCheck) &&
			slices.ContainsFunc(ir.Find(ir.OpLoad, reader.Exprs()...), func(load *ir.Expr) bool { return load.Tensor == t && load.Args[axis].HasCheck() }) {
			return true
		}
	}
	return false
}

// gains reports whether reader is better off as merged, which has t inlined.
func (f *fuser) gains(t, reader, merged *ir.Tensor) bool {
	role := f.roles[t]
	if reader.Kind == ir.Scheduled && slices.Contains(reader.Operands, t) { // it is computed where it is staged
		return false
	}
	if t.Aliased() != nil {
		return true
	}
	if countNodes(merged.Exprs()...) > maxKernelNodes || len(merged.Reads()) > maxKernelReads || len(merged.Fused) > maxFused || clampDepth(merged) > max(maxClamps, clampDepth(reader)) {
		return false
	}
	loads := slices.DeleteFunc(ir.Find(ir.OpLoad, reader.Exprs()...), func(load *ir.Expr) bool { return load.Tensor != t })
	summed := slices.ContainsFunc(loads, func(load *ir.Expr) bool {
		return slices.ContainsFunc(load.Free(), func(v *ir.Expr) bool { return !slices.Contains(reader.Axes, v) })
	})
	anchored := isAnchor(reader)
	once := len(loads) == 1 && !summed && t.Len() == family.Size(reader.Axes)
	switch {
	case reader.Kind == ir.Scheduled:
		return !t.Body.HasReduce() && (role != epilogue || leadsToStaged(t, reader))
	case role == view:
		return !summed || family.AsContraction(reader) == nil || family.AsContraction(merged) != nil || becomesDots(reader, merged)
	case t.Body.HasReduce() && reader.Kind != ir.Compute:
		return false
	case t.Body.HasReduce():
		if once && !reader.Body.HasReduce() && !slices.ContainsFunc(loads[0].Args, (*ir.Expr).HasLoad) {
			return slices.Contains(family.Unguarded(reader.Body), loads[0])
		}
		return role == statistic && !anchored && len(loads) == 1 && joinsRows(t, merged)
	case role == epilogue && reader.Body.HasReduce(), summed && anchored:
		return false
	case role == statistic && len(loads) == 1 && !anchored:
		return true
	case summed: // the passes over a row share what they compute
		rows := family.AsRows(merged)
		return rows != nil && len(loads) <= len(rows.Passes)+1 &&
			ir.Product(append(ir.Extents(rows.Outer), rows.Along.Extent)) == t.Len()
	}
	return once || len(loads) == 1 && role != epilogue && (countOperations(t.Body) <= maxRecomputed || isLarger(t, reader))
}

// becomesDots reports whether a product of one row is, as merged, sums along consecutive elements. One row does not repay
// a transposed copy of the other operand.
func becomesDots(product, merged *ir.Tensor) bool {
	c, rows := family.AsContraction(product), family.AsRows(merged)
	return len(c.M) == 0 && !c.B.IsConstant() && rows != nil && rows.Contiguous()
}

// joinsRows reports whether merged is still one pass of reductions for each element of the statistic.
func joinsRows(statistic, merged *ir.Tensor) bool {
	rows := family.AsRows(merged)
	return rows != nil && family.Size(rows.Outer) == statistic.Len()
}

func sameLen(a, b *ir.Tensor) bool { return a.Len() == b.Len() }

func isLarger(a, b *ir.Tensor) bool { return ir.Facts{}.LessEq(b.Len(), a.Len()) }

func countNodes(roots ...*ir.Expr) (n int) {
	ir.Visit(func(*ir.Expr) bool { n++; return true }, roots...)
	return n
}

// clampDepth returns how deeply the minima and maxima of t's indices nest.
func clampDepth(t *ir.Tensor) (deepest int) {
	depths := map[*ir.Expr]int{}
	var depthOf func(e *ir.Expr) int
	depthOf = func(e *ir.Expr) int {
		depth, isKnown := depths[e]
		if !isKnown && len(e.Free()) > 0 {
			depth = slices.Max(append(ir.Map(e.Args, depthOf), 0))
			if e.IsIndex() && (e.Op == ir.OpMin || e.Op == ir.OpMax) {
				depth++
			}
			depths[e] = depth
		}
		return depth
	}
	return slices.Max(append(ir.Map(t.Exprs(), depthOf), 0))
}
