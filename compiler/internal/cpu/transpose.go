package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// transposedOperand finds a load, perhaps padded, that the lanes would have to gather although it is consecutive
// along another axis.
func (l *Lowerer) transposedOperand(n *nest, lanes int) (operand, along *ir.Expr) {
	value := n.stores[0].value
	if len(n.stores) > 1 || value.HasReduce() || lanes < 4 {
		return nil, nil
	}
	ir.Visit(func(e *ir.Expr) bool {
		o, ok := family.AsOperand(e)
		if !ok || operand != nil {
			return operand == nil && e.Op != ir.OpSelect && e.Op != ir.OpLoad
		}
		stride := family.Stride(o.Address(), n.inner())
		at := slices.IndexFunc(n.axes, func(v *ir.Expr) bool { return family.Stride(o.Address(), v).Is(1) })
		if at >= 0 && stride.Max > loop.MaxShuffledStride && o.Load.Type.Size() == 4 && e.Type == o.Load.Type && 2*l.typical(n.axes[at].Extent) >= lanes {
			operand, along = e, n.axes[at]
		}
		return false
	}, value)
	return operand, along
}

// transpose emits a nest in square blocks. It loads the operand's vectors along one axis, and shuffles them into
// vectors along the last.
func (k kernel) transpose(n *nest, operand, along *ir.Expr, lanes int) {
	inner, side := n.inner(), ir.Int(lanes)
	outer := slices.DeleteFunc(slices.Clone(n.axes), func(v *ir.Expr) bool { return v == along || v == inner })
	// The shorter side is the inner loop, so that few streams are open at once.
	sides := []*ir.Expr{along, inner}
	if k.lowerer.typical(along.Extent) < k.lowerer.typical(inner.Extent) {
		sides[0], sides[1] = inner, along
	}
	shape := append(ir.Extents(outer), ir.CeilDiv(sides[0].Extent, side), ir.CeilDiv(sides[1].Extent, side))
	k.parallel(shape, lanes*(6+k.lowerer.cycles(n.values()...)), func(index []*ir.Expr) {
		corner := ir.Bind(sides, ir.Map(index[len(outer):], func(block *ir.Expr) *ir.Expr { return ir.Mul(block, side) }))
		corner = corner.And(outer, index)
		k.fetchNextSquare(n, operand, along, lanes, corner.And(sides[:1], []*ir.Expr{ir.Add(corner[sides[0]], side)}))
		k.transposeBlock(n, operand, along, lanes, corner)
	})
}

// transposeBlock emits the square that starts where corner binds the nest's axes.
func (k kernel) transposeBlock(n *nest, operand, along *ir.Expr, lanes int, corner ir.Bindings) {
	inner, side := n.inner(), ir.Int(lanes)
	at := func(i, j *ir.Expr) ir.Bindings {
		return corner.And([]*ir.Expr{along, inner}, []*ir.Expr{i, j})
	}
	block := k.Private(operand.Type, lanes, lanes)
	k.wholeOrRagged(corner[along], along.Extent, lanes, func(active *ir.Expr) {
		k.transposeInto(block, active, func(j int, lane *ir.Expr) *ir.Expr {
			column := ir.Min(ir.Add(corner[inner], ir.Int(j)), ir.Sub(inner.Extent, ir.Int(1)))
			return ir.Substitute(operand, at(ir.Add(corner[along], lane), column))
		})
	})
	k.vector(corner[inner], inner.Extent, lanes, func(lane *ir.Expr) {
		k.Range(ir.Int(0), ir.Min(ir.Sub(along.Extent, corner[along]), side), side, 0, func(i *ir.Expr) {
			bindings := at(ir.Add(corner[along], i), ir.Add(corner[inner], lane))
			bindings[operand] = ir.Load(block, i, lane)
			k.store(n.tensor, n.stores[0], bindings.Rewriter())
		})
	})
}

// transposedSquare returns a private array whose columns are the given vectors, of which so many lanes are active.
func (k kernel) transposedSquare(dtype ndarray.DType, lanes int, active *ir.Expr, vector func(i int, lane *ir.Expr) *ir.Expr) *ir.Tensor {
	square := k.Private(dtype, lanes, lanes)
	k.transposeInto(square, active, vector)
	return square
}

func (k kernel) transposeInto(square *ir.Tensor, active *ir.Expr, vector func(i int, lane *ir.Expr) *ir.Expr) {
	lanes := int(square.Shape[0].Min)
	k.Vector(lanes, active, func(lane *ir.Expr) {
		vectors := make([]*loop.Value, lanes)
		for i := range vectors {
			vectors[i] = k.EvalAs(vector(i, lane), square.Type, lanes)
		}
		k.Vector(lanes, nil, func(lane *ir.Expr) {
			for i, row := range k.transposeVectors(vectors) {
				k.Write(square, ir.Add(ir.Int(i*lanes), lane), row)
			}
		})
	})
}

// transposeVectors swaps the corners of ever larger blocks.
func (k kernel) transposeVectors(rows []*loop.Value) []*loop.Value {
	n := len(rows)
	for size := 1; size < n; size *= 2 {
		low, high := make([]int, n), make([]int, n)
		for lane := range n {
			if low[lane] = lane; lane&size != 0 {
				low[lane] = n + lane - size
			}
			high[lane] = low[lane] + size
		}
		for i := range rows {
			if i&size == 0 {
				rows[i], rows[i+size] = k.Shuffle(rows[i], rows[i+size], low), k.Shuffle(rows[i], rows[i+size], high)
			}
		}
	}
	return rows
}
