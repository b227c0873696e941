package loop

import (
	"cmp"

	"github.com/trivet/trivet/internal/ir"
)

// Join returns one GPU kernel in which each of several has a range of the blocks. They must be Brief, have blocks of one
// size, and not depend on each other.
func Join(kernels []*Kernel) *Kernel {
	ends := make([]*ir.Expr, len(kernels))
	end := ir.Int(0)
	for i, k := range kernels {
		end = ir.Add(end, ir.Select(cmp.Or(k.When, ir.Bool(true)), k.Grid[0], ir.Int(0)))
		ends[i] = end
	}
	b := NewBuilder("joined", Options{Indices: NarrowAll})
	joined := b.Kernel()
	joined.Grid[0], joined.Block, joined.Overlap = end, kernels[0].Block, kernels[0].Overlap
	block, start := b.Builtin(BlockIndex, end), ir.Int(0)
	for i, k := range kernels {
		joined.Params = append(joined.Params, k.Params...)
		b.If(ir.And(ir.Le(start, block), ir.Lt(block, ends[i])), func() { b.include(k.Body, ir.Sub(block, start)) })
		start = ends[i]
	}
	return joined
}

// include emits a kernel's statements with another number for its block.
func (b *Builder) include(body []*Stmt, block *ir.Expr) {
	for _, s := range body {
		if s.Intrinsic == BlockIndex {
			s = &Stmt{Op: Extract, Dst: s.Dst, Args: []*Value{b.EvalAs(block, s.Dst.Type, 1)}}
		}
		b.Emit(s)
	}
}
