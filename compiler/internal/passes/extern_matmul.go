package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/te"
)

// asMatMul matches a product that is one of two matrices, once each operand's axes are transposed and merged.
// A batch of products is not, and nor is a window, whose matrix would repeat each element many times.
func asMatMul(p product) *call {
	a, b := p.a, p.b
	m, n := usedBy(a.Uses, p.axes), usedBy(b.Uses, p.axes)
	unshared := slices.ContainsFunc(p.summed, func(k *ir.Expr) bool { return !a.Uses(k) || !b.Uses(k) })
	if len(p.axes) == 0 || b.Uses(m...) || unshared || p.slides(a) || p.slides(b) {
		return nil
	}
	if len(m) > 0 && m[0] != p.axes[0] { // rows come first in the result
		a, b, m, n = b, a, n, m
	}
	return &call{
		operands: [2]*ir.Tensor{arranged(a, m, p.summed), arranged(b, p.summed, n)},
		index:    []*ir.Expr{family.RowMajor(m), family.RowMajor(n)},
		offer: func(library te.Library, a, b *te.Tensor) *te.Tensor {
			if library.MatMul == nil {
				return nil
			}
			return library.MatMul(a, b)
		},
	}
}
