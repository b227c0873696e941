package matmul

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// segment is neighbouring terms of one column, which a thread fetches and decodes together. Their number is a power of
// two, and at most a chunk's.
type segment struct {
	b      *narrowB
	number *ir.Expr // an axis over a column's segments
	// Each term is unscaled times scale. Those mention the variables names in place of the parameters.
	unscaled          []*ir.Expr
	scale             *ir.Expr
	exists            []*ir.Expr
	parameters, names []*ir.Expr
}

// segmentPlace says which segment is meant.
type segmentPlace struct{ batch, number, column *ir.Expr }

func (b *narrowB) segment(length int) *segment {
	s := &segment{b: b, number: ir.NewAxis("segment", ix.Over(b.k.Extent, length))}
	at := func(i int) ir.Bindings { return ir.Bindings{b.k: ir.MulAdd(s.number, length, ir.Int(i))} }
	named := ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if isRead := e.Op == ir.OpLoad || e.Op == ir.OpSelect && e.HasLoad(); !isRead || e.Uses(b.variable) {
			return nil
		}
		s.parameters, s.names = append(s.parameters, e), append(s.names, ir.NewVar("parameter", e.Type))
		return ix.Last(s.names)
	})
	value := b.value
	for value.Op == ir.OpCast && simt.IsHalf(value.Type) && value.Args[0].Type == ndarray.Float32 { // it is rounded later, if at all
		value = value.Args[0]
	}
	isUniform := func(e *ir.Expr) bool {
		within := ir.NewAxis("k", ir.Int(length))
		return !ir.Substitute(e, ir.Bindings{b.k: ir.MulAdd(s.number, length, within)}).Uses(b.variable, within)
	}
	s.scale = ir.Number(value.Type, 1)
	for side := range 2 {
		if value.Op == ir.OpMul && isUniform(value.Args[side]) {
			value, s.scale = value.Args[1-side], named(ir.Substitute(value.Args[side], at(0)))
			break
		}
	}
	s.unscaled = ix.Sequence(length, func(i int) *ir.Expr { return named(ir.Substitute(value, at(i))) })
	s.exists = ix.Sequence(length, func(i int) *ir.Expr { return ir.Substitute(b.exists, at(i)) })
	return s
}

func (s *segment) length() int { return len(s.unscaled) }
func (s *segment) words() int  { return ix.CeilDiv(s.length()*s.b.code.Bits, wordBits) }

func (s *segment) at(p segmentPlace) ir.Bindings {
	return ir.Bindings{s.b.batch: p.batch, s.number: p.number, s.b.column: p.column}
}

// fetch starts the loads of a segment, and returns its words followed by its parameters.
func (s *segment) fetch(t *simt.Thread, p segmentPlace) []*ir.Expr {
	b, inChunk := s.b, s.b.perChunk()/s.length()
	chunk := ir.Flatten([]*ir.Expr{p.batch, ix.Over(p.number, inChunk), p.column}, b.codes.Shape[:3])
	word := ir.MulAdd(chunk, simt.ChunkWords, ix.Over(ix.Times(ix.Mod(p.number, inChunk), s.length()*b.code.Bits), wordBits))
	words := t.LoadWords(b.codes, ix.Times(word, simt.WordBytes/b.codes.Type.Size()), ix.Always, s.words())
	return append(words, ir.Map(t.Evaluate(ir.Map(s.parameters, s.at(p).Rewriter())...), t.Let)...)
}

// decode returns the terms of a segment that has been fetched, in two factors.
func (s *segment) decode(t *simt.Thread, p segmentPlace, fetched []*ir.Expr) (unscaled []*ir.Expr, scale *ir.Expr) {
	words, at := slices.Clone(fetched[:s.words()]), s.at(p).And(s.names, fetched[s.words():]).Rewriter()
	if bits := s.length() * s.b.code.Bits; bits < wordBits {
		start := ix.Times(ix.Mod(p.number, wordBits/bits), bits)
		words[0] = ir.Binary(ir.OpShr, words[0], ir.Cast(ndarray.Uint32, start))
	}
	unscaled = ix.Sequence(s.length(), func(i int) *ir.Expr {
		return ix.OrZero(at(s.exists[i]), s.b.withCode(t, at(s.unscaled[i]), words, i))
	})
	return t.Evaluate(unscaled...), at(s.scale)
}

// chunks returns the words of a segment that has been fetched, as chunks of the given type.
func (s *segment) chunks(t *simt.Thread, dtype ndarray.DType, p segmentPlace, fetched []*ir.Expr) [][]*ir.Expr {
	unscaled, scale := s.decode(t, p, fetched)
	terms := ir.Map(unscaled, func(e *ir.Expr) *ir.Expr { return ir.Cast(dtype, ir.Mul(e, scale)) })
	return slices.Collect(slices.Chunk(t.Pack(dtype, terms), simt.ChunkWords))
}

// withCode returns a term with the ith code of some words in place of the variable.
func (b *narrowB) withCode(t *simt.Thread, term *ir.Expr, words []*ir.Expr, i int) *ir.Expr {
	if !b.isField() {
		return ir.Substitute(term, ir.Bindings{b.variable: t.Unpack(b.variable.Type, words, i)})
	}
	bits := b.code.Bits
	word, shift := words[i*bits/wordBits], i*bits%wordBits
	return ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e == b.variable {
			return ir.Add(ir.Cast(e.Type, simt.Field(word, shift, bits)), ir.Number(e.Type, b.code.Value.Min))
		}
		if e.Op != ir.OpCast || !e.Type.IsFloat() {
			return nil
		}
		zero := b.zeroOfField(e.Args[0])
		if zero == nil {
			return nil
		}
		sum, bias := t.Biased(word, shift, bits)
		return ir.Cast(e.Type, ir.Sub(sum, ir.Add(simt.Single(zero), ir.Float(ndarray.Float32, bias))))
	})(term)
}

// zeroOfField returns the small int32 z for which the integer e is a code's field minus z, or nil if there is none.
func (b *narrowB) zeroOfField(e *ir.Expr) *ir.Expr {
	isSmall := func(e *ir.Expr) bool { return e.Min >= math.MinInt16 && e.Max <= math.MaxInt16 }
	isWide := e.Type == ndarray.Int32 || e.Type == ndarray.Int64
	switch {
	case e == b.variable && isSmall(b.code.Value):
		return ir.Number(ndarray.Int32, -b.code.Value.Min)
	case e.Op == ir.OpCast && isWide && e.Args[0].Type.IsInt():
		return b.zeroOfField(e.Args[0])
	case e.Op == ir.OpSub && isWide && !e.Args[1].Uses(b.variable) && isSmall(e.Args[1]):
		if zero := b.zeroOfField(e.Args[0]); zero != nil {
			return ir.Add(zero, ir.Cast(ndarray.Int32, e.Args[1]))
		}
	}
	return nil
}
