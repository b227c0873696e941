package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// fillsSquares reports whether there are enough rows, of a narrow enough type, for shortRows.
func fillsSquares(r *family.Rows) bool {
	const fewestRows = 4
	return len(r.Outer) > 0 && r.Outer[len(r.Outer)-1].Extent.Max >= fewestRows && r.Tensor.Type.Size() <= word.Size()
}

// shortRows takes rows that each fit in a vector. It transposes a square of them, so that each lane then has a row to itself.
func (l *Lowerer) shortRows(r *family.Rows, lanes int) *loop.Kernel {
	const cyclesToTranspose = 10 // for each row
	k, last, values := l.newKernel("rows"), len(r.Outer)-1, valuesOf(r)
	shape, row, length := ir.Extents(r.Outer), r.Outer[last], r.Along.Extent
	shape[last] = ir.CeilDiv(row.Extent, ir.Int(lanes))
	k.parallel(shape, lanes*(cyclesToTranspose+l.cycles(values...)), func(index []*ir.Expr) {
		first, outer := ir.Mul(index[last], ir.Int(lanes)), ir.Bind(r.Outer, index)
		count := k.LetIndex(ir.Min(ir.Sub(row.Extent, first), ir.Int(lanes)), ir.Int(lanes+1))
		at := func(i, along *ir.Expr) ir.Bindings {
			return outer.And([]*ir.Expr{row, r.Along}, []*ir.Expr{ir.Add(first, i), along})
		}
		squares, loads := []*ir.Tensor{}, slices.DeleteFunc(family.Unguarded(values...), func(e *ir.Expr) bool { return !e.Uses(row) || !e.Uses(r.Along) || e.HasCheck() || e.Type.Size() > 4 })
		for _, load := range loads {
			squares = append(squares, k.transposedSquare(ir.Arithmetic(load.Type), lanes, length, func(i int, lane *ir.Expr) *ir.Expr {
				return ir.Substitute(load, at(ir.Min(ir.Int(i), ir.Sub(count, ir.Int(1))), lane))
			}))
		}
		results := k.Private(ir.Arithmetic(r.Tensor.Type), lanes, lanes)
		k.Vector(lanes, count, func(lane *ir.Expr) {
			known := ir.Bindings{}
			element := func(e, along *ir.Expr) *ir.Expr {
				place := at(lane, along)
				for i, load := range loads {
					place[load] = ir.Cast(load.Type, k.unmasked(ir.Load(squares[i], along, lane), lanes))
				}
				return ir.Substitute(ir.Substitute(e, place), known)
			}
			for _, pass := range r.Passes {
				total := k.NewAccumulator(pass.Reducer, pass.Value.Type, lanes)
				k.Range(ir.Int(0), length, ir.Int(lanes), 1, func(i *ir.Expr) { total.Add(element(pass.Value, i), i) })
				known[pass.Result] = k.Let(total.Result())
			}
			body := ir.Substitute(r.Body, known)
			if !r.Spreads {
				k.Store(r.Tensor, ir.Substitute(r.Address, at(lane, ir.Int(0))), ir.Substitute(body, at(lane, ir.Int(0))))
				return
			}
			k.Range(ir.Int(0), length, ir.Int(lanes), 1, func(i *ir.Expr) {
				value := k.Let(element(body, i))
				k.Vector(lanes, nil, func(lane *ir.Expr) { k.Store(results, ir.MulAdd(i, lanes, lane), value) })
			})
		})
		if r.Spreads {
			rows := k.transposedSquare(results.Type, lanes, nil, func(i int, lane *ir.Expr) *ir.Expr { return ir.Load(results, ir.Int(i), lane) })
			k.Range(ir.Int(0), count, ir.Int(lanes), 0, func(i *ir.Expr) {
				k.Vector(lanes, length, func(lane *ir.Expr) { k.Store(r.Tensor, ir.Substitute(r.Address, at(i, lane)), ir.Load(rows, i, lane)) })
			})
		}
	})
	return k.Kernel()
}

// unmasked evaluates a load in all the lanes, active or not.
func (k kernel) unmasked(load *ir.Expr, lanes int) (value *ir.Expr) {
	k.Vector(lanes, nil, func(*ir.Expr) { value = k.Let(load) })
	return value
}
