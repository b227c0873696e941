package cpu

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// word is what a lane of a dot instruction takes from each operand: the bits of several neighbouring terms.
const word = ndarray.Int32

// dotFor returns the instruction that multiplies c's operands a word at a time, or nil.
func (l *Lowerer) dotFor(c *family.Contraction) *target.Dot {
	if dot := &l.cpu.Dot; c.Sum.Type == dot.Sum && c.A.Load.Type == dot.A && c.B.Load.Type == dot.B {
		return dot
	}
	wideWeights := c.IsPlain() && c.B.IsConstant() && ir.Arithmetic(c.Sum.Type) == ndarray.Float32
	if dot := l.cpu.TileDot(ndarray.BFloat16); dot != nil && l.cpu.BFloat16 && wideWeights && l.fillsTiles(c, dot) {
		return dot
	}
	return nil
}

// groupTerms makes each step along K one word of each operand. The sum gets terms of zero to fill the last word.
func (p *product) groupTerms() {
	depth, inner := p.dot.Depth, p.inner()
	if !p.hasWordsOfA() {
		p.Contraction = p.Gathered(true)
		inner = p.padChannels()
	}
	c := *p.Contraction
	step, within := ir.NewAxis("k", ir.CeilDiv(inner.Extent, ir.Int(depth))), ir.NewAxis("k", ir.Int(depth))
	c.K = append(slices.DeleteFunc(slices.Clone(c.K), func(v *ir.Expr) bool { return v == inner }), step)

	c.A.Load = ir.Substitute(c.A.Load, ir.Bindings{inner: ir.Mul(step, ir.Int(depth))})

	term := ir.MulAdd(step, depth, within)
	value := ir.Cast(p.dot.B, ir.Substitute(c.B.Value(), ir.Bindings{inner: term}))
	value = ir.Select(ir.Lt(term, inner.Extent), value, ir.Number(p.dot.B, 0))
	p.Contraction = &c
	p.packed = p.pack(0, packing{steps: c.K, word: within, value: value, spare: sparePanels(family.Size(c.K))})
}

// termsPerStep returns how many elements of A one step along K takes.
func (p *product) termsPerStep() int {
	if p.dot == nil {
		return 1
	}
	return p.dot.Depth
}

// hasWordsOfA reports whether the terms of each word lie together in A already. Tiles are filled from a block of rows,
// which can convert on the way.
func (p *product) hasWordsOfA() bool {
	const shortestPaddedRun = 4 // words
	inner, address, depth := p.inner(), p.A.Address(), int64(p.dot.Depth)
	alongK, _ := ir.Separate(address, p.K...)
	outer := ir.Substitute(alongK, ir.Bindings{inner: ir.Int(0)})
	fits := p.A.Load.Type == p.dot.A || p.A.Load.Type == ndarray.Float32
	whole := ir.Divisor(inner.Extent)%depth == 0 && (outer.Is(0) || ir.Divisor(outer)%depth == 0)
	paddable := p.A.Guard.Is(1) || !p.A.Guard.Uses(inner) && !inner.Extent.HasSize() && inner.Extent.Min >= shortestPaddedRun*depth
	return fits && whole && paddable && family.Stride(address, inner).Is(1) && !alongK.Uses(p.M...) && !alongK.Uses(p.Batch...)
}

// padChannels replaces the copy that Gathered made with one in the instruction's type, whose last axis fills whole
// words. It returns the axis of K that runs along that.
func (p *product) padChannels() (inner *ir.Expr) {
	copied, index := p.A.Load.Tensor, slices.Clone(p.A.Load.Args)
	axes := slices.Clone(copied.Axes)
	if last := len(index) - 1; last >= 0 && slices.Contains(p.K, index[last]) {
		inner = index[last]
	} else {
		inner = ir.NewAxis("k", ir.Int(1))
		axes, index = append(axes, inner), append(index, inner)
	}
	last, depth := len(axes)-1, ir.Int(p.dot.Depth)
	channel := ir.NewAxis("k", ir.Mul(ir.CeilDiv(inner.Extent, depth), depth))
	value := ir.Cast(p.dot.A, ir.Substitute(copied.Body, ir.Bindings{axes[last]: channel}))
	axes[last] = channel
	padded := ir.ComputeOver(copied.Name, axes, ir.Select(ir.Lt(channel, inner.Extent), value, ir.Number(p.dot.A, 0)))
	if n, fixed := channel.Extent.Int(); fixed && n <= fewChannels {
		p.wordsOfA = inWords(padded)
		padded = loop.Buffer(padded.Name, padded.Type, padded.Shape...)
	}
	c := *p.Contraction
	c.A.Load = ir.Load(padded, index...)
	p.Contraction = &c
	return inner
}

// fewChannels is the most elements that inWords joins.
const fewChannels = 4

// inWords returns a tensor with the same bytes as t, whose last axis has 32 or 64 bits. Its vectors lie along the axis
// before that one.
func inWords(t *ir.Tensor) *ir.Tensor {
	last, bits := len(t.Axes)-1, 8*int64(t.Type.Size())
	whole := word
	if t.Shape[last].Min*bits > 32 {
		whole = ndarray.Int64
	}
	var joined *ir.Expr
	for place := range t.Shape[last].Min {
		part := ir.Cast(whole, unsignedBits(ir.Substitute(t.Body, ir.Bindings{t.Axes[last]: ir.Int(place)})))
		if place > 0 {
			part = ir.Or(joined, ir.Binary(ir.OpShl, part, ir.Number(whole, bits*place)))
		}
		joined = part
	}
	return ir.ComputeOver(t.Name, t.Axes[:last], joined)
}

// unsignedBits returns the bits of a byte or a bfloat16, as an unsigned integer.
func unsignedBits(e *ir.Expr) *ir.Expr {
	if e.Type != ndarray.BFloat16 {
		return ir.Cast(ndarray.Uint8, e)
	}
	return ir.Binary(ir.OpShr, ir.Bitcast(ndarray.Uint32, ir.Cast(ndarray.Float32, e)), ir.Number(ndarray.Uint32, 16))
}

// paddingRow returns what a row of A's padding points to.
func (p *product) paddingRow() *ir.Tensor {
	fill, length := cmp.Or(p.A.Fill, ir.Number(p.A.Load.Type, 0)), p.inner().Extent.Min*int64(p.termsPerStep())
	return p.lowerer.copies.get(copyKey{load: fill, part: int(length)}, func() *ir.Tensor {
		return ir.NewCompute("zeros", []*ir.Expr{ir.Int(length)}, func([]*ir.Expr) *ir.Expr { return fill })
	})
}
