package cpu

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

const dotsAtOnce = 4

// dots takes each sum along a vector. The thin axes are the innermost, so that the large operand is read once.
func (l *Lowerer) dots(c *family.Contraction, thin []*ir.Expr) *loop.Kernel {
	k := c.K[0]
	factor := func(o family.Operand) *ir.Expr {
		if isAlongK(c, o) {
			return ir.Cast(c.Sum.Type, o.Load)
		}
		axes := append(slices.DeleteFunc(slices.Clone(o.Load.Free()), func(v *ir.Expr) bool { return v == k }), k)
		return ir.Cast(c.Sum.Type, ir.Load(ir.ComputeOver(o.Load.Tensor.Name, axes, o.Load), axes...))
	}
	outer := slices.DeleteFunc(slices.Concat(c.Batch, c.M, c.N), func(v *ir.Expr) bool { return slices.Contains(thin, v) })
	rows := &family.Rows{
		Tensor: c.Tensor, Outer: append(outer, thin...), Along: k, Body: c.Body, Address: c.Address(),
		Passes: []family.Pass{{Reducer: ir.Sum, Value: ir.Mul(factor(c.A), factor(c.B)), Result: c.Sum}},
	}
	if len(outer) == 0 || outer[len(outer)-1].Extent.Max < dotsAtOnce {
		return l.alongRows(rows)
	}
	large := c.A
	if !large.Uses(outer[len(outer)-1]) {
		large = c.B
	}
	return l.severalDots(rows, len(outer)-1, large.Load)
}

// severalDots takes the sums of a few neighbours along one of the outer axes together. They share their loop and their
// loads of the thin operand, and keep more of the large one on its way. Past the end of the axis, the last is repeated.
func (l *Lowerer) severalDots(r *family.Rows, axis int, large *ir.Expr) *loop.Kernel {
	k, pass, shape := l.newKernel("rows"), r.Passes[0], ir.Extents(r.Outer)
	plan, extent := k.planRows(r), shape[axis]
	shape[axis] = ir.CeilDiv(extent, ir.Int(dotsAtOnce))
	k.parallel(shape, dotsAtOnce*(ceilDiv(l.typical(r.Along.Extent), plan.lanes)+cyclesToFold), func(index []*ir.Expr) {
		shared := ir.Bind(r.Outer, index)
		delete(shared, r.Outer[axis])
		neighbours, totals := make([]ir.Bindings, dotsAtOnce), make([]*loop.Accumulator, dotsAtOnce)
		for i := range neighbours {
			position := ir.Min(ir.MulAdd(index[axis], dotsAtOnce, ir.Int(i)), ir.Sub(extent, ir.Int(1)))
			neighbours[i] = ir.Bindings{r.Outer[axis]: k.LetIndex(position, extent)}
			totals[i] = k.NewAccumulator(ir.Sum, pass.Value.Type, plan.lanes)
		}
		plan.sweep(shared, pass.Value, totals, 1, func(_ int, first *ir.Expr, at func(*ir.Expr) *ir.Expr) {
			for i, neighbour := range neighbours {
				next := shared.And([]*ir.Expr{r.Outer[axis], r.Along}, []*ir.Expr{ir.Add(neighbour[r.Outer[axis]], ir.Int(dotsAtOnce)), first})
				k.Prefetch(large.Tensor, ir.Substitute(ir.Address(large), next), 1)
				totals[i].Add(ir.Select(k.Active(), k.Let(at(ir.Substitute(pass.Value, neighbour))), ir.Sum.Identity(pass.Value.Type)), nil)
			}
		})
		for i, neighbour := range neighbours {
			at := neighbour.And([]*ir.Expr{pass.Result}, []*ir.Expr{k.Fold(ir.OpAdd, totals[i].Result())})
			maps.Copy(at, shared)
			k.Store(r.Tensor, ir.Substitute(r.Address, at), ir.Substitute(r.Body, at))
		}
	})
	return k.Kernel()
}
