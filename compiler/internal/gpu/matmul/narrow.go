package matmul

import (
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
	count := ir.Mul(ir.Mul(c.batches, depth), c.width)
	if !c.def.B.IsConstant() || c.def.B.Fill != nil || count.HasSize() || count.Is(0) {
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
	shape := []*ir.Expr{b.batch.Extent, ix.Covering(b.k.Extent, block), b.column.Extent}
	table := ir.NewCompute(load.Tensor.Name, shape, func(index []*ir.Expr) *ir.Expr {
		return withinBounds(ir.Substitute(load, ir.Bindings{b.batch: index[0], b.k: ix.Times(index[1], block), b.column: index[2]}))
	})
	return ir.Load(table, b.batch, ix.Over(b.k, block), b.column)
}
