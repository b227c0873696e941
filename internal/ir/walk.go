package ir

// Visit calls f once for each distinct node under the roots, parents first. It skips the operands of a node for
// which f returns false.
func Visit(f func(*Expr) bool, roots ...*Expr) {
	seen := map[*Expr]bool{}
	var walk func(*Expr)
	walk = func(e *Expr) {
		if seen[e] {
			return
		}
		if seen[e] = true; f(e) {
			for _, a := range e.Args {
				walk(a)
			}
		}
	}
	for _, e := range roots {
		walk(e)
	}
}

// Find returns the distinct nodes with the given opcode, parents first.
func Find(op Op, roots ...*Expr) (found []*Expr) {
	Visit(func(e *Expr) bool {
		if e.Op == op {
			found = append(found, e)
		}
		return (op != OpLoad || e.HasLoad()) && (op != OpReduce || e.HasReduce())
	}, roots...)
	return found
}

// Rewriter returns a function that rebuilds expressions, remembering each node's result. Where rule returns an
// expression, that replaces the node; where it returns nil, the node is rebuilt from its rewritten operands.
// The rule receives the rewriting function, to apply to operands itself.
func Rewriter(rule func(e *Expr, rewrite func(*Expr) *Expr) *Expr) func(*Expr) *Expr {
	done := map[*Expr]*Expr{}
	var rewrite func(*Expr) *Expr
	rewrite = func(e *Expr) *Expr {
		result, ok := done[e]
		if !ok {
			if result = rule(e, rewrite); result == nil {
				result = e.With(Map(e.Args, rewrite))
			}
			done[e] = result
		}
		return result
	}
	return rewrite
}

// With returns e with other operands, simplified.
func (e *Expr) With(args []*Expr) *Expr {
	same := true
	for i, a := range args {
		same = same && a == e.Args[i]
	}
	switch {
	case same:
		return e
	case e.Op.IsBinary():
		return Binary(e.Op, args[0], args[1])
	case e.Op.IsUnary():
		return Unary(e.Op, args[0].Settled())
	}
	switch e.Op {
	case OpLoad:
		return Load(e.Tensor, args...)
	case OpReduce:
		return Reduce(e.Reducer(), args[0], args[1:]...)
	case OpCheck:
		return Check(args[0], args[1], e.Name)
	case OpSelect:
		return Select(args[0], args[1], args[2])
	case OpCast:
		return Cast(e.Type, args[0].Settled())
	case OpPlanned:
		return Planned(args[0])
	case OpBitcast:
		return Bitcast(e.Type, args[0])
	case OpFromFloat8:
		return FromFloat8(e.Float8(), args[0])
	case OpToFloat8:
		return ToFloat8(e.Float8(), e.Saturates(), args[0])
	}
	return Earlier(e.Type, args...)
}

// Bindings maps expressions, usually variables, to their replacements.
type Bindings map[*Expr]*Expr

// Bind pairs each variable with its value.
func Bind(vars, values []*Expr) Bindings { return Bindings{}.And(vars, values) }

// And returns a copy of b with more pairs.
func (b Bindings) And(vars, values []*Expr) Bindings {
	more := make(Bindings, len(b)+len(vars))
	for k, v := range b {
		more[k] = v
	}
	for i, v := range vars {
		more[v] = values[i]
	}
	return more
}

// Substitute replaces, all at once, each node of e that b has an entry for.
func Substitute(e *Expr, b Bindings) *Expr { return b.Rewriter()(e) }

// Rewriter returns a function that substitutes b, sharing work between calls.
func (b Bindings) Rewriter() func(*Expr) *Expr {
	return Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		if value, ok := b[e]; ok {
			return value
		}
		return rewriteLazily(e, rewrite)
	})
}

// rewriteLazily rewrites only the chosen side of a select that becomes constant; other nodes yield nil.
func rewriteLazily(e *Expr, rewrite func(*Expr) *Expr) *Expr {
	if e.Op != OpSelect {
		return nil
	}
	if holds, ok := rewrite(e.Args[0]).Int(); ok {
		return rewrite(e.Args[2-holds])
	}
	return nil
}

// Extents returns each axis's extent.
func Extents(axes []*Expr) []*Expr { return Map(axes, func(v *Expr) *Expr { return v.Extent }) }

// NewAxes returns a new axis for each extent.
func NewAxes(name string, shape []*Expr) []*Expr {
	return Map(shape, func(extent *Expr) *Expr { return NewAxis(name, extent) })
}

// Unroll writes out a reduction with constant extents as a chain of operations.
func Unroll(reduce *Expr) *Expr {
	axes, r := reduce.Args[1:], reduce.Reducer()
	shape := Extents(axes)
	count, _ := Product(shape).Int()
	var folded *Expr
	for i := range count {
		value := Substitute(reduce.Args[0], Bind(axes, Unflatten(Int(i), shape)))
		if folded == nil {
			folded = value
		} else {
			folded = Binary(r.Op(), folded, value)
		}
	}
	return folded
}
