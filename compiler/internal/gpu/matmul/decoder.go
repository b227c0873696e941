package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// decoder is one thread's part in filling the stages from a narrowB. It does nothing for any other B.
type decoder struct {
	k       *kernel
	segment *segment
	batch   *ir.Expr
	items   []decoderItem
}

// decoderItem is a segment that the thread takes at each step: which of the step's it is, and in which row of B.
type decoderItem struct{ part, row, column, wanted *ir.Expr }

// segmentLength is as long as leaves a segment of each step for every thread.
func (g tiling) segmentLength() int {
	c := g.c
	each := ir.Int(max(g.s.TileN*c.stepDepth()/g.s.Threads, 1))
	return max(ix.PowerOfTwoDividing(each, min(c.narrow.perChunk(), c.stepDepth())), c.chunkDepth())
}

// decodingRegisters returns how many hold a step's codes and their parameters, and a chunk of what they stand for.
func (g tiling) decodingRegisters() int {
	if g.sourceOfB() != fromCodes {
		return 0
	}
	const perSegment = 3 // a scale, a zero point and an address
	terms := ix.CeilDiv(g.s.TileN*g.c.stepDepth(), g.s.Threads)
	return terms*g.c.narrow.code.Bits/wordBits + perSegment*ix.CeilDiv(terms, g.segmentLength()) + g.c.chunkDepth()
}

func newDecoder(k *kernel, origin tileOrigin) decoder {
	if k.sourceOfB() != fromCodes {
		return decoder{}
	}
	d := decoder{k: k, segment: k.c.narrow.segment(k.segmentLength()), batch: origin.batch}
	perStep := k.c.stepDepth() / d.segment.length()
	for first := 0; first < perStep*k.s.TileN; first += k.s.Threads {
		number := ix.Plus(k.t.ID, first)
		part, row := ix.Over(number, k.s.TileN), ix.Mod(number, k.s.TileN)
		column := k.t.Clamp(ir.Add(origin.column, k.c.multiplier.layout().columnOf(row)), k.c.width)
		d.items = append(d.items, decoderItem{ix.Mod(part, perStep), row, column, ir.Lt(part, ir.Int(perStep))})
	}
	return d
}

// place returns an item's segment in the block's step i, or in the last step if there is no such one.
func (d decoder) place(item decoderItem, i *ir.Expr) segmentPlace {
	k := d.k
	step := k.t.Clamp(ir.Add(k.firstStep, i), k.steps())
	return segmentPlace{d.batch, ir.MulAdd(step, k.c.stepDepth()/d.segment.length(), item.part), item.column}
}

// fetch starts the loads of the block's step i, and returns what each item's yield.
func (d decoder) fetch(i *ir.Expr) [][]*ir.Expr {
	return ir.Map(d.items, func(item decoderItem) []*ir.Expr { return d.segment.fetch(d.k.t, d.place(item, i)) })
}

// put decodes what was fetched for step i into its stage.
func (d decoder) put(i *ir.Expr, fetched [][]*ir.Expr) {
	k := d.k
	for n, item := range d.items {
		k.t.When(item.wanted, func() {
			chunks := d.segment.chunks(k.t, k.c.types.B, d.place(item, i), fetched[n])
			for j, words := range chunks {
				place := k.placeOf(ir.MulAdd(item.part, len(chunks), ir.Int(j)), ix.Plus(item.row, k.s.TileM))
				k.t.StoreShared(ir.Add(k.stage(i), place), words)
			}
		})
	}
}

// pipelined fills the stages of the first steps. It returns a function that fills that of each later one in turn, from
// codes that were fetched one call earlier.
func (d decoder) pipelined(first int) (next func(i *ir.Expr)) {
	if d.k == nil {
		return func(*ir.Expr) {}
	}
	t := d.k.t
	early := ix.Sequence(first+1, func(i int) [][]*ir.Expr { return d.fetch(ir.Int(i)) })
	for i := range first {
		d.put(ir.Int(i), early[i])
	}
	held := ir.Map(early[first], func(values []*ir.Expr) []*ir.Expr { return ir.Map(values, t.Mutable) })
	return func(i *ir.Expr) {
		t.When(ir.Lt(i, d.k.stepCount), func() {
			d.put(i, held)
			variables := slices.Concat(held...)
			for n, value := range slices.Concat(d.fetch(ix.Plus(i, 1))...) {
				t.Set(variables[n], value)
			}
		})
	}
}

// expandB returns a packedB in scratch memory, and the kernel that decodes a narrowB into it. With many rows that costs
// less than decoding in each block.
func (g tiling) expandB() (*ir.Tensor, []*loop.Kernel) {
	const threads = 256
	c, depth := g.c, g.c.chunkDepth()
	shape := []*ir.Expr{c.batches, g.steps(), c.packs.columns, ir.Int(rowChunks)}
	packed := loop.Buffer(c.narrow.codes.Name, c.types.B, append(slices.Clip(shape), ir.Int(depth))...)
	segment, terms := c.narrow.segment(depth), slices.Concat(c.operands.taps, c.operands.run)
	expand := c.problem.OverItems("pack", ir.Product(shape), threads, func(t *simt.Thread, item *ir.Expr) {
		index := t.Locate(item, shape)
		batch, step, row, chunk := index[0], index[1], index[2], index[3]
		point, exists := g.term(ix.Times(ir.MulAdd(step, rowChunks, chunk), depth))
		number := ix.Over(ir.Substitute(family.RowMajor(terms), point), depth)
		at := segmentPlace{batch, t.Clamp(number, segment.number.Extent), t.Clamp(c.multiplier.layout().columnOf(row), c.width)}
		words := segment.chunks(t, c.types.B, at, segment.fetch(t, at))[0]
		offset := ix.Times(ir.Flatten([]*ir.Expr{batch, step, row, swizzled(chunk, row)}, shape), depth)
		t.StoreWords(packed, offset, ir.Map(words, func(word *ir.Expr) *ir.Expr { return ix.OrZero(exists, word) }))
	})
	return packed, []*loop.Kernel{expand}
}
