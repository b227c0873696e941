package loop

import (
	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Function is arithmetic that a kernel calls, so that it is compiled once however often it is used.
type Function struct {
	Params []*Value
	Body   []*Stmt
	Result *Value
}

// functionKey is an operation on so many lanes of each operand. An operand that is a constant has none.
type functionKey struct {
	op        ir.Op
	dtype     ndarray.DType
	lanes     [2]int
	constants [2]*ir.Expr
	isQuick   bool
}

// expansion writes an operation in terms of others.
type expansion func(op ir.Op, operands ...*ir.Expr) *ir.Expr

// expand evaluates a transcendental operation, or returns nil to leave it to the dialect.
func (b *Builder) expand(op ir.Op, operands []*ir.Expr) *Value {
	if b.options.SmallAngles && operands[0].Type == ndarray.Float32 && (op == ir.OpSin || op == ir.OpCos) && operands[0].Op != ir.OpConst {
		return b.byAngle(op, operands[0])
	}
	return b.inlineOrCall(functionKey{op: op}, b.options.Math, operands)
}

// inlineOrCall writes out the first uses of a short expansion. It calls a function for the rest.
func (b *Builder) inlineOrCall(key functionKey, expand expansion, operands []*ir.Expr) *Value {
	const mostUses, mostNodes = 16, 120
	if b.functions[key.of(b, operands)] != nil {
		return b.call(key, expand, operands)
	}
	expanded, nodes := expand(key.op, operands...), 0
	if expanded == nil {
		return nil
	}
	ir.Visit(func(*ir.Expr) bool { nodes++; return true }, expanded)
	if b.inlined[key]++; !b.options.Calls || expanded.Op == ir.OpConst || b.inlined[key] <= mostUses && nodes <= mostNodes {
		return b.Eval(expanded)
	}
	return b.call(key, expand, operands)
}

// of completes the key.
func (key functionKey) of(b *Builder, operands []*ir.Expr) functionKey {
	key.dtype = operands[0].Type
	for i, operand := range operands {
		if operand.Op == ir.OpConst {
			key.constants[i] = operand
		} else {
			key.lanes[i] = b.Eval(operand).Lanes
		}
	}
	return key
}

func (b *Builder) call(key functionKey, expand expansion, operands []*ir.Expr) *Value {
	key = key.of(b, operands)
	if b.functions[key] == nil {
		f, own := &Function{}, NewBuilder("", b.options)
		names := ir.Map(operands, func(operand *ir.Expr) *ir.Expr {
			if operand.Op == ir.OpConst {
				return operand
			}
			f.Params = append(f.Params, &Value{Type: key.dtype, Lanes: b.Eval(operand).Lanes})
			return own.Name(f.Params[len(f.Params)-1])
		})
		own.Vector(max(key.lanes[0], key.lanes[1]), nil, func(*ir.Expr) { f.Result = own.Eval(expand(key.op, names...)) })
		f.Body, b.functions[key] = own.kernel.Body, f
	}
	f := b.functions[key]
	s := &Stmt{Op: Invoke, Code: key.op, Callee: f, Dst: &Value{Type: f.Result.Type, Lanes: f.Result.Lanes}}
	for _, operand := range operands {
		if operand.Op != ir.OpConst {
			s.Args = append(s.Args, b.Eval(operand))
		}
	}
	return b.Emit(s)
}

// byAngle evaluates a sine or a cosine of x, and takes its costly general form only if some lane needs that. A lane's result
// does not depend on its neighbours.
func (b *Builder) byAngle(op ir.Op, x *ir.Expr) *Value {
	isSmall := func(magnitude *ir.Expr) *ir.Expr { return ir.Lt(magnitude, ir.Float(x.Type, mathfn.SmallAngle)) }
	ofSmallAngle := func(op ir.Op, x ...*ir.Expr) *ir.Expr { return mathfn.OfSmallAngle(op, x[0]) }
	magnitude, quick := ir.Unary(ir.OpAbs, x), b.Name(b.inlineOrCall(functionKey{op: op, isQuick: true}, ofSmallAngle, []*ir.Expr{x}))
	result := b.Variable(b.Eval(x).Lanes, quick)
	// A sum is as large as any of its terms, keeps NaN, and is quicker to fold than a maximum.
	b.If(ir.Not(isSmall(b.Fold(ir.OpAdd, magnitude))), func() {
		general := b.Name(b.inlineOrCall(functionKey{op: op}, b.options.Math, []*ir.Expr{x}))
		b.Set(result, ir.Select(isSmall(magnitude), quick, general))
	})
	volatile := b.volatile // nothing changes it from here on
	defer func() { b.volatile = volatile }()
	return b.Eval(b.Let(result))
}
