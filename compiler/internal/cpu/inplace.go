package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// spentOperand returns an intermediate, such as a residual, that t reads only where it writes and that nothing reads
// afterwards, or nil. Writing t over it halves the lines that pass through the cache.
func (l *Lowerer) spentOperand(t *ir.Tensor) *ir.Tensor {
	// With any other B, some sizes may take kernels that cannot do so.
	if !family.AsTiled(t).B.IsConstant() || len(l.readers[t]) == 0 || slices.Contains(l.readers[t], nil) {
		return nil
	}
	own, loads := ir.Flatten(t.Axes, t.Shape), ir.Find(ir.OpLoad, t.Body)
	for _, read := range t.Reads() {
		if read.Kind == ir.Compute && !read.IsConstant() && read.Type == t.Type && read.Len() == t.Len() &&
			!slices.ContainsFunc(loads, func(load *ir.Expr) bool { return load.Tensor == read && ir.Address(load) != own }) &&
			allPrecede(l.readers[read], t) {
			return read
		}
	}
	return nil
}

// allPrecede reports whether each of the tensors is t, or among the nearest few that t depends on.
func allPrecede(tensors []*ir.Tensor, t *ir.Tensor) bool {
	const nearest = 64
	found := []*ir.Tensor{t}
	for i := 0; i < len(found) && len(found) < nearest; i++ {
		for _, read := range found[i].Reads() {
			if !read.IsConstant() && !read.Len().Is(0) && !slices.Contains(found, read) {
				found = append(found, read)
			}
		}
	}
	return !slices.ContainsFunc(tensors, func(u *ir.Tensor) bool { return !slices.Contains(found, u) })
}
