package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// panel is the number of columns that lie together in a packed B. It is the same for every vector width, so that all
// the variants in a module share their weights.
const panel = 16

// panels is B, or something that goes with its columns, as [Batch..., panels, steps..., panel]. A last axis, if there
// is one more, holds the terms that share a word.
type panels struct {
	tensor  *ir.Tensor
	batches int
	steps   []*ir.Expr // the axes that it varies along
}

// packing describes the panels to make.
type packing struct {
	steps []*ir.Expr
	word  *ir.Expr // the axis within a word, or nil
	value *ir.Expr // in terms of those, Batch and N
	spare int      // panels of zeros at the end
}

// pack makes panels, or finds those that another variant made. part tells apart those of one product.
func (p *product) pack(part int, how packing) *panels {
	within := []*ir.Expr{ir.NewAxis("n", ir.Int(panel))}
	if how.word != nil {
		within = append(within, how.word)
	}
	number := ir.NewAxis("panel", ir.Add(ir.CeilDiv(p.n, ir.Int(panel)), ir.Int(how.spare)))
	batches := len(p.Batch)
	for p.B.IsConstant() && batches > 0 && !p.B.Uses(p.Batch[batches-1]) { // images share their weights
		batches--
	}
	axes := slices.Concat(p.Batch[:batches], []*ir.Expr{number}, how.steps, within)
	key := copyKey{load: p.B.Load, tensor: p.Tensor, part: part, dtype: how.value.Type}
	tensor := p.lowerer.copies.get(key, func() *ir.Tensor {
		column := ir.MulAdd(number, panel, within[0])
		value := ir.Select(ir.Lt(column, p.n), ir.Substitute(how.value, family.Merged(p.N, column)), ir.Number(how.value.Type, 0))
		packed := ir.ComputeOver(p.B.Load.Tensor.Name, axes, value)
		if how.word != nil && !packed.IsConstant() {
			return inWords(packed)
		}
		return packed
	})
	return &panels{tensor, batches, how.steps}
}

// length returns the elements in one panel.
func (p *panels) length() *ir.Expr { return ir.Product(p.tensor.Shape[p.batches+1:]) }

// origin returns the offset at which a column starts.
func (p *panels) origin(batch []*ir.Expr, column *ir.Expr) *ir.Expr {
	index := slices.Repeat([]*ir.Expr{ir.Int(0)}, len(p.tensor.Shape))
	copy(index, batch[:p.batches])
	index[p.batches], index[p.batches+1+len(p.steps)] = ir.FloorDiv(column, ir.Int(panel)), ir.Mod(column, ir.Int(panel))
	return ir.Flatten(index, p.tensor.Shape)
}

// point returns the memory from a column on, with one element for each column.
func (p *panels) point(k kernel, batch []*ir.Expr, column *ir.Expr) *ir.Tensor {
	start := k.Point(p.tensor, p.origin(batch, column), ir.Bool(true), nil)
	if hasWords := len(p.tensor.Shape) > p.batches+len(p.steps)+2; hasWords {
		return k.As(word, start)
	}
	return start
}

// load returns a lane's element at a step, from what point returned.
func (p *panels) load(start *ir.Tensor, at ir.Bindings, lane *ir.Expr) *ir.Expr {
	step := ir.Flatten(ir.Map(p.steps, at.Rewriter()), ir.Extents(p.steps))
	return ir.Load(start, ir.MulAdd(step, panel, lane))
}

// element returns the one at a step and a column, where there are no batches and no words.
func (p *panels) element(at ir.Bindings, column *ir.Expr) *ir.Expr {
	number, within := ir.FloorDiv(column, ir.Int(panel)), ir.Mod(column, ir.Int(panel))
	return ir.Load(p.tensor, slices.Concat([]*ir.Expr{number}, ir.Map(p.steps, at.Rewriter()), []*ir.Expr{within})...)
}

// packedCodes is for family.ThroughWeights.
func (l *Lowerer) packedCodes(t *ir.Tensor) family.CodeAt {
	p := l.asProduct(t)
	switch {
	case p == nil || p.dot != nil:
	case p.decoding != nil:
		return p.decoding.codeAt
	case p.B.Value() == p.B.Load && p.B.Load.Type == p.element:
		return func(k, column *ir.Expr) *ir.Expr { return p.packed.element(ir.Bindings{p.K[0]: k}, column) }
	}
	return nil
}
