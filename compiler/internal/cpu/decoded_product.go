package cpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// A product with a narrow B has two kernels. One row decodes in registers, at the speed of memory. More rows share
// a strip that their task decodes into its own memory, and are then as fast as with float32 weights.

// oneRowVectors is enough sums to hide the latency of adding to them, and leaves registers for their codes.
const oneRowVectors = 4

func (p *product) oneRowSchedule() schedule.Schedule {
	return schedule.Schedule{TileM: 1, TileN: oneRowVectors * p.lanes, TaskM: 1}
}

func (p *product) lowerDecoded(s schedule.Schedule) (kernels []*loop.Kernel) {
	isOneRow := ir.Le(p.m, ir.Int(1))
	if !isOneRow.Is(0) {
		kernels = append(kernels, p.lower(p.oneRowSchedule()))
		kernels[0].OnlyWhen(isOneRow)
	}
	if !isOneRow.Is(1) {
		staging := *p
		staging.staged = true
		many := staging.lower(s)
		many.Variant = true
		many.OnlyWhen(ir.Not(isOneRow))
		kernels = append(kernels, many)
	}
	return kernels
}

// multiplyOneRow sums each block's products before it scales them.
func (t tile) multiplyOneRow(sums []*ir.Expr, lane *ir.Expr) {
	k, d := t.k, t.decoding
	varying, scale := d.factored()
	decoders := make([]*decoder, t.vectors)
	for j := range decoders {
		decoders[j] = t.newDecoder(k, t.at.batch, t.columnOf(j), lane)
	}
	row := t.rowAt(ir.Int(0))
	a := ir.Substitute(ir.Substitute(t.A.Value(), row), d.terms)
	a = ir.Cast(t.element, ir.Select(d.exists, a, ir.Number(a.Type, 0)))
	k.Nest(ir.Extents(d.outer), func(outer []*ir.Expr) {
		partial := make([]*ir.Expr, len(sums))
		for j, r := range decoders {
			r.enterBlock(outer)
			partial[j] = k.Variable(t.lanes, ir.Number(t.element, 0))
		}
		t.fetchParametersAhead(decoders)
		k.For(d.inner[0].Extent, func(step *ir.Expr) {
			t.fetchAhead(decoders, step)
			for place := range d.perWord {
				at := ir.Bind(d.outer, outer).And(d.inner, []*ir.Expr{step, ir.Int(place)})
				term := k.Name(k.EvalAs(ir.Substitute(a, at), t.element, t.lanes))
				for j, r := range decoders {
					k.Set(partial[j], ir.Add(partial[j], ir.Mul(term, r.decode(varying, step, place))))
				}
			}
		})
		for j, r := range decoders {
			k.Set(sums[j], ir.Add(sums[j], ir.Mul(partial[j], ir.Substitute(scale, r.known))))
		}
	})
}

// fetchAhead asks for codes early. Decoding fills the processor's window, so that its
// own loads would be too few at a time to keep memory busy.
func (t tile) fetchAhead(decoders []*decoder, step *ir.Expr) {
	for j := 0; j < len(decoders); j += panel / t.lanes {
		at := decoders[j].known.And(t.decoding.inner, []*ir.Expr{step, ir.Int(0)})
		t.fetchPanel(t.decoding.codes, decoders[j].codes, at)
	}
}

// fetchParametersAhead does the same for a block's scales and zero points.
func (t tile) fetchParametersAhead(decoders []*decoder) {
	for j := 0; j < len(decoders); j += panel / t.lanes {
		for i, q := range t.decoding.parameters {
			t.fetchPanel(q.stored, decoders[j].parameters[i], decoders[j].known)
		}
	}
}

// fetchPanel looks a strip ahead. A long strip would push itself out of the cache, so then it looks along the same panel.
func (t tile) fetchPanel(stored *panels, from *ir.Tensor, at ir.Bindings) {
	const longStripBytes, alongPanelBytes = 96 << 10, 2 << 10
	ahead, size := ir.Mul(stored.length(), ir.Int(t.tiling.TileN/panel)), from.Type.Size()
	if ahead.Max*int64(size) > longStripBytes {
		ahead = ir.Int(alongPanelBytes / size)
	}
	t.k.Prefetch(from, ir.Add(stored.load(from, at, ir.Int(0)).Args[0], ahead), 2)
}

// blockLength returns the steps of K's first axis in one step of the decoding's first.
func (p *product) blockLength() int {
	if len(p.K) > 1 {
		return 1
	}
	return int(family.Size(p.decoding.inner).Min)
}

// newStrip returns the memory that a pass over a strip of B is decoded into: a row of TileN columns for each term.
func (p *product) newStrip(k kernel) *ir.Tensor {
	d := p.decoding
	shape := append(ir.Extents(d.outer), family.Size(d.inner), ir.Int(p.tiling.TileN))
	if p.tiling.TileK > 0 {
		shape[0] = ir.Int(p.tiling.TileK / p.blockLength())
	}
	return k.Shared(p.element, ir.Product(shape))
}

// decodeStrip fills the strip for a pass, and returns it as if it began at the first term of K.
func (p *product) decodeStrip(k kernel, strip *ir.Tensor, batch []*ir.Expr, column, pass *ir.Expr) *ir.Tensor {
	d, width := p.decoding, p.tiling.TileN
	blocks, first := d.outer[0].Extent, ir.Int(0)
	end := blocks
	if perPass := p.tiling.TileK / p.blockLength(); perPass > 0 {
		first = ir.Mul(pass, ir.Int(perPass))
		end = ir.Min(ir.Add(first, ir.Int(perPass)), blocks)
	}
	shape := append(ir.Extents(d.outer), d.inner[0].Extent, ir.Int(d.perWord), ir.Int(width))
	whole := k.Point(strip, ir.Sub(ir.Int(0), ir.Mul(first, ir.Product(shape[1:]))), ir.Bool(true), nil)
	left := ir.Mul(column, ir.Int(width))
	vectors := ir.CeilDiv(ir.Min(ir.Sub(p.n, left), ir.Int(width)), ir.Int(p.lanes))
	k.Range(ir.Int(0), vectors, ir.Int(width/p.lanes), 0, func(j *ir.Expr) {
		k.Vector(p.lanes, nil, func(lane *ir.Expr) {
			r := p.newDecoder(k, batch, ir.MulAdd(j, p.lanes, left), lane)
			k.Range(first, end, blocks, 0, func(block *ir.Expr) {
				k.Nest(ir.Extents(d.outer[1:]), func(rest []*ir.Expr) {
					outer := append([]*ir.Expr{block}, rest...)
					r.enterBlock(outer)
					k.For(d.inner[0].Extent, func(step *ir.Expr) {
						for place := range d.perWord {
							index := append(outer, step, ir.Int(place), ir.MulAdd(j, p.lanes, lane)) //nolint:gocritic // used at once
							k.Store(whole, ir.Flatten(index, shape), r.decode(d.value, step, place))
						}
					})
				})
			})
		})
	})
	return whole
}
