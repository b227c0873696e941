package loop

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Eval emits the statements that compute e. Half types come back as float32, and an int64 may come back as an int32.
func (b *Builder) Eval(e *ir.Expr) *Value {
	if e = e.Settled(); e.Op == ir.OpConst {
		return literal(ir.Arithmetic(e.Type), e)
	}
	if v := b.bound[e]; v != nil {
		if v.Mutable {
			b.volatile++
		}
		return v
	}
	key := memoKey{expr: e}
	if e.HasLoad() || e.HasCheck() {
		key.mask = b.vector.mask
	}
	if v := b.scope.unstable[key]; v != nil {
		b.volatile++
		return v
	}
	for s := b.scope; s != nil; s = s.parent {
		if v := s.values[key]; v != nil {
			return v
		}
	}
	before := b.volatile
	v := b.compute(e)
	memo := &b.scope.values
	if b.volatile != before {
		memo = &b.scope.unstable
	}
	if *memo == nil {
		*memo = map[memoKey]*Value{}
	}
	(*memo)[key] = v
	return v
}

// EvalAs is Eval, converted to a type and spread over lanes.
func (b *Builder) EvalAs(e *ir.Expr, t ndarray.DType, lanes int) *Value {
	return b.fit(b.Eval(e), t, lanes)
}

func literal(t ndarray.DType, e *ir.Expr) *Value {
	return &Value{Type: t, Lanes: 1, Const: ir.Cast(t, e)}
}

func (b *Builder) compute(e *ir.Expr) *Value {
	if e.IsIndex() && e.IsSize() && !isBitwise(e) {
		b.bound[e] = &Value{Type: ndarray.Int64, Lanes: 1}
		b.kernel.Params = append(b.kernel.Params, Param{Size: e, Value: b.bound[e]})
		return b.bound[e]
	}
	switch e.Op {
	case ir.OpVar:
		if e != b.vector.lane {
			panic("loop: the variable " + e.String() + " is not bound")
		}
		return b.Emit(&Stmt{Op: Iota, Dst: &Value{Type: ndarray.Int32, Lanes: b.Lanes()}})
	case ir.OpLoad:
		return b.load(e, ir.Bool(true))
	case ir.OpReduce:
		return b.reduce(e)
	case ir.OpCheck:
		return b.check(e)
	case ir.OpSelect:
		return b.choose(e)
	case ir.OpCast:
		v := b.Eval(e.Args[0])
		if e.Type == ndarray.Int64 && v.Type == ndarray.Int32 && b.indexType(e, v.Lanes > 1) == v.Type {
			return v
		}
		if v.Type.IsFloat() && e.Type.IsInt() && v.Const == nil && ir.CastIsInRange(e) {
			v = b.Emit(&Stmt{Op: Apply, Code: ir.OpCast, Plain: true, Dst: &Value{Type: ndarray.Int32, Lanes: v.Lanes}, Args: []*Value{v}})
		}
		return b.fit(b.fit(v, e.Type, v.Lanes), ir.Arithmetic(e.Type), v.Lanes)
	case ir.OpBitcast:
		v := b.Eval(e.Args[0])
		return b.apply(e.Op, e.Type, b.fit(v, e.Args[0].Type, v.Lanes))
	case ir.OpFromFloat8, ir.OpToFloat8:
		return b.convertFloat8(e)
	}
	return b.arithmetic(e)
}

func (b *Builder) convertFloat8(e *ir.Expr) *Value {
	// The operand is evaluated first, or each select in the expansion would load it again, under its own mask.
	if e = e.With([]*ir.Expr{b.Let(e.Args[0])}); !e.Op.IsFloat8() {
		return b.Eval(e)
	}
	if b.options.Float8 != nil {
		if native := b.options.Float8(e); native != nil {
			return b.Eval(native)
		}
	}
	return b.Eval(mathfn.Float8(e))
}

// isBitwise reports whether a size uses operations on bits, which a plan cannot do.
func isBitwise(size *ir.Expr) (found bool) {
	ir.Visit(func(e *ir.Expr) bool {
		found = found || e.Type != ndarray.Bool && (e.Op >= ir.OpAnd && e.Op <= ir.OpShr || e.Op == ir.OpNot)
		return !found
	}, size)
	return found
}

func (b *Builder) load(e, cond *ir.Expr) *Value {
	v := b.Read(e.Tensor, ir.Address(e), cond)
	return b.fit(v, ir.Arithmetic(e.Type), v.Lanes)
}

func (b *Builder) arithmetic(e *ir.Expr) *Value {
	if simpler := b.laneComparison(e); simpler != nil {
		return b.Eval(simpler)
	}
	t := ir.Arithmetic(e.Args[0].Type)
	if t.IsFloat() {
		operands := ir.Map(e.Args, func(a *ir.Expr) *ir.Expr { return ir.Cast(t, a) })
		if e.Op.IsTranscendental() { // or each select in the expansion would load them again, under its own mask
			if v := b.expand(e.Op, ir.Map(operands, b.Let)); v != nil {
				return v
			}
		} else if expanded := b.options.Math(e.Op, operands...); expanded != nil {
			return b.Eval(expanded)
		}
	}
	args := ir.Map(e.Args, b.Eval)
	lanes := max(args[0].Lanes, args[len(args)-1].Lanes)
	if t == ndarray.Int64 && e.Op != ir.OpShl && e.Op != ir.OpShr {
		t = ndarray.Int32
		for _, part := range append([]*ir.Expr{e}, e.Args...) {
			if part.Type == ndarray.Int64 && b.indexType(part, lanes > 1) == ndarray.Int64 {
				t = ndarray.Int64
			}
		}
	}
	s := &Stmt{Op: Apply, Code: e.Op, Dst: &Value{Type: t, Lanes: lanes}}
	if e.Op.IsComparison() {
		s.Dst.Type = ndarray.Bool
	}
	if (e.Op == ir.OpFloorDiv || e.Op == ir.OpMod) && e.Args[0].Min >= 0 && e.Args[1].Min >= 0 && t.IsInt() {
		s.Plain = true
	}
	if (e.Op == ir.OpMin || e.Op == ir.OpMax) && t.IsFloat() {
		_, _, s.Plain = ir.FloatRange(e.Args[1])
	}
	s.Args = ir.Map(args, func(v *Value) *Value { return b.fit(v, t, lanes) })
	return b.Emit(s)
}

// laneComparison moves the wide part of "base + lane < n" to one side and clamps it, so that the vectors are 32 bits.
func (b *Builder) laneComparison(e *ir.Expr) *ir.Expr {
	if !e.Op.IsComparison() || b.vector.lane == nil || e.Args[0].Type != ndarray.Int64 || fits32(e.Args[0]) && fits32(e.Args[1]) {
		return nil
	}
	left, right := e.Args[0], e.Args[1]
	switch {
	case left.IsIndex() && right.IsIndex():
		if lanes, limit := b.narrowed(ir.Sub(left, right), ir.Int(0)); lanes != nil {
			return ir.Binary(e.Op, lanes, limit)
		}
	case left.IsIndex():
		if lanes, limit := b.narrowed(left, right); lanes != nil {
			return ir.Binary(e.Op, lanes, limit)
		}
	case right.IsIndex():
		if lanes, limit := b.narrowed(right, left); lanes != nil {
			return ir.Binary(e.Op, limit, lanes)
		}
	}
	return nil
}

// narrowed returns two numbers of 32 bits that compare as an index and another number do, or nil. Only the first varies.
func (b *Builder) narrowed(index, other *ir.Expr) (lanes, limit *ir.Expr) {
	const reach, pastAnyIndex = 1 << 30, 1 << 61
	clamp := func(e *ir.Expr, bound int64) *ir.Expr { return ir.Min(ir.Max(e, ir.Int(-bound)), ir.Int(bound)) }
	lanes, rest := ir.Separate(index, b.vector.lane)
	if lanes.Is(0) || b.varies(rest) || b.varies(other) || lanes.Min <= -reach || lanes.Max >= reach {
		return nil, nil
	}
	limit = clamp(ir.Sub(clamp(other, pastAnyIndex), rest), reach)
	if !fits32(limit) { // the prover dropped a clamp that bounds alone do not show idle
		limit = ir.Cast(ndarray.Int64, ir.Cast(ndarray.Int32, limit))
	}
	return lanes, limit
}

func fits32(e *ir.Expr) bool { return e.Min >= math.MinInt32 && e.Max <= math.MaxInt32 }

// indexType returns the type that holds the int64 e.
func (b *Builder) indexType(e *ir.Expr, vector bool) ndarray.DType {
	if fits32(e) && (vector || b.options.Indices != Wide) || b.options.Indices == NarrowAll && e.IsIndex() && e.Op != ir.OpConst {
		return ndarray.Int32
	}
	return ndarray.Int64
}

func (b *Builder) apply(op ir.Op, t ndarray.DType, args ...*Value) *Value {
	return b.Emit(&Stmt{Op: Apply, Code: op, Dst: &Value{Type: t, Lanes: args[len(args)-1].Lanes}, Args: args})
}

// fit converts v to a type, and spreads a scalar over lanes.
func (b *Builder) fit(v *Value, t ndarray.DType, lanes int) *Value {
	switch {
	case v.Type == t:
	case v.Type != ndarray.Float32 && t != ndarray.Float32 && (t != ir.Arithmetic(t) || v.Type != ir.Arithmetic(v.Type)):
		v = b.fit(b.fit(v, ndarray.Float32, v.Lanes), t, v.Lanes)
	case v.Const != nil:
		v = literal(t, v.Const)
	default:
		v = b.apply(ir.OpCast, t, v)
	}
	if v.Lanes == lanes {
		return v
	}
	return b.Emit(&Stmt{Op: Splat, Dst: &Value{Type: t, Lanes: lanes}, Args: []*Value{v}})
}

// choose evaluates a select without touching what the side not taken would read.
func (b *Builder) choose(e *ir.Expr) *Value {
	cond, sides := e.Args[0], e.Args[1:]
	t, lanes := ir.Arithmetic(e.Type), b.lanesOf(e)
	if t == ndarray.Int64 {
		t = b.indexType(e, lanes > 1)
	}
	guards := func(side *ir.Expr) bool { return side.HasLoad() || side.HasCheck() || side.HasReduce() }
	values := make([]*Value, 2)
	switch {
	case !slices.ContainsFunc(sides, guards):
		values = ir.Map(sides, b.Eval)
	case sides[0].Op == ir.OpLoad && sides[1].Op == ir.OpConst && !cond.HasLoad() && !slices.ContainsFunc(sides[0].Args, guards):
		if values[0], values[1] = b.load(sides[0], cond), b.Eval(sides[1]); sides[1].Bits == 0 {
			return values[0]
		}
	case b.varies(cond):
		outer, holds := b.vector, b.Let(cond)
		for i, taken := range []*ir.Expr{holds, ir.Not(holds)} {
			b.vector.mask, b.vector.sparse = ir.And(b.Active(), taken), true
			values[i] = b.Eval(sides[i])
			b.vector = outer
		}
		cond = holds
	default:
		result := b.Emit(&Stmt{Op: Declare, Dst: &Value{Type: t, Lanes: lanes}})
		take := func(side *ir.Expr) func() {
			return func() { b.Emit(&Stmt{Op: Assign, Dst: result, Args: []*Value{b.EvalAs(side, t, lanes)}}) }
		}
		if holds := b.Eval(cond); holds.Lanes > 1 { // a guarded load made it a vector
			return b.choose(ir.Select(b.Name(holds), sides[0], sides[1]))
		}
		b.IfElse(cond, take(sides[0]), take(sides[1]))
		return result
	}
	holds := b.Eval(cond)
	lanes = max(holds.Lanes, values[0].Lanes, values[1].Lanes)
	return b.apply(ir.OpSelect, t, holds, b.fit(values[0], t, lanes), b.fit(values[1], t, lanes))
}
