package gpu

import (
	"maps"
	"math"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/mathfn"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// thread writes a kernel as one of its threads sees it. Every value is a scalar; memory moves in words.
type thread struct {
	*loop.Builder
	site
	id, block *ir.Expr

	flatten  func(*ir.Expr) *ir.Expr // gives each load one index, and reduces comparisons
	views    map[*ir.Tensor]*ir.Tensor
	constant map[*ir.Tensor]bool // by view
	fetched  map[effect]slot
	origins  map[*ir.Expr]origin
	shared   *ir.Tensor // the words of all shared memory
	// halfResults is set when what is computed keeps only 16 bits, and the hardware's approximations are enough.
	halfResults bool
}

// start begins a kernel with the given number of blocks, and of threads in each.
func (s site) start(family string, blocks *ir.Expr, threads int) *thread {
	t := &thread{site: s, views: map[*ir.Tensor]*ir.Tensor{}, constant: map[*ir.Tensor]bool{}, fetched: map[effect]slot{}, origins: map[*ir.Expr]origin{}}
	t.Builder = loop.NewBuilder(family, loop.Options{Indices: s.indices, Math: t.expand})
	k := t.Kernel()
	k.Grid[0], k.Block, k.Overlap = blocks, [3]int{threads, 1, 1}, s.Hopper
	t.id = t.Builtin(loop.ThreadIndex, ir.Int(threads))
	t.block = t.Builtin(loop.BlockIndex, blocks)

	t.flatten = ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case e.Op == ir.OpLoad:
			return ir.Load(t.flat(e.Tensor), ir.Flatten(ir.Map(e.Args, rewrite), e.Tensor.Shape))
		case (e.Op == ir.OpLt || e.Op == ir.OpLe) && e.Args[0].IsIndex() && e.Args[1].IsIndex():
			return reduced(e.With(ir.Map(e.Args, rewrite)))
		case t.halfResults && e.Op == ir.OpAdd && e.Type == ndarray.Float32 && e.Args[0].Op == ir.OpErf && e.Args[1].Is(1):
			return onePlusErf(rewrite(e.Args[0].Args[0]))
		}
		return nil
	})
	return t
}

// flat returns the view of a tensor that has one axis.
func (t *thread) flat(tensor *ir.Tensor) *ir.Tensor {
	if t.views[tensor] == nil {
		view := t.Flat(tensor)
		t.views[tensor], t.views[view], t.constant[view] = view, view, tensor.IsConstant()
	}
	return t.views[tensor]
}

// awaitPrevious must come before the kernel touches anything but constants: on Hopper, it starts while the
// previous one is still running. It also lets the next one start.
func (t *thread) awaitPrevious() {
	if t.Kernel().Overlap {
		t.do(loop.GridDependencyWait, 0)
		t.do(loop.LaunchDependents, 0)
	}
}

// expand is the builder's rule for operations that are not instructions.
func (t *thread) expand(op ir.Op, args ...*ir.Expr) *ir.Expr {
	if t.halfResults && args[0].Type == ndarray.Float32 {
		switch divisor, known := args[len(args)-1].Float(); {
		case op == ir.OpExp:
			return t.exp(args[0])
		case op == ir.OpDiv && known && math.Abs(math.Log2(math.Abs(divisor))) < 100:
			return ir.Mul(args[0], ir.Float(ndarray.Float32, 1/divisor))
		case op == ir.OpDiv && !known:
			return ir.Mul(args[0], t.call(loop.FastInverse, ndarray.Float32, 0, args[1]))
		}
	}
	if op.IsTranscendental() {
		return mathfn.Expand(op, args...)
	}
	return nil
}

func (t *thread) exp(x *ir.Expr) *ir.Expr {
	return t.call(loop.FastExp2, ndarray.Float32, 0, ir.Mul(x, ir.Float(ndarray.Float32, math.Log2E)))
}

// onePlusErf is GELU's factor to within 1e-6, in half the instructions of erf. log(erfc(a))/a is nearly a polynomial.
func onePlusErf(x *ir.Expr) *ir.Expr {
	number := func(c float64) *ir.Expr { return ir.Float(ndarray.Float32, c) }
	a, logarithm := ir.Unary(ir.OpAbs, x), number(-0.002076397)
	for _, c := range []float64{0.020652891, -0.10323433, -0.63657033, -1.12838} {
		logarithm = ir.Add(ir.Mul(logarithm, a), number(c))
	}
	tail := ir.Unary(ir.OpExp, ir.Mul(logarithm, a))
	return ir.Select(ir.Lt(x, number(0)), tail, ir.Sub(number(2), tail))
}

// do emits an intrinsic with no result.
func (t *thread) do(op loop.Intrinsic, n int, args ...*ir.Expr) { t.doAt(op, n, nil, args...) }

func (t *thread) doAt(op loop.Intrinsic, n int, memory *loop.Memory, args ...*ir.Expr) {
	t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: op, N: n, Memory: memory, Args: ir.Map(args, t.Eval)})
}

func (t *thread) call(op loop.Intrinsic, result ndarray.DType, n int, args ...*ir.Expr) *ir.Expr {
	dst := &loop.Value{Type: ir.Arithmetic(result), Lanes: 1}
	return t.NameAs(t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: op, N: n, Dst: dst, Args: ir.Map(args, t.Eval)}), result)
}

func (t *thread) mutable(initial *ir.Expr) *ir.Expr { return t.Variable(1, initial) }

// scoped runs body, and forgets what it fetched.
func (t *thread) scoped(body func()) {
	outer := maps.Clone(t.fetched)
	body()
	t.fetched = outer
}

func (t *thread) when(cond *ir.Expr, body func()) { t.If(cond, func() { t.scoped(body) }) }

// repeat emits a loop that stays one.
func (t *thread) repeat(count *ir.Expr, body func(i *ir.Expr)) {
	t.Range(zero, count, count, 1, func(i *ir.Expr) { t.scoped(func() { body(i) }) })
}

// clamp returns the index, or the last one below extent. Reading there is safe, so only stores need a guard.
func (t *thread) clamp(index, extent *ir.Expr) *ir.Expr {
	if ir.Lt(index, extent).Is(1) {
		return index
	}
	return t.LetIndex(ir.Min(index, plus(extent, -1)), extent)
}

// useShared makes sure that the block has at least the given bytes of shared memory.
func (t *thread) useShared(bytes int) {
	k := t.Kernel()
	if t.shared == nil {
		k.Local, t.shared = zero, t.SharedAt(zero, ndarray.Uint32, ir.Int(t.SharedPerBlock/wordBytes))
	}
	k.Local = ir.Max(k.Local, ir.Int(bytes))
}

// loadWords reads aligned words at an element of a tensor, or zeros where guard does not hold.
func (t *thread) loadWords(from *ir.Tensor, offset, guard *ir.Expr, count int) []*ir.Expr {
	s := &loop.Stmt{Op: loop.Load, Memory: t.Memory(from), Dst: &loop.Value{Type: ndarray.Uint32, Lanes: count}}
	if s.Args = []*loop.Value{t.Eval(offset)}; !guard.Is(1) {
		s.Args = append(s.Args, t.Eval(guard))
	}
	t.Emit(s)
	return sequence(count, func(i int) *ir.Expr {
		return t.Name(t.Emit(&loop.Stmt{Op: loop.Extract, Dst: &loop.Value{Type: ndarray.Uint32, Lanes: 1}, Args: []*loop.Value{s.Dst}, N: i}))
	})
}

func (t *thread) storeWords(to *ir.Tensor, offset *ir.Expr, words []*ir.Expr) {
	t.Output(to)
	v := t.Eval(words[0])
	if len(words) > 1 {
		v = t.Emit(&loop.Stmt{Op: loop.Pack, Dst: &loop.Value{Type: ndarray.Uint32, Lanes: len(words)}, Args: ir.Map(words, t.Eval)})
	}
	t.Emit(&loop.Stmt{Op: loop.Store, Memory: t.Memory(to), Args: []*loop.Value{t.Eval(offset), v}})
}

// loadShared and storeShared take a place: an offset in bytes.
func (t *thread) loadShared(place *ir.Expr, count int) []*ir.Expr {
	return t.loadWords(t.shared, over(place, wordBytes), always, count)
}

func (t *thread) storeShared(place *ir.Expr, words []*ir.Expr) {
	t.storeWords(t.shared, over(place, wordBytes), words)
}

// exchange returns x as it is in the lane whose number differs by the given bits.
func (t *thread) exchange(x *ir.Expr, bits int) *ir.Expr {
	return fromWords(x.Type, ir.Map(asWords(x), func(w *ir.Expr) *ir.Expr { return t.call(loop.ShuffleXor, ndarray.Uint32, bits, w) }))
}
