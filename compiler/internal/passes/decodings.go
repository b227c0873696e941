package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// smallestNarrowed is the fewest elements of a constant that are worth decoding at each use.
const smallestNarrowed = 1024

// Decodings keeps constants as narrow as they were given. One that widens another, as dequantised or cast weights do,
// is inlined into the kernels that read it, where it would otherwise be folded.
func Decodings(fn *ir.Func) *ir.Func {
	widening := map[*ir.Tensor]bool{}
	var inline func(*ir.Expr) *ir.Expr
	inline = replaceLoads(func(load *ir.Expr, index []*ir.Expr) *ir.Expr {
		if widening[load.Tensor] {
			// The check of an index must survive, even if the body ignores that index.
			if value := inline(load.Tensor.At(index)); value.HasCheck() == load.HasCheck() {
				return value
			}
		}
		return load.With(index)
	})
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		if t.IsConstant() {
			widening[t] = t.IsMap() && t.Len().Min >= smallestNarrowed && slices.ContainsFunc(t.Reads(), func(read *ir.Tensor) bool {
				return widening[read] || widensConstant(t, read)
			})
			return t
		}
		if t.Kind == ir.Scheduled || !slices.ContainsFunc(t.Reads(), func(read *ir.Tensor) bool { return widening[read] }) {
			return t
		}
		decoding := rewritten(t, inline)
		c := family.AsContraction(t)
		isDepthwise := family.IsWindow(t) && (c == nil || c.IsThinWindow())
		if isDepthwise || c != nil && family.AsContraction(decoding) == nil {
			return t
		}
		return decoding
	})
}

// widensConstant reports whether t takes more bytes for the elements of read, and not merely repeats a few of them.
func widensConstant(t, read *ir.Tensor) bool {
	const mostInAByte = 4
	elements, sources := t.Len().Min, read.Len().Min
	return read.Type.Size() < 4 && elements <= 2*mostInAByte*sources && elements*int64(t.Type.Size()) >= 2*sources*int64(read.Type.Size())
}
