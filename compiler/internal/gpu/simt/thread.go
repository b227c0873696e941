package simt

import (
	"maps"
	"math"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Thread writes a kernel as one of its threads sees it. Every value is a scalar; memory moves in words.
type Thread struct {
	*loop.Builder
	problem   Problem
	ID, Block *ir.Expr // the numbers of the thread in its block, and of the block

	Flatten  func(*ir.Expr) *ir.Expr // gives each load one index, and reduces comparisons
	views    map[*ir.Tensor]*ir.Tensor
	constant map[*ir.Tensor]bool // by view
	fetched  map[effect]slot
	origins  map[*ir.Expr]origin
	shared   *ir.Tensor // the words of all shared memory
	// HalfResults is set when what is computed keeps at most 16 bits, and the hardware's approximations are enough.
	HalfResults bool
}

// Start begins a kernel with the given number of blocks, and of threads in each.
func (p Problem) Start(family string, blocks *ir.Expr, threads int) *Thread {
	t := &Thread{
		problem: p, views: map[*ir.Tensor]*ir.Tensor{}, constant: map[*ir.Tensor]bool{},
		fetched: map[effect]slot{}, origins: map[*ir.Expr]origin{},
	}
	t.Builder = loop.NewBuilder(family, loop.Options{Indices: p.Indices, Math: t.expand, Float8: t.convertFloat8})
	k := t.Kernel()
	k.Grid[0], k.Block, k.Overlap = blocks, [3]int{threads, 1, 1}, p.GPU.Hopper
	t.ID = t.Builtin(loop.ThreadIndex, ir.Int(threads))
	t.Block = t.Builtin(loop.BlockIndex, blocks)

	t.Flatten = ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case e.Op == ir.OpLoad:
			return ir.Load(t.flat(e.Tensor), ir.Flatten(ir.Map(e.Args, rewrite), e.Tensor.Shape))
		case (e.Op == ir.OpLt || e.Op == ir.OpLe) && e.Args[0].IsIndex() && e.Args[1].IsIndex():
			return ix.Reduced(e.With(ir.Map(e.Args, rewrite)))
		case t.HalfResults && e.Op == ir.OpAdd && e.Type == ndarray.Float32 && e.Args[0].Op == ir.OpErf && e.Args[1].Is(1):
			return onePlusErf(rewrite(e.Args[0].Args[0]))
		}
		return nil
	})
	return t
}

// flat returns the view of a tensor that has one axis.
func (t *Thread) flat(tensor *ir.Tensor) *ir.Tensor {
	if t.views[tensor] == nil {
		view := t.Flat(tensor)
		t.views[tensor], t.views[view], t.constant[view] = view, view, tensor.IsConstant()
	}
	return t.views[tensor]
}

// AwaitPrevious must come before the kernel touches anything but constants: on Hopper, it starts while the
// previous one is still running. It also lets the next one start.
func (t *Thread) AwaitPrevious() {
	if t.Kernel().Overlap {
		t.Do(loop.GridDependencyWait, 0)
		t.Do(loop.LaunchDependents, 0)
	}
}

// expand is the builder's rule for operations that are not instructions.
func (t *Thread) expand(op ir.Op, args ...*ir.Expr) *ir.Expr {
	const safeExponent = 100 // the inverse of a float32 with a smaller one is neither subnormal nor infinite
	if t.HalfResults && args[0].Type == ndarray.Float32 {
		switch divisor, known := args[len(args)-1].Float(); {
		case op == ir.OpExp:
			return t.Call(loop.FastExp2, ndarray.Float32, 0, ir.Mul(args[0], single(math.Log2E)))
		case op == ir.OpDiv && known && math.Abs(math.Log2(math.Abs(divisor))) < safeExponent:
			return ir.Mul(args[0], single(1/divisor))
		case op == ir.OpDiv && !known:
			return ir.Mul(args[0], t.Call(loop.FastInverse, ndarray.Float32, 0, args[1]))
		}
	}
	if op.IsTranscendental() {
		return mathfn.Expand(op, args...)
	}
	return nil
}

// onePlusErf is GELU's factor to within 1e-6, in half the instructions of erf. log(erfc(a))/a is nearly a polynomial.
func onePlusErf(x *ir.Expr) *ir.Expr {
	a, logarithm := ir.Unary(ir.OpAbs, x), single(-0.002076397)
	for _, c := range []float64{0.020652891, -0.10323433, -0.63657033, -1.12838} {
		logarithm = ir.Add(ir.Mul(logarithm, a), single(c))
	}
	tail := ir.Unary(ir.OpExp, ir.Mul(logarithm, a))
	return ir.Select(ir.Lt(x, single(0)), tail, ir.Sub(single(2), tail))
}

// Do emits an intrinsic with no result.
func (t *Thread) Do(op loop.Intrinsic, n int, args ...*ir.Expr) { t.DoAt(op, n, nil, args...) }

// DoAt is Do for one that takes memory.
func (t *Thread) DoAt(op loop.Intrinsic, n int, memory *loop.Memory, args ...*ir.Expr) {
	t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: op, N: n, Memory: memory, Args: ir.Map(args, t.Eval)})
}

// Call emits an intrinsic, and returns its result.
func (t *Thread) Call(op loop.Intrinsic, result ndarray.DType, n int, args ...*ir.Expr) *ir.Expr {
	dst := &loop.Value{Type: ir.Arithmetic(result), Lanes: 1}
	return t.NameAs(t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: op, N: n, Dst: dst, Args: ir.Map(args, t.Eval)}), result)
}

// Mutable declares a variable.
func (t *Thread) Mutable(initial *ir.Expr) *ir.Expr { return t.Variable(1, initial) }

// Scoped runs body, and forgets what it fetched.
func (t *Thread) Scoped(body func()) {
	outer := maps.Clone(t.fetched)
	body()
	t.fetched = outer
}

// When is If for a body that may fetch.
func (t *Thread) When(cond *ir.Expr, body func()) { t.If(cond, func() { t.Scoped(body) }) }

// Repeat emits a loop that stays one.
func (t *Thread) Repeat(count *ir.Expr, body func(i *ir.Expr)) {
	t.RepeatBetween(ix.Zero, count, count, body)
}

// RepeatBetween is Repeat for a range within [0, limit).
func (t *Thread) RepeatBetween(from, to, limit *ir.Expr, body func(i *ir.Expr)) {
	t.Range(from, to, limit, 1, func(i *ir.Expr) { t.Scoped(func() { body(i) }) })
}

// Clamp returns the index, or the last one below extent. Reading there is safe, so only stores need a guard.
func (t *Thread) Clamp(index, extent *ir.Expr) *ir.Expr {
	if ir.Lt(index, extent).Is(1) {
		return index
	}
	return t.LetIndex(ir.Min(index, ix.Plus(extent, -1)), extent)
}

// UseShared makes sure that the block has at least the given bytes of shared memory.
func (t *Thread) UseShared(bytes int) {
	k := t.Kernel()
	if t.shared == nil {
		k.Local, t.shared = ix.Zero, t.SharedAt(ix.Zero, ndarray.Uint32, ir.Int(t.problem.GPU.SharedPerBlock/WordBytes))
	}
	k.Local = ir.Max(k.Local, ir.Int(bytes))
}

// LoadWords reads aligned words at an element of a tensor, or zeros where guard does not hold.
func (t *Thread) LoadWords(from *ir.Tensor, offset, guard *ir.Expr, count int) []*ir.Expr {
	s := &loop.Stmt{Op: loop.Load, Memory: t.Memory(from), Dst: &loop.Value{Type: ndarray.Uint32, Lanes: count}}
	if s.Args = []*loop.Value{t.Eval(offset)}; !guard.Is(1) {
		s.Args = append(s.Args, t.Eval(guard))
	}
	t.Emit(s)
	return ix.Sequence(count, func(i int) *ir.Expr {
		return t.Name(t.Emit(&loop.Stmt{Op: loop.Extract, Dst: &loop.Value{Type: ndarray.Uint32, Lanes: 1}, Args: []*loop.Value{s.Dst}, N: i}))
	})
}

// StoreWords writes them.
func (t *Thread) StoreWords(to *ir.Tensor, offset *ir.Expr, words []*ir.Expr) {
	t.Output(to)
	v := t.Eval(words[0])
	if len(words) > 1 {
		v = t.Emit(&loop.Stmt{Op: loop.Pack, Dst: &loop.Value{Type: ndarray.Uint32, Lanes: len(words)}, Args: ir.Map(words, t.Eval)})
	}
	t.Emit(&loop.Stmt{Op: loop.Store, Memory: t.Memory(to), Args: []*loop.Value{t.Eval(offset), v}})
}

// LoadShared reads words at a place: an offset in bytes into shared memory.
func (t *Thread) LoadShared(place *ir.Expr, count int) []*ir.Expr {
	return t.LoadWords(t.shared, ix.Over(place, WordBytes), ix.Always, count)
}

// LoadSharedFloats is LoadShared for float32.
func (t *Thread) LoadSharedFloats(place *ir.Expr, count int) []*ir.Expr {
	return ir.Map(t.LoadShared(place, count), func(w *ir.Expr) *ir.Expr { return ir.Bitcast(ndarray.Float32, w) })
}

// StoreShared writes words at a place.
func (t *Thread) StoreShared(place *ir.Expr, words []*ir.Expr) {
	t.StoreWords(t.shared, ix.Over(place, WordBytes), words)
}

// InOneLane has a single thread of the warp run body, on Hopper.
func (t *Thread) InOneLane(body func()) { t.When(t.Call(loop.Elect, ndarray.Bool, 0), body) }

// Lane returns the number of the thread in its wave.
func (t *Thread) Lane() *ir.Expr { return ix.Mod(t.ID, t.problem.GPU.Wave) }

// MoveMatrix loads or stores a cooperative matrix whose rows begin at a place, pitch bytes apart.
func (t *Thread) MoveMatrix(op loop.Intrinsic, number int, place *ir.Expr, pitch int) {
	t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: op, N: pitch, Pattern: []int{number}, Memory: t.Memory(t.shared), Args: []*loop.Value{t.Eval(place)}})
}

// ShuffleXor returns x as it is in the lane whose number differs by the given bits.
func (t *Thread) ShuffleXor(x *ir.Expr, bits int) *ir.Expr {
	return FromWords(x.Type, ir.Map(AsWords(x), func(w *ir.Expr) *ir.Expr { return t.Call(loop.ShuffleXor, ndarray.Uint32, bits, w) }))
}

// AcrossLanes combines x over a power of two of a wave's lanes, whose numbers are spacing apart.
func (t *Thread) AcrossLanes(op ir.Op, x *ir.Expr, count, spacing int) *ir.Expr {
	x = t.Let(x)
	for bit := 1; bit < count; bit *= 2 {
		x = t.Let(ir.Binary(op, x, t.ShuffleXor(x, bit*spacing)))
	}
	return x
}

// InTurn returns which of count pieces of the tensor is the nth to be computed.
func (t *Thread) InTurn(n, count *ir.Expr) *ir.Expr {
	if !t.problem.Backwards {
		return n
	}
	return t.LetIndex(ir.Sub(ix.Plus(count, -1), n), count)
}
