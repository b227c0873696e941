package host

import "github.com/trivet/trivet/internal/ir"

// flops counts the floating-point operations that define t, each once for each value of the axes that it depends on.
func flops(t *ir.Tensor) *ir.Expr {
	total := ir.Int(0)
	ir.Visit(func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpReduce:
			total = ir.Add(total, ir.Mul(ir.Product(ir.Extents(e.Free())), ir.Product(ir.Extents(e.Args[1:]))))
		case e.Type.IsFloat() && (e.Op.IsBinary() || e.Op.IsUnary()):
			total = ir.Add(total, ir.Product(ir.Extents(e.Free())))
		}
		return e.Op != ir.OpLoad
	}, t.Exprs()...)
	return total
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
