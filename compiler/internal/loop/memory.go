package loop

import (
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// Memory returns where a tensor is, making it a parameter if the kernel has not met it.
func (b *Builder) Memory(t *ir.Tensor) *Memory {
	if b.memories[t] == nil {
		b.memories[t] = &Memory{Type: t.Type}
		b.kernel.Params = append(b.kernel.Params, Param{Tensor: t, Memory: b.memories[t]})
	}
	return b.memories[t]
}

// Output marks a tensor as one that the kernel writes. Call it first if the kernel also reads the tensor.
func (b *Builder) Output(t *ir.Tensor) { b.Memory(t).Written = true }

// Buffer returns a tensor with no definition, to stand for memory.
func Buffer(name string, t ndarray.DType, shape ...*ir.Expr) *ir.Tensor {
	return ir.Seal(ir.Tensor{Kind: ir.Input, Name: name, Type: t, Shape: shape})
}

// Private returns an array in registers or on the stack.
func (b *Builder) Private(t ndarray.DType, shape ...int) *ir.Tensor {
	array := Buffer("private", t, ir.Map(shape, ir.Int)...)
	b.memories[array] = &Memory{Type: t, Space: Private, Written: true}
	b.Emit(&Stmt{Op: Allocate, Memory: b.memories[array], N: int(array.Len().Min)})
	return array
}

// Shared returns a new array in shared memory, and grows the kernel's Local to hold it.
func (b *Builder) Shared(t ndarray.DType, shape ...*ir.Expr) *ir.Tensor {
	if b.kernel.Local == nil {
		b.kernel.Local = ir.Int(0)
	}
	array := b.SharedAt(b.kernel.Local, t, shape...)
	units := ir.CeilDiv(ir.Mul(array.Len(), ir.Int(t.Size())), ir.Int(program.Alignment))
	b.kernel.Local = ir.MulAdd(units, program.Alignment, b.kernel.Local)
	return array
}

// SharedAt returns an array over the shared memory at a byte offset.
func (b *Builder) SharedAt(offset *ir.Expr, t ndarray.DType, shape ...*ir.Expr) *ir.Tensor {
	array := Buffer("shared", t, shape...)
	b.memories[array] = &Memory{Type: t, Space: Shared, Written: true}
	b.Emit(&Stmt{Op: Allocate, Memory: b.memories[array], Args: []*Value{b.Eval(offset)}})
	return array
}

// Point returns the elements of t from an offset on, or those of otherwise where cond does not hold.
func (b *Builder) Point(t *ir.Tensor, offset, cond *ir.Expr, otherwise *ir.Tensor) *ir.Tensor {
	from := b.Memory(t)
	view := Buffer(t.Name, t.Type, ir.Int(ir.MaxSize))
	b.memories[view] = &Memory{Type: t.Type, Space: from.Space, Written: from.Written}
	s := &Stmt{Op: Point, Memory: b.memories[view], Sources: []*Memory{from}, Args: []*Value{b.Eval(offset)}}
	if !cond.Is(1) {
		s.Sources, s.Args = append(s.Sources, b.Memory(otherwise)), append(s.Args, b.Eval(cond))
	}
	b.Emit(s)
	return view
}

// As returns the memory of t as elements of another type.
func (b *Builder) As(dtype ndarray.DType, t *ir.Tensor) *ir.Tensor {
	if t.Type == dtype {
		return t
	}
	from, view := b.Memory(t), Buffer(t.Name, dtype, ir.Int(ir.MaxSize))
	b.memories[view] = &Memory{Type: dtype, Space: from.Space, Written: from.Written}
	b.Emit(&Stmt{Op: Point, Memory: b.memories[view], Sources: []*Memory{from}, Args: []*Value{b.Eval(ir.Int(0))}})
	return view
}

// Place makes the memory of a view stand for t, which then is not a parameter.
func (b *Builder) Place(t, view *ir.Tensor) { b.memories[t] = b.Memory(view) }

// Prefetch asks for the cache line of t at an offset, which need not be inside t.
func (b *Builder) Prefetch(t *ir.Tensor, offset *ir.Expr, level int) {
	b.Emit(&Stmt{Op: Prefetch, Memory: b.Memory(t), Args: []*Value{b.Eval(offset)}, N: level})
}

// Read loads the elements of t at a row-major offset, as they are stored, and zeros where cond does not hold.
func (b *Builder) Read(t *ir.Tensor, offset, cond *ir.Expr) *Value {
	if v := b.readShuffled(t, offset, cond); v != nil {
		return v
	}
	if v := b.readStrided(t, offset, cond); v != nil {
		return v
	}
	s := b.access(Load, t, offset, cond)
	if s.Memory.Written {
		b.volatile++
	}
	return b.Emit(s)
}

// Store writes value to t at a row-major offset.
func (b *Builder) Store(t *ir.Tensor, offset, value *ir.Expr) {
	if value.Op == ir.OpCast && value.Type == t.Type && t.Type != ir.Arithmetic(t.Type) {
		value = ir.Cast(ndarray.Float32, value.Args[0]) // storing rounds anyway
	}
	b.Write(t, offset, b.Eval(value))
}

// Write is Store for a value already in registers.
func (b *Builder) Write(t *ir.Tensor, offset *ir.Expr, v *Value) {
	b.WriteWhere(t, offset, v, ir.Bool(true))
}

// WriteWhere is Write for the lanes in which cond holds.
func (b *Builder) WriteWhere(t *ir.Tensor, offset *ir.Expr, v *Value, cond *ir.Expr) {
	b.Output(t)
	s := b.access(Store, t, offset, cond)
	s.Args = append([]*Value{s.Args[0], b.fit(v, t.Type, s.Dst.Lanes)}, s.Args[1:]...)
	s.Dst = nil
	b.Emit(s)
}

// access returns a load of the given elements: one for all lanes, consecutive ones, or one for each lane.
func (b *Builder) access(op Op, t *ir.Tensor, offset, cond *ir.Expr) *Stmt {
	s := &Stmt{Op: op, Memory: b.Memory(t), Dst: &Value{Type: t.Type, Lanes: 1}, N: 1}
	switch inside := (ir.Facts{}).InRange; {
	case b.varies(offset):
		s.Dst.Lanes, cond = b.Lanes(), ir.And(cond, b.Active())
		if stride, start, ok := ir.Linear(offset, b.vector.lane); ok && stride.Is(1) && !b.varies(start) && b.Eval(start).Lanes == 1 {
			s.Args, s.N = []*Value{b.Eval(start)}, int(ir.Divisor(start))
		} else {
			s.Args = []*Value{b.offsets(offset)}
		}
	// Under a sparse mask, an offset that is loaded or checked is a vector even if every lane agrees on it.
	case b.varies(cond) || b.vector.sparse && (!inside(offset, t.Len()) || b.Eval(offset).Lanes > 1):
		s.Dst.Lanes, cond = b.Lanes(), ir.And(cond, b.Active())
		start := b.Eval(offset)
		s.Args = []*Value{b.fit(start, start.Type, b.Lanes())}
	default:
		s.Args = []*Value{b.Eval(offset)}
	}
	if !cond.Is(1) {
		s.Args = append(s.Args, b.unmasked(cond))
	}
	return s
}

// offsets returns a vector of offsets. Divisions and symbolic strides are done lane by lane, where constants make them cheap.
// So are loads, since each offset is wanted alone.
func (b *Builder) offsets(offset *ir.Expr) *Value {
	varying, _ := ir.Separate(offset, b.vector.lane)
	divides := len(ir.Find(ir.OpFloorDiv, varying))+len(ir.Find(ir.OpMod, varying)) > 0
	foldsWell := !offset.HasLoad() && (divides || varying.HasSize())
	loadsAlone := varying.HasLoad() && b.vector.mask == nil && !offset.HasReduce()
	if !foldsWell && !loadsAlone || b.usesOtherVectors(offset) || offset.HasCheck() {
		return b.Eval(offset)
	}
	s := &Stmt{Op: Pack, Dst: &Value{Type: b.indexType(offset, true), Lanes: b.Lanes()}}
	for lane := range b.Lanes() {
		s.Args = append(s.Args, b.fit(b.Eval(ir.Substitute(offset, ir.Bindings{b.vector.lane: ir.Int(lane)})), s.Dst.Type, 1))
	}
	return b.Emit(s)
}

// unmasked evaluates a mask, which has already been made from what it guards.
func (b *Builder) unmasked(cond *ir.Expr) *Value {
	if cond.HasLoad() || cond.HasCheck() {
		return b.Eval(cond)
	}
	outer := b.vector
	defer func() { b.vector = outer }()
	b.vector.mask, b.vector.sparse = nil, false
	return b.Eval(cond)
}

// check records a fault unless index is in range, and yields 0 in its place.
func (b *Builder) check(e *ir.Expr) *Value {
	index := b.Let(e.Args[0])
	inside := ir.And(ir.Le(ir.Int(0), index), ir.Lt(index, e.Args[1]))
	if b.status == nil {
		b.status = &Memory{Type: ndarray.Int32, Written: true}
		b.kernel.Params = append(b.kernel.Params, Param{Status: true, Memory: b.status})
	}
	if b.faults[e.Name] == nil {
		b.faults[e.Name] = &Value{Type: ndarray.Int64, Lanes: 1}
		b.kernel.Params = append(b.kernel.Params, Param{Fault: e.Name, Value: b.faults[e.Name]})
	}
	failed := ir.Not(inside)
	if b.varies(inside) || b.vector.sparse {
		failed = ir.And(failed, b.Active())
	}
	b.Emit(&Stmt{Op: Fault, Memory: b.status, Args: []*Value{b.Eval(failed), b.faults[e.Name]}})
	return b.Eval(ir.Select(inside, index, ir.Int(0)))
}
