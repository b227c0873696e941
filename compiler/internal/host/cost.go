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
