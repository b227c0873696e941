package host

import (
	"cmp"
	"math"

	"github.com/trivet/trivet/internal/ir"
)

// flops counts the floating-point operations that define t, each once for each value that it can take.
func flops(t *ir.Tensor) *ir.Expr {
	total, runs := ir.Int(0), runs{}
	ir.Visit(func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpReduce:
			total = ir.Add(total, ir.Mul(ir.Product(ir.Extents(e.Free())), ir.Product(ir.Extents(e.Args[1:]))))
		case e.Type.IsFloat() && (e.Op.IsBinary() || e.Op.IsUnary()):
			total = ir.Add(total, ir.Product(ir.Map(e.Free(), func(v *ir.Expr) *ir.Expr { return ir.CeilDiv(v.Extent, ir.Int(runs.of(e, v))) })))
		}
		return e.Op != ir.OpLoad
	}, t.Exprs()...)
	return total
}

// runs remembers, for an expression and an axis, how many neighbouring positions share a value: those of a tile do,
// when the expression sees only the tile's number.
type runs map[[2]*ir.Expr]int64

func (r runs) of(e, axis *ir.Expr) int64 {
	key := [2]*ir.Expr{e, axis}
	switch {
	case e == axis:
		return 1
	case e.Op == ir.OpFloorDiv && e.Args[0] == axis && e.Args[1].Op == ir.OpConst:
		return max(e.Args[1].Min, 1)
	case r[key] == 0:
		for _, arg := range e.Args {
			if arg.Uses(axis) {
				r[key] = min(cmp.Or(r[key], math.MaxInt64), r.of(arg, axis))
			}
		}
	}
	return max(r[key], 1)
}

func bytesOf(t *ir.Tensor) *ir.Expr { return ir.Mul(t.Len(), ir.Int(t.Type.Size())) }

// traffic returns the bytes of t that computing some tensors moves: all, unless they only look up a few elements.
func traffic(t *ir.Tensor, computed []*ir.Tensor) *ir.Expr {
	loaded := ir.Int(0)
	for _, reader := range computed {
		for _, load := range ir.Find(ir.OpLoad, reader.Exprs()...) {
			if load.Tensor == t {
				loaded = ir.Add(loaded, ir.Product(ir.Extents(load.Free())))
			}
		}
	}
	if loaded.Is(0) { // the result, or a copy that the backend made
		return bytesOf(t)
	}
	return ir.Mul(ir.Min(loaded, t.Len()), ir.Int(t.Type.Size()))
}
