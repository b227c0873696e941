package simt

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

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

// FromWords is the inverse of AsWords, for a type that is not a half.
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

// Pack is the inverse of Unpack, for values that fill whole words.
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
