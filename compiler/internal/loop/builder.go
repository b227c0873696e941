package loop

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Options are what a target asks of a Builder.
type Options struct {
	Indices IndexWidth
	// Shuffles says that masked vector loads and shuffles are cheaper than loading lane by lane.
	Shuffles bool
	// Math rewrites an operation in terms of others, or returns nil to leave it to the dialect.
	// It must rewrite every transcendental operation that the dialect lacks.
	Math func(op ir.Op, args ...*ir.Expr) *ir.Expr
	// Calls says that the dialect has functions, for what Math would otherwise write out many times.
	Calls bool
	// SmallAngles says that a branch costs less than reducing every float32 angle in float64.
	SmallAngles bool
	// Float8, if set, rewrites an OpFromFloat8 or an OpToFloat8 with the target's own instruction, or returns nil to
	// have it expanded to arithmetic.
	Float8 func(conversion *ir.Expr) *ir.Expr
}

// IndexWidth says which int64 arithmetic is done in 32 bits. Vectors are narrowed wherever bounds allow.
type IndexWidth uint8

// The index widths.
const (
	Wide         IndexWidth = iota
	NarrowProved            // where bounds show that it fits
	NarrowAll               // every index: the schedule has made sure that they fit
)

// Builder writes one kernel. Its methods take and return expressions, so that a schedule can keep simplifying
// addresses; statements are emitted when an expression is used, once in each scope. A tensor is stored row-major,
// and becomes a parameter when it is first read or written.
type Builder struct {
	options  Options
	kernel   *Kernel
	scope    *scope
	bound    map[*ir.Expr]*Value // variables and sizes
	memories map[*ir.Tensor]*Memory
	status   *Memory
	faults   map[string]*Value
	vector   vector

	functions map[functionKey]*Function
	inlined   map[functionKey]int // uses so far
	// volatile counts reads of mutable state, so that Eval can tell which results a write makes stale.
	volatile int
}

type scope struct {
	parent   *scope
	body     *[]*Stmt
	values   map[memoKey]*Value
	unstable map[memoKey]*Value
}

type memoKey struct{ expr, mask *ir.Expr }

// vector is the state inside Builder.Vector.
type vector struct {
	lane *ir.Expr
	mask *ir.Expr // the lanes that may touch memory; nil means all
	// sparse is set when the mask may have no lane set.
	sparse bool
}

// NewBuilder starts a kernel.
func NewBuilder(family string, options Options) *Builder {
	k := &Kernel{Family: family}
	return &Builder{
		options: options, kernel: k, scope: &scope{body: &k.Body},
		bound: map[*ir.Expr]*Value{}, memories: map[*ir.Tensor]*Memory{}, faults: map[string]*Value{},
		functions: map[functionKey]*Function{}, inlined: map[functionKey]int{},
	}
}

// Kernel returns the kernel being built.
func (b *Builder) Kernel() *Kernel { return b.kernel }

// Emit appends a statement and returns its result.
func (b *Builder) Emit(s *Stmt) *Value {
	*b.scope.body = append(*b.scope.body, s)
	if s.Op == Assign || s.Op == Store || s.Op == Call {
		b.scope.unstable = nil
	}
	return s.Dst
}

func (b *Builder) within(body *[]*Stmt, fill func()) {
	b.scope.unstable = nil
	b.scope = &scope{parent: b.scope, body: body}
	fill()
	b.scope = b.scope.parent
}

// Name returns an expression that stands for v.
func (b *Builder) Name(v *Value) *ir.Expr {
	if v.Const != nil {
		return v.Const
	}
	return b.NameAs(v, v.Type)
}

// NameAs returns a variable of type t that stands for v, which holds it as Eval would: a half in a float32, for one.
func (b *Builder) NameAs(v *Value, t ndarray.DType) *ir.Expr {
	name := ir.NewVar("v", t)
	b.bound[name] = v
	return name
}

// NameIndex returns an index in [0, extent) that stands for v, such as a thread's number.
func (b *Builder) NameIndex(v *Value, extent *ir.Expr) *ir.Expr {
	name := ir.NewAxis("i", extent)
	b.bound[name] = v
	return name.Settled()
}

// Builtin returns the index in [0, extent) that an intrinsic with no operands yields.
func (b *Builder) Builtin(i Intrinsic, extent *ir.Expr) *ir.Expr {
	return b.NameIndex(b.Emit(&Stmt{Op: Call, Intrinsic: i, Dst: &Value{Type: signatures[i].result, Lanes: 1}}), extent)
}

// Do emits an intrinsic with no result. memory may be nil.
func (b *Builder) Do(i Intrinsic, pattern []int, memory *ir.Tensor, args ...*ir.Expr) {
	s := &Stmt{Op: Call, Intrinsic: i, Pattern: pattern, Args: ir.Map(args, b.Eval)}
	if memory != nil {
		s.Memory = b.Memory(memory)
	}
	b.Emit(s)
}

// Dot returns the Dot of three vectors of words.
func (b *Builder) Dot(sum, x, y *ir.Expr) *ir.Expr {
	dst := &Value{Type: sum.Type, Lanes: b.Lanes()}
	return b.Name(b.Emit(&Stmt{Op: Call, Intrinsic: Dot, Dst: dst, Args: ir.Map([]*ir.Expr{sum, x, y}, b.Eval)}))
}

// Let evaluates e here, and returns an expression that stands for the result.
func (b *Builder) Let(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpConst {
		return e
	}
	v := b.Eval(e)
	if v.Mutable {
		v = b.Emit(&Stmt{Op: Extract, Dst: &Value{Type: v.Type, Lanes: v.Lanes}, Args: []*Value{v}})
	}
	return b.NameAs(v, e.Type)
}

// LetIndex is Let for an index known to be in [0, extent). The simplifier no longer sees inside it.
func (b *Builder) LetIndex(e, extent *ir.Expr) *ir.Expr {
	if e.Op == ir.OpConst || e.Op == ir.OpVar && e.Extent != nil {
		return e
	}
	return b.NameIndex(b.Eval(e), extent)
}

// LetIndices is LetIndex for each axis of an index into a shape.
func (b *Builder) LetIndices(index, shape []*ir.Expr) []*ir.Expr {
	named := make([]*ir.Expr, len(index))
	for axis, e := range index {
		named[axis] = b.LetIndex(e, shape[axis])
	}
	return named
}

// Locate returns the index at a row-major position in a shape, as LetIndices leaves it.
func (b *Builder) Locate(position *ir.Expr, shape []*ir.Expr) []*ir.Expr {
	return b.LetIndices(ir.Unflatten(position, shape), shape)
}

// Variable declares a mutable variable with the given lanes. The result reads its value at the time of use.
func (b *Builder) Variable(lanes int, initial *ir.Expr) *ir.Expr {
	v := &Value{Type: ir.Arithmetic(initial.Type), Lanes: lanes, Mutable: true}
	b.Emit(&Stmt{Op: Declare, Dst: v, Args: []*Value{b.fit(b.Eval(initial), v.Type, lanes)}})
	return b.NameAs(v, initial.Type)
}

// Set assigns to what Variable returned.
func (b *Builder) Set(variable, value *ir.Expr) {
	v := b.bound[variable]
	b.Emit(&Stmt{Op: Assign, Dst: v, Args: []*Value{b.fit(b.Eval(value), v.Type, v.Lanes)}})
}

// For emits body for each index below extent.
func (b *Builder) For(extent *ir.Expr, body func(i *ir.Expr)) {
	b.Range(ir.Int(0), extent, extent, 0, body)
}

// Range emits body for each index in [from, to), which must lie within [0, limit). If unroll is not 0, the
// toolchain is told to unroll that many times.
func (b *Builder) Range(from, to, limit *ir.Expr, unroll int, body func(i *ir.Expr)) {
	switch trips := ir.Sub(to, from); {
	case trips.Max <= 0:
		return
	case trips.Is(1):
		body(from)
		return
	}
	t := b.indexType(limit, false)
	s := &Stmt{Op: For, Dst: &Value{Type: t, Lanes: 1}, Args: []*Value{b.fit(b.Eval(from), t, 1), b.fit(b.Eval(to), t, 1)}, N: unroll}
	b.Emit(s)
	b.within(&s.Body, func() { body(b.NameIndex(s.Dst, limit)) })
}

// Nest emits body for each index of a shape, in row-major order.
func (b *Builder) Nest(shape []*ir.Expr, body func(index []*ir.Expr)) { b.nestUnrolled(shape, 0, body) }

// nestUnrolled is Nest with Range's unroll for the innermost loop.
func (b *Builder) nestUnrolled(shape []*ir.Expr, unroll int, body func(index []*ir.Expr)) {
	switch len(shape) {
	case 0:
		body(nil)
	case 1:
		b.Range(ir.Int(0), shape[0], shape[0], unroll, func(i *ir.Expr) { body([]*ir.Expr{i}) })
	default:
		b.For(shape[0], func(i *ir.Expr) {
			b.nestUnrolled(shape[1:], unroll, func(rest []*ir.Expr) { body(append([]*ir.Expr{i}, rest...)) })
		})
	}
}

// If emits then under a scalar condition.
func (b *Builder) If(cond *ir.Expr, then func()) { b.IfElse(cond, then, func() {}) }

// IfElse emits one of two bodies under a scalar condition.
func (b *Builder) IfElse(cond *ir.Expr, then, otherwise func()) {
	switch {
	case cond.Is(1):
		then()
	case cond.Is(0):
		otherwise()
	default:
		s := &Stmt{Op: If, Args: []*Value{b.Eval(cond)}}
		b.Emit(s)
		b.within(&s.Body, then)
		b.within(&s.Else, otherwise)
	}
}

// Vector runs body with an index that holds 0, 1, 2... in the lanes of a vector; whatever depends on it is a vector
// too. Only the first active lanes touch memory, and there must be at least one; nil means all.
func (b *Builder) Vector(lanes int, active *ir.Expr, body func(lane *ir.Expr)) {
	outer := b.vector
	defer func() { b.vector = outer }()
	if lanes == 1 {
		b.vector = vector{}
		body(ir.Int(0))
		return
	}
	if outer.lane == nil || b.Lanes() != lanes { // nested calls share the index, and so their results
		b.vector.lane = ir.NewAxis("lane", ir.Int(lanes))
	}
	b.vector.mask, b.vector.sparse = nil, false
	if active != nil && !ir.Lt(b.vector.lane, active).Is(1) {
		b.vector.mask = ir.Lt(b.vector.lane, active)
	}
	body(b.vector.lane)
}

// Lanes returns the width of the enclosing Vector, or 1.
func (b *Builder) Lanes() int {
	if b.vector.lane == nil {
		return 1
	}
	return int(b.vector.lane.Extent.Min)
}

// Active returns the condition that a lane of the enclosing Vector is active.
func (b *Builder) Active() *ir.Expr {
	if b.vector.mask == nil {
		return ir.Bool(true)
	}
	return b.vector.mask
}

// Fold combines the lanes of a vector with a binary operation.
func (b *Builder) Fold(op ir.Op, e *ir.Expr) *ir.Expr {
	v := b.Eval(e)
	for v.Lanes > 1 {
		half := func(from int) *Value {
			return b.Emit(&Stmt{Op: Extract, Dst: &Value{Type: v.Type, Lanes: v.Lanes / 2}, Args: []*Value{v}, N: from})
		}
		v = b.apply(op, v.Type, half(0), half(v.Lanes/2))
	}
	return b.NameAs(v, e.Type)
}

// varies reports whether e differs between lanes.
func (b *Builder) varies(e *ir.Expr) bool {
	for _, v := range e.Free() {
		if v == b.vector.lane || b.bound[v] != nil && b.bound[v].Lanes > 1 {
			return true
		}
	}
	return false
}

// usesOtherVectors reports whether e mentions a vector besides the lane's number, and so cannot be stated for a given lane.
func (b *Builder) usesOtherVectors(e *ir.Expr) bool {
	return slices.ContainsFunc(e.Free(), func(v *ir.Expr) bool { return v != b.vector.lane && b.varies(v) })
}

// lanesOf returns those that a select or a reduction is evaluated in. Under a sparse mask, none is shared between lanes.
func (b *Builder) lanesOf(e *ir.Expr) int {
	if b.varies(e) || b.vector.sparse {
		return b.Lanes()
	}
	return 1
}
