package matmul

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// narrowB is a constant B that stays in memory with as few bits as it was given. Its form depends on no schedule, so
// all of a contraction's variants read one copy.
type narrowB struct {
	code family.Code
	// codes has a chunk for each column, then the next chunk of each. A byte's first code is in its lowest bits.
	codes *ir.Tensor
	// value is the element at the axes batch, k and column, where exists holds. variable stands for its code.
	value, exists              *ir.Expr
	batch, k, column, variable *ir.Expr
}

const (
	byteBits  = 8
	wordBits  = simt.WordBytes * byteBits
	chunkBits = simt.ChunkBytes * byteBits
)

// newNarrowB returns nil unless B is a constant whose codes are narrower than the type in which it is multiplied.
func (c *Contraction) newNarrowB() *narrowB {
	o, terms := c.operands.b, slices.Concat(c.operands.taps, c.operands.run)
	depth := family.Size(terms)
	if count := ir.Mul(ir.Mul(c.batches, depth), c.width); !c.def.B.IsConstant() || c.def.B.Fill != nil || count.HasSize() || count.Is(0) {
		return nil
	}
	b := &narrowB{code: o.Code()}
	if b.code.Bits >= byteBits*c.types.B.Size() || b.code.Bits > 2*byteBits {
		return nil
	}
	b.batch, b.column = ir.NewAxis("batch", c.batches), ir.NewAxis("column", c.width)
	b.k, b.variable = ir.NewAxis("k", ix.RoundUp(depth, max(c.stepDepth(), b.perChunk()))), ir.NewVar("code", b.code.Value.Type)
	at := ix.Joined(family.Merged(c.def.Batch, b.batch), family.Merged(terms, b.k), family.Merged(c.def.N, b.column)).Rewriter()
	b.exists = ir.And(ir.Lt(b.k, depth), at(o.Guard))
	b.codes = b.packCodes(o.Load.Tensor.Name, at(b.code.Value))

	o.Guard = ix.Always
	value := at(ir.Substitute(o.Value(), ir.Bindings{b.code.Value: b.variable}))
	b.value = ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op == ir.OpLoad && !e.Uses(b.variable) {
			return b.parameter(e)
		}
		return nil
	})(value)
	return b
}

func (b *narrowB) perChunk() int { return chunkBits / b.code.Bits }

// isField reports whether a code is stored as its distance above the least, and not in its own type.
func (b *narrowB) isField() bool { return b.code.Bits <= byteBits }

func (b *narrowB) packCodes(name string, code *ir.Expr) *ir.Tensor {
	dtype, perElement := code.Type, 1
	if b.isField() {
		dtype, perElement = ndarray.Uint8, byteBits/b.code.Bits
		code = ir.Cast(dtype, ir.Sub(code, ir.Number(code.Type, b.code.Value.Min)))
	}
	code = ix.OrZero(b.exists, withinBounds(code))
	shape := []*ir.Expr{b.batch.Extent, ix.Over(b.k.Extent, b.perChunk()), b.column.Extent, ir.Int(b.perChunk() / perElement)}
	return ir.NewCompute(name, shape, func(index []*ir.Expr) *ir.Expr {
		first := ir.MulAdd(index[1], b.perChunk(), ix.Times(index[3], perElement))
		at := func(i int) *ir.Expr {
			return ir.Substitute(code, ir.Bindings{b.batch: index[0], b.k: ix.Plus(first, i), b.column: index[2]})
		}
		element := at(0)
		for i := 1; i < perElement; i++ {
			element = ir.Or(element, ir.Binary(ir.OpShl, at(i), ir.Number(dtype, int64(i*b.code.Bits))))
		}
		return element
	})
}

// codeAt is a family.CodeAt.
func (b *narrowB) codeAt(k, column *ir.Expr) *ir.Expr {
	perElement := max(byteBits/b.code.Bits, 1)
	stored := ir.Load(b.codes, ix.Zero, ix.Over(k, b.perChunk()), column, ix.Over(ix.Mod(k, b.perChunk()), perElement))
	if !b.isField() {
		return stored
	}
	const wide = ndarray.Int32
	shifted := ir.Binary(ir.OpShr, ir.Cast(wide, stored), ir.Cast(wide, ix.Times(ix.Mod(k, perElement), b.code.Bits)))
	return ir.Cast(b.variable.Type, ir.Add(ir.And(shifted, ir.Number(wide, 1<<b.code.Bits-1)), ir.Number(wide, b.code.Value.Min)))
}

// withinBounds makes each load yield zero outside its tensor, and so need no other guard.
func withinBounds(e *ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpLoad {
			return nil
		}
		index, inside := ir.Map(e.Args, rewrite), ix.Always
		for axis, i := range index {
			inside = ir.And(inside, ir.And(ir.Le(ix.Zero, i), ir.Lt(i, e.Tensor.Shape[axis])))
		}
		return ix.OrZero(inside, e.With(index))
	})(e)
}

// parameter returns a load of a scale or a zero point from a table in which neighbouring columns' are neighbours.
func (b *narrowB) parameter(load *ir.Expr) *ir.Expr {
	block := family.BlockOf(load, b.k)
	if block == 0 || !load.Uses(b.k) || !load.Uses(b.column) {
		return withinBounds(load)
	}
	table := ir.NewCompute(load.Tensor.Name, []*ir.Expr{b.batch.Extent, ix.Covering(b.k.Extent, block), b.column.Extent}, func(index []*ir.Expr) *ir.Expr {
		return withinBounds(ir.Substitute(load, ir.Bindings{b.batch: index[0], b.k: ix.Times(index[1], block), b.column: index[2]}))
	})
	return ir.Load(table, b.batch, ix.Over(b.k, block), b.column)
}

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
