package loop

import (
	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/internal/ir"
)

// byAngle evaluates a sine or a cosine of x, and takes its costly general form only if some lane needs that. A lane's result
// does not depend on its neighbours.
func (b *Builder) byAngle(op ir.Op, x, general *ir.Expr) *Value {
	isSmall := func(magnitude *ir.Expr) *ir.Expr { return ir.Lt(magnitude, ir.Float(x.Type, mathfn.SmallAngle)) }
	magnitude, quick := ir.Unary(ir.OpAbs, x), b.Let(mathfn.OfSmallAngle(op, x))
	result := b.Variable(b.Eval(x).Lanes, quick)
	// A sum is as large as any of its terms, keeps NaN, and is quicker to fold than a maximum.
	b.If(ir.Not(isSmall(b.Fold(ir.OpAdd, magnitude))), func() { b.Set(result, ir.Select(isSmall(magnitude), quick, general)) })
	volatile := b.volatile // nothing changes it from here on
	defer func() { b.volatile = volatile }()
	return b.Eval(b.Let(result))
}
