package simt

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A thread moves memory in 32-bit words, at most a chunk at a time.
const (
	WordBytes  = 4
	ChunkBytes = 16
	ChunkWords = ChunkBytes / WordBytes
)

// slot is an element that has been fetched: part of some words or, with none, a value.
type slot struct {
	words   []*ir.Expr
	element int
	value   *ir.Expr
}

// Store writes value to a tensor at a row-major offset, if guard holds. The value is evaluated in any case.
type Store struct {
	To                   *ir.Tensor
	Offset, Value, Guard *ir.Expr
}

// At returns the store for given values of its axes, if guard holds too.
func (s Store) At(point ir.Bindings, guard *ir.Expr) Store {
	rewrite := point.Rewriter()
	return Store{s.To, rewrite(s.Offset), rewrite(s.Value), ir.And(guard, rewrite(s.Guard))}
}

// Definition returns the store that defines a computed tensor at each point of its axes.
func Definition(t *ir.Tensor) Store { return Store{t, ir.Flatten(t.Axes, t.Shape), t.Body, ix.Always} }

func valuesOf(stores []Store) []*ir.Expr {
	return ir.Map(stores, func(s Store) *ir.Expr { return s.Value })
}

// runs groups flat accesses into runs of neighbours that one aligned instruction can move.
func runs(accesses []effect) (found [][]effect) {
	type group struct {
		buffer      *ir.Tensor
		base, guard *ir.Expr
	}
	var order []group
	members := map[group]map[int64]effect{}
	for _, a := range accesses {
		base, offset := ix.SplitConstant(a.node.Args[0])
		g := group{a.node.Tensor, base, a.guard}
		if members[g] == nil {
			order, members[g] = append(order, g), map[int64]effect{}
		}
		members[g][offset] = a
	}
	for _, g := range order {
		size := g.buffer.Type.Size()
		offsets := slices.Sorted(maps.Keys(members[g]))
		for len(offsets) > 0 {
			n := ix.PowerOfTwoDividing(ir.Add(g.base, ir.Int(offsets[0])), ChunkBytes/size)
			for n > len(offsets) || offsets[n-1] != offsets[0]+int64(n-1) {
				n /= 2
			}
			if n*size < WordBytes {
				n = 1
			}
			found = append(found, ir.Map(offsets[:n], func(offset int64) effect { return members[g][offset] }))
			offsets = offsets[n:]
		}
	}
	return found
}

// loadsOf returns the loads of expressions that can be started already, for fetch.
func (t *Thread) loadsOf(exprs []*ir.Expr) []effect {
	return slices.DeleteFunc(ready(ir.Map(exprs, t.Flatten)), func(e effect) bool {
		return e.node.Op != ir.OpLoad || !t.IsDefined(e.node) || !t.IsDefined(e.guard)
	})
}

// StartLoads starts those of expressions that are evaluated later, as far as their addresses are known.
func (t *Thread) StartLoads(exprs []*ir.Expr) { t.fetch(t.loadsOf(exprs)) }

// StartConstantLoads is StartLoads for those of constants, which need not wait for the previous kernel.
func (t *Thread) StartConstantLoads(exprs []*ir.Expr) {
	t.fetch(slices.DeleteFunc(t.loadsOf(exprs), func(e effect) bool { return !t.constant[e.node.Tensor] }))
}

// Prefetch is StartLoads for stores that are written later.
func (t *Thread) Prefetch(stores []Store) { t.StartLoads(valuesOf(stores)) }

// PrefetchWithin is Prefetch for as many loads as fit in the given bytes of registers, those of constants last.
func (t *Thread) PrefetchWithin(stores []Store, spare int) {
	loads := t.loadsOf(valuesOf(stores))
	for _, constants := range []bool{false, true} {
		var chosen []effect
		for _, run := range runs(loads) {
			first := run[0].node
			bytes := max(len(run)*first.Type.Size(), WordBytes)
			if t.constant[first.Tensor] == constants && bytes <= spare {
				chosen, spare = append(chosen, run...), spare-bytes
			}
		}
		t.fetch(chosen)
	}
}

// fetch starts the loads that this block has not started yet.
func (t *Thread) fetch(effects []effect) {
	missing := slices.DeleteFunc(slices.Clone(effects), func(e effect) bool {
		_, known := t.fetched[e]
		return known || e.node.Op != ir.OpLoad
	})
	for _, run := range runs(missing) {
		first := run[0]
		if len(run) == 1 {
			t.fetched[first] = slot{value: t.Let(ir.Select(first.guard, first.node, ir.Number(first.node.Type, 0)))}
			continue
		}
		words := t.LoadWords(first.node.Tensor, first.node.Args[0], first.guard, len(run)*first.node.Type.Size()/WordBytes)
		for i, e := range run {
			t.fetched[e] = slot{words: words, element: i}
		}
	}
}

func (t *Thread) loaded(load effect) *ir.Expr {
	s := t.fetched[load]
	if s.value == nil {
		s.value = t.Unpack(load.node.Type, s.words, s.element)
		t.fetched[load] = s
	}
	return s.value
}

// Write evaluates the stores together, and joins those to neighbouring elements.
func (t *Thread) Write(stores []Store) {
	values := map[effect]*ir.Expr{}
	targets := make([]effect, len(stores))
	for i, value := range t.Evaluate(valuesOf(stores)...) {
		s := stores[i]
		targets[i] = effect{ir.Load(t.flat(s.To), s.Offset), t.Flatten(s.Guard)}
		values[targets[i]] = value
	}
	for _, run := range runs(targets) {
		to, offset, guard := run[0].node.Tensor, run[0].node.Args[0], run[0].guard
		if len(run) == 1 {
			value := t.Let(unrounded(to.Type, values[run[0]]))
			t.If(guard, func() { t.Store(to, offset, value) })
			continue
		}
		words := ir.Map(t.Pack(to.Type, ir.Map(run, func(e effect) *ir.Expr { return values[e] })), t.Let)
		t.If(guard, func() { t.StoreWords(to, offset, words) })
	}
}

// AsWords returns the bits of a value as it is in registers.
func AsWords(x *ir.Expr) []*ir.Expr {
	switch x = ir.Cast(ir.Arithmetic(x.Type), x); x.Type.Size() {
	case WordBytes:
		return []*ir.Expr{ir.Bitcast(ndarray.Uint32, x)}
	case 2 * WordBytes:
		bits := ir.Bitcast(ndarray.Uint64, x)
		return []*ir.Expr{ir.Cast(ndarray.Uint32, bits), ir.Cast(ndarray.Uint32, ir.Binary(ir.OpShr, bits, ir.Number(ndarray.Uint64, 32)))}
	}
	return []*ir.Expr{ir.Cast(ndarray.Uint32, x)}
}

// FromWords is the inverse of asWords, for a type that is not a half.
func FromWords(dtype ndarray.DType, words []*ir.Expr) *ir.Expr {
	switch dtype.Size() {
	case WordBytes:
		return ir.Bitcast(dtype, words[0])
	case 2 * WordBytes:
		high := ir.Binary(ir.OpShl, ir.Cast(ndarray.Uint64, words[1]), ir.Number(ndarray.Uint64, 32))
		return ir.Bitcast(dtype, ir.Or(ir.Cast(ndarray.Uint64, words[0]), high))
	}
	return ir.Cast(dtype, words[0])
}

func word(n int) *ir.Expr { return ir.Number(ndarray.Uint32, int64(n)) }

// Single converts to float32.
func Single(e *ir.Expr) *ir.Expr { return ir.Cast(ndarray.Float32, e) }

// IsHalf reports whether t is a float of 16 bits.
func IsHalf(t ndarray.DType) bool { return t == ndarray.Float16 || t == ndarray.BFloat16 }

// Unpack returns an element of the given type from little-endian words.
func (t *Thread) Unpack(dtype ndarray.DType, words []*ir.Expr, element int) *ir.Expr {
	size := dtype.Size()
	words = words[element*size/WordBytes:]
	if size >= WordBytes {
		return FromWords(dtype, words)
	}
	shift := 8 * (element * size % WordBytes)
	var value *ir.Expr
	switch dtype {
	case ndarray.Float16:
		value = t.Call(loop.UnpackHalf, dtype, shift/16, words[0])
	case ndarray.BFloat16:
		value = t.NameAs(t.Eval(ir.Bitcast(ndarray.Float32, ir.Binary(ir.OpShl, Field(words[0], shift, 8*size), word(16)))), dtype)
	case ndarray.Bool:
		return ir.Cast(dtype, Field(words[0], shift, 8*size))
	default:
		value = t.Let(ir.Cast(dtype, Field(words[0], shift, 8*size)))
	}
	t.origins[value] = origin{words[0], shift}
	return value
}

// origin says where a narrow value was unpacked from, so that moving it needs no conversion.
type origin struct {
	word  *ir.Expr
	shift int
}

// Field returns the bits of a word from shift on.
func Field(w *ir.Expr, shift, bits int) *ir.Expr {
	return ir.And(ir.Binary(ir.OpShr, w, word(shift)), word(1<<bits-1))
}

// Pack is the inverse of unpack, for values that fill whole words.
func (t *Thread) Pack(dtype ndarray.DType, values []*ir.Expr) (words []*ir.Expr) {
	size := dtype.Size()
	for group := range slices.Chunk(values, max(WordBytes/size, 1)) {
		if size >= WordBytes {
			words = append(words, AsWords(ir.Cast(dtype, t.cheapened(group)[0]))...)
		} else if packed := t.packBytes(dtype, group); packed != nil {
			words = append(words, packed)
		} else {
			words = append(words, t.packNarrow(dtype, t.cheapened(group)))
		}
	}
	return words
}

func (t *Thread) packNarrow(dtype ndarray.DType, values []*ir.Expr) *ir.Expr {
	size, packed := dtype.Size(), word(0)
	moved, whole := true, true
	values = ir.Map(values, func(value *ir.Expr) *ir.Expr {
		if source := uncast(uncast(value)); source.Type == dtype && uncast(value).Type == ndarray.Float32 && IsHalf(dtype) {
			return source
		}
		return value
	})
	for i, value := range values {
		from, known := t.origins[value]
		moved = moved && known && value.Type == dtype
		whole = whole && from == origin{t.origins[values[0]].word, 8 * size * i}
	}
	switch {
	case moved && whole:
		return t.origins[values[0]].word
	case !moved && IsHalf(dtype):
		narrow := map[ndarray.DType]loop.Intrinsic{ndarray.Float16: loop.PackFloat16, ndarray.BFloat16: loop.PackBFloat16}[dtype]
		return t.Call(narrow, ndarray.Uint32, 0, unrounded(dtype, values[0]), unrounded(dtype, values[1]))
	}
	for i, value := range values {
		from := t.origins[value]
		if !moved {
			from = origin{ir.Cast(ndarray.Uint32, ir.Cast(dtype, value)), 0}
		}
		packed = ir.Or(packed, ir.Binary(ir.OpShl, Field(from.word, from.shift, 8*size), word(8*size*i)))
	}
	return packed
}

// unrounded returns what gives value when it is stored as dtype. For a half type, that is a float32.
func unrounded(dtype ndarray.DType, value *ir.Expr) *ir.Expr {
	switch {
	case !IsHalf(dtype):
		return value
	case value.Op == ir.OpCast && value.Type == dtype && value.Args[0].Type == ndarray.Float32:
		return value.Args[0]
	}
	return Single(value)
}
