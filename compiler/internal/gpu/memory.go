package gpu

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A thread moves memory in 32-bit words, at most a chunk at a time.
const (
	wordBytes  = 4
	chunkBytes = 16
	chunkWords = chunkBytes / wordBytes
)

// slot is an element that has been fetched: part of some words or, with none, a value.
type slot struct {
	words   []*ir.Expr
	element int
	value   *ir.Expr
}

// store writes value to a tensor at a row-major offset, if guard holds. The value is evaluated in any case.
type store struct {
	to                   *ir.Tensor
	offset, value, guard *ir.Expr
}

// at returns the store for given values of its axes, if guard holds too.
func (s store) at(point ir.Bindings, guard *ir.Expr) store {
	rewrite := point.Rewriter()
	return store{s.to, rewrite(s.offset), rewrite(s.value), ir.And(guard, rewrite(s.guard))}
}

// definition returns the store that defines a computed tensor at each point of its axes.
func definition(t *ir.Tensor) store { return store{t, ir.Flatten(t.Axes, t.Shape), t.Body, always} }

func valuesOf(stores []store) []*ir.Expr {
	return ir.Map(stores, func(s store) *ir.Expr { return s.value })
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
		base, offset := splitConstant(a.node.Args[0])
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
			n := powerOfTwoDividing(ir.Add(g.base, ir.Int(offsets[0])), chunkBytes/size)
			for n > len(offsets) || offsets[n-1] != offsets[0]+int64(n-1) {
				n /= 2
			}
			if n*size < wordBytes {
				n = 1
			}
			found = append(found, ir.Map(offsets[:n], func(offset int64) effect { return members[g][offset] }))
			offsets = offsets[n:]
		}
	}
	return found
}

// loadsOf returns the loads of expressions that can be started already, for fetch.
func (t *thread) loadsOf(exprs []*ir.Expr) []effect {
	return slices.DeleteFunc(ready(ir.Map(exprs, t.flatten)), func(e effect) bool {
		return e.node.Op != ir.OpLoad || !t.IsDefined(e.node) || !t.IsDefined(e.guard)
	})
}

// fetch starts the loads that this block has not started yet.
func (t *thread) fetch(effects []effect) {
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
		words := t.loadWords(first.node.Tensor, first.node.Args[0], first.guard, len(run)*first.node.Type.Size()/wordBytes)
		for i, e := range run {
			t.fetched[e] = slot{words: words, element: i}
		}
	}
}

func (t *thread) loaded(load effect) *ir.Expr {
	s := t.fetched[load]
	if s.value == nil {
		s.value = t.unpack(load.node.Type, s.words, s.element)
		t.fetched[load] = s
	}
	return s.value
}

// write evaluates the stores together, and joins those to neighbouring elements.
func (t *thread) write(stores []store) {
	values := map[effect]*ir.Expr{}
	targets := make([]effect, len(stores))
	for i, value := range t.evaluate(valuesOf(stores)...) {
		s := stores[i]
		targets[i] = effect{ir.Load(t.flat(s.to), s.offset), t.flatten(s.guard)}
		values[targets[i]] = value
	}
	for _, run := range runs(targets) {
		to, offset, guard := run[0].node.Tensor, run[0].node.Args[0], run[0].guard
		if len(run) == 1 {
			value := t.Let(unrounded(to.Type, values[run[0]]))
			t.If(guard, func() { t.Store(to, offset, value) })
			continue
		}
		words := ir.Map(t.pack(to.Type, ir.Map(run, func(e effect) *ir.Expr { return values[e] })), t.Let)
		t.If(guard, func() { t.storeWords(to, offset, words) })
	}
}

// asWords returns the bits of a value as it is in registers.
func asWords(x *ir.Expr) []*ir.Expr {
	switch x = ir.Cast(ir.Arithmetic(x.Type), x); x.Type.Size() {
	case wordBytes:
		return []*ir.Expr{ir.Bitcast(ndarray.Uint32, x)}
	case 2 * wordBytes:
		bits := ir.Bitcast(ndarray.Uint64, x)
		return []*ir.Expr{ir.Cast(ndarray.Uint32, bits), ir.Cast(ndarray.Uint32, ir.Binary(ir.OpShr, bits, ir.Number(ndarray.Uint64, 32)))}
	}
	return []*ir.Expr{ir.Cast(ndarray.Uint32, x)}
}

// fromWords is the inverse of asWords, for a type that is not a half.
func fromWords(dtype ndarray.DType, words []*ir.Expr) *ir.Expr {
	switch dtype.Size() {
	case wordBytes:
		return ir.Bitcast(dtype, words[0])
	case 2 * wordBytes:
		high := ir.Binary(ir.OpShl, ir.Cast(ndarray.Uint64, words[1]), ir.Number(ndarray.Uint64, 32))
		return ir.Bitcast(dtype, ir.Or(ir.Cast(ndarray.Uint64, words[0]), high))
	}
	return ir.Cast(dtype, words[0])
}

func word(n int) *ir.Expr { return ir.Number(ndarray.Uint32, int64(n)) }

func isHalf(t ndarray.DType) bool { return t == ndarray.Float16 || t == ndarray.BFloat16 }

// unpack returns an element of the given type from little-endian words.
func (t *thread) unpack(dtype ndarray.DType, words []*ir.Expr, element int) *ir.Expr {
	size := dtype.Size()
	words = words[element*size/wordBytes:]
	if size >= wordBytes {
		return fromWords(dtype, words)
	}
	shift := 8 * (element * size % wordBytes)
	var value *ir.Expr
	switch dtype {
	case ndarray.Float16:
		value = t.call(loop.UnpackHalf, dtype, shift/16, words[0])
	case ndarray.BFloat16:
		value = t.NameAs(t.Eval(ir.Bitcast(ndarray.Float32, ir.Binary(ir.OpShl, field(words[0], shift, size), word(16)))), dtype)
	case ndarray.Bool:
		return ir.Cast(dtype, field(words[0], shift, size))
	default:
		value = t.Let(ir.Cast(dtype, field(words[0], shift, size)))
	}
	t.origins[value] = origin{words[0], shift}
	return value
}

// origin says where a narrow value was unpacked from, so that moving it needs no conversion.
type origin struct {
	word  *ir.Expr
	shift int
}

func field(w *ir.Expr, shift, bytes int) *ir.Expr {
	return ir.And(ir.Binary(ir.OpShr, w, word(shift)), word(1<<(8*bytes)-1))
}

// pack is the inverse of unpack, for values that fill whole words.
func (t *thread) pack(dtype ndarray.DType, values []*ir.Expr) (words []*ir.Expr) {
	size := dtype.Size()
	for group := range slices.Chunk(values, max(wordBytes/size, 1)) {
		if size >= wordBytes {
			words = append(words, asWords(ir.Cast(dtype, group[0]))...)
		} else {
			words = append(words, t.packNarrow(dtype, group))
		}
	}
	return words
}

func (t *thread) packNarrow(dtype ndarray.DType, values []*ir.Expr) *ir.Expr {
	size, packed := dtype.Size(), word(0)
	moved, whole := true, true
	values = ir.Map(values, func(value *ir.Expr) *ir.Expr {
		if source := uncast(uncast(value)); source.Type == dtype && uncast(value).Type == ndarray.Float32 && isHalf(dtype) {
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
	case !moved && isHalf(dtype):
		narrow := map[ndarray.DType]loop.Intrinsic{ndarray.Float16: loop.PackFloat16, ndarray.BFloat16: loop.PackBFloat16}[dtype]
		return t.call(narrow, ndarray.Uint32, 0, unrounded(dtype, values[0]), unrounded(dtype, values[1]))
	}
	for i, value := range values {
		from := t.origins[value]
		if !moved {
			from = origin{ir.Cast(ndarray.Uint32, ir.Cast(dtype, value)), 0}
		}
		packed = ir.Or(packed, ir.Binary(ir.OpShl, field(from.word, from.shift, size), word(8*size*i)))
	}
	return packed
}

// unrounded returns what gives value when it is stored as dtype. For a half type, that is a float32.
func unrounded(dtype ndarray.DType, value *ir.Expr) *ir.Expr {
	switch {
	case !isHalf(dtype):
		return value
	case value.Op == ir.OpCast && value.Type == dtype && value.Args[0].Type == ndarray.Float32:
		return value.Args[0]
	}
	return single(value)
}
