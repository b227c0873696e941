package cpu

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// decoding is a constant B that stays narrow in memory: its codes, and the scales and zero points of their blocks.
type decoding struct {
	code  family.Code
	codes *panels
	// perWord codes share an element of codes, the first in the lowest bits. It is 1 for codes of a byte or more.
	perWord int
	// The terms of the sum are at each point of outer and then inner. Only inner has places within a block.
	outer, inner []*ir.Expr
	terms        ir.Bindings // K in terms of those
	exists       *ir.Expr    // a last block may reach past the end of K

	// value is an element of B in terms of variable, which stands for its code, and of the parameters' variables.
	value, variable *ir.Expr
	parameters      []parameter
}

// parameter is a part of a decoding that is the same throughout a block of one column.
type parameter struct {
	variable *ir.Expr
	stored   *panels
}

// shortestBlock is the fewest terms whose parameters are worth storing apart.
const shortestBlock = 8

// newDecoding returns nil unless B is narrower than the sum, and its parameters change seldom along K.
func (p *product) newDecoding() *decoding {
	b := p.B
	if !p.IsProduct() || !b.IsConstant() || !b.Guard.Is(1) || p.element != ndarray.Float32 || b.Load.Type.Size() >= p.element.Size() {
		return nil
	}
	d := &decoding{code: b.Code(), perWord: 1}
	d.variable = ir.NewVar("code", d.code.Value.Type)
	d.value = ir.Cast(p.element, ir.Substitute(b.Value(), ir.Bindings{d.code.Value: d.variable}))
	parts := partsWithout(d.value, d.variable, p.N)
	if !d.splitK(p.K, parts) {
		return nil
	}
	split, named := d.terms.Rewriter(), ir.Bindings{}
	for i, part := range parts {
		value := split(narrowest(part))
		named[part] = ir.NewVar("parameter", part.Type)
		steps := slices.DeleteFunc(slices.Clone(d.outer), func(v *ir.Expr) bool { return !value.Uses(v) })
		d.parameters = append(d.parameters, parameter{named[part], p.pack(1+i, packing{steps: steps, value: value})})
	}
	if d.value = split(ir.Substitute(d.value, named)); !d.exists.Is(1) && d.value.Uses(d.inner...) {
		return nil
	}
	d.codes = p.pack(0, d.packing())
	return d
}

// partsWithout returns the largest parts of e that vary along the axes and do not use the variable.
func partsWithout(e, variable *ir.Expr, axes []*ir.Expr) (parts []*ir.Expr) {
	ir.Visit(func(e *ir.Expr) bool {
		if !e.Uses(variable) && e.Uses(axes...) {
			parts = append(parts, e)
		}
		return e.Uses(variable)
	}, e)
	return parts
}

// narrowest returns e in the smallest type that holds it.
func narrowest(e *ir.Expr) *ir.Expr {
	switch {
	case e.Op == ir.OpCast && e.Type.IsFloat() && e.Args[0].Type.Size() < e.Type.Size():
		return e.Args[0]
	case e.Type.IsInt() && e.Min >= 0 && e.Max < 1<<8:
		return ir.Cast(ndarray.Uint8, e)
	case e.Type.IsInt() && e.Min >= -1<<7 && e.Max < 1<<7:
		return ir.Cast(ndarray.Int8, e)
	}
	return e
}

// splitK finds the blocks, in which no parameter changes, and the words within them.
func (d *decoding) splitK(k, parameters []*ir.Expr) bool {
	varies := func(at ir.Bindings, axes ...*ir.Expr) bool {
		return slices.ContainsFunc(parameters, func(e *ir.Expr) bool { return ir.Substitute(e, at).Uses(axes...) })
	}
	last := len(k) - 1
	if last > 0 {
		d.outer, d.inner, d.terms, d.exists = k[:last], k[last:], ir.Bindings{}, ir.Bool(true)
		return !varies(d.terms, k[last])
	}
	for _, block := range blockSizes(k[0], parameters) {
		if d.perWord = 1; d.code.Bits < 8 && block%int64(32/d.code.Bits) == 0 {
			d.perWord = 32 / d.code.Bits
		}
		d.outer = []*ir.Expr{ir.NewAxis("block", ir.CeilDiv(k[0].Extent, ir.Int(block)))}
		d.inner = ir.NewAxes("k", []*ir.Expr{ir.Int(block / int64(d.perWord)), ir.Int(d.perWord)})
		position := ir.MulAdd(d.outer[0], int(block), ir.MulAdd(d.inner[0], d.perWord, d.inner[1]))
		if d.terms, d.exists = (ir.Bindings{k[0]: position}), ir.Lt(position, k[0].Extent); !varies(d.terms, d.inner...) {
			return true
		}
	}
	return false
}

// blockSizes lists the sizes that the parameters' blocks may have, the likeliest first.
func blockSizes(k *ir.Expr, parameters []*ir.Expr) []int64 {
	const longest = 256
	depth, sizes := k.Extent.Min, map[int64]bool{}
	if !slices.ContainsFunc(parameters, func(e *ir.Expr) bool { return e.Uses(k) }) { // then blocks only divide the passes over K
		if block := depth & -depth; block >= 2*shortestBlock {
			return []int64{min(block, longest)}
		}
		return []int64{2 * shortestBlock}
	}
	for block := int64(shortestBlock); block <= longest; block *= 2 {
		sizes[block] = true
	}
	for _, division := range ir.Find(ir.OpFloorDiv, parameters...) {
		if block, fixed := division.Args[1].Int(); fixed && block >= shortestBlock && block <= depth && division.Args[0] == k {
			sizes[block] = true
		}
	}
	descending := slices.Sorted(maps.Keys(sizes))
	slices.Reverse(descending)
	return descending
}

// isSigned reports whether the codes are stored in two's complement. Others are stored less their least value.
func (d *decoding) isSigned() bool { return d.code.Value.Min == -1<<(d.bits()-1) }

func (d *decoding) bits() int {
	if d.perWord > 1 {
		return d.code.Bits
	}
	return max(d.code.Bits, 8)
}

// isRaw reports whether the codes are stored as they are loaded.
func (d *decoding) isRaw() bool { return d.code.Value.Op == ir.OpLoad }

func (d *decoding) packing() packing {
	code := ir.Substitute(d.code.Value, d.terms)
	switch {
	case d.isRaw():
	case d.isSigned():
		code = ir.Cast(ndarray.Int8, code)
	default:
		code = ir.Cast(ndarray.Uint8, ir.Sub(code, ir.Number(code.Type, d.code.Value.Min)))
	}
	code = ir.Select(d.exists, code, ir.Number(code.Type, 0))
	steps := slices.Concat(d.outer, d.inner)
	if d.perWord == 1 {
		return packing{steps: steps, value: code}
	}
	last, joined := len(steps)-1, ir.Number(word, 0)
	for place := range d.perWord {
		bits := ir.And(ir.Cast(word, ir.Substitute(code, ir.Bindings{steps[last]: ir.Int(place)})), ir.Number(word, 1<<d.bits()-1))
		joined = ir.Or(ir.Binary(ir.OpShl, bits, ir.Number(word, int64(place*d.bits()))), joined)
	}
	return packing{steps: steps[:last], value: joined}
}

// unpack returns the code at a place in a stored element.
func (d *decoding) unpack(stored, place *ir.Expr) *ir.Expr {
	if d.isRaw() {
		return stored
	}
	number := func(n int) *ir.Expr { return ir.Number(word, int64(n)) }
	code, below := ir.Cast(word, stored), ir.Cast(word, ir.Mul(place, ir.Int(d.bits())))
	switch {
	case d.perWord > 1 && d.isSigned():
		code = ir.Binary(ir.OpShr, ir.Binary(ir.OpShl, code, ir.Sub(number(32-d.bits()), below)), number(32-d.bits()))
	case d.perWord > 1:
		code = ir.And(ir.Binary(ir.OpShr, code, below), number(1<<d.bits()-1))
	}
	if !d.isSigned() {
		code = ir.Add(code, number(int(d.code.Value.Min)))
	}
	return ir.Cast(d.variable.Type, code)
}

// codeAt returns the code of a term and a column, where K has one axis.
func (d *decoding) codeAt(k, column *ir.Expr) *ir.Expr {
	at := family.Merged(slices.Concat(d.outer, d.inner), k)
	return d.unpack(d.codes.element(at, column), at[d.inner[1]])
}

// factored splits value into a product whose second factor is the same throughout a block.
func (d *decoding) factored() (varying, scale *ir.Expr) {
	if d.value.Op == ir.OpMul {
		for i, factor := range d.value.Args {
			if !factor.Uses(d.variable) && !factor.Uses(d.inner...) {
				return d.value.Args[1-i], factor
			}
		}
	}
	return d.value, ir.Float(d.value.Type, 1)
}

// decoder reads one vector of columns.
type decoder struct {
	decoding   *decoding
	k          kernel
	lane       *ir.Expr
	codes      *ir.Tensor
	parameters []*ir.Tensor
	known      ir.Bindings // the batch, the block and its parameters
}

func (p *product) newDecoder(k kernel, batch []*ir.Expr, column, lane *ir.Expr) *decoder {
	d := p.decoding
	return &decoder{
		decoding: d, k: k, lane: lane, known: ir.Bind(p.Batch, batch), codes: d.codes.point(k, batch, column),
		parameters: ir.Map(d.parameters, func(q parameter) *ir.Tensor { return q.stored.point(k, batch, column) }),
	}
}

// enterBlock loads the parameters at a point of the outer axes.
func (r *decoder) enterBlock(outer []*ir.Expr) {
	r.known = r.known.And(r.decoding.outer, outer)
	for i, q := range r.decoding.parameters {
		r.known[q.variable] = r.k.Let(ir.Cast(q.variable.Type, q.stored.load(r.parameters[i], r.known, r.lane)))
	}
}

// decode returns e, a part of the decoding's value, for the code at a place in a step of the block.
func (r *decoder) decode(e, step *ir.Expr, place int) *ir.Expr {
	d := r.decoding
	at := r.known.And(d.inner, []*ir.Expr{step, ir.Int(place)})
	at[d.variable] = d.unpack(d.codes.load(r.codes, at, r.lane), ir.Int(place))
	return ir.Substitute(e, at)
}
