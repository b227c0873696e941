package loop

import (
	"cmp"

	"github.com/trivet/trivet/internal/ir"
)

// Variants gathers the ways to compute a tensor. At any sizes, the first that suits them runs. The zero value has none.
type Variants struct {
	Kernels []*Kernel
	left    *ir.Expr // the sizes that none suits; nil means all
}

// Add lowers another way, unless it could never run.
func (v *Variants) Add(suits *ir.Expr, lower func() []*Kernel) {
	left := cmp.Or(v.left, ir.Bool(true))
	when := ir.And(left, suits)
	if when.Is(0) {
		return
	}
	own := lower()
	for _, k := range own {
		k.OnlyWhen(when)
	}
	own[0].Variant = true
	v.Kernels, v.left = append(v.Kernels, own...), ir.And(left, ir.Not(suits))
}
