package tetest

import (
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Nests is the family, beside those of Families, of the kernels that people schedule by hand since no operator has them.
const Nests = "nest"

func (d *drawer) nest() []*te.Tensor {
	dtype := d.number()
	y := pick(d, d.pairwise, d.pairwise, d.stencil, d.guardedSums)(dtype)
	return []*te.Tensor{pick(d, y, y, d.activation(y))}
}

// reducer draws a reduction whose result does not hang on rounding, given that its terms are exact.
func (d *drawer) reducer() func(te.Shape, func([]te.Expr) te.Expr) te.Expr {
	type body = func([]te.Expr) te.Expr
	return pick(d, te.Sum[body], te.Sum[body], te.Max[body], te.Min[body])
}

// pairwise draws a reduction over each pair of rows.
func (d *drawer) pairwise(dtype ndarray.DType) *te.Tensor {
	m, n, k := d.size(0, 40), d.size(0, 70), d.size(1, 50)
	a, b := d.strided(dtype, m, k), pick(d, d.weights, d.strided)(dtype, n, k)
	if d.chance(3) {
		a = d.activation(a)
	}
	reduce, bias := d.reducer(), d.weights(dtype, n)
	term := pick(d, te.Expr.Mul, te.Expr.Add, func(x, y te.Expr) te.Expr { return x.Sub(y).Mul(x.Sub(y)) })
	sideBySide := d.chance(4)
	return te.Compute("pairs", te.Shape{m, n}, func(i, j te.Expr) te.Expr {
		value := reduce(te.Shape{k}, func(r []te.Expr) te.Expr { return term(a.At(i, r[0]), b.At(j, r[0])) })
		if sideBySide {
			return value.Sub(te.Max(te.Shape{k}, func(r te.Expr) te.Expr { return b.At(j, r) }))
		}
		return value.Add(bias.At(j))
	})
}

// stencil draws a sum of neighbours, written out or as a reduction, with zeros or the nearest element past the edges.
func (d *drawer) stencil(dtype ndarray.DType) *te.Tensor {
	shape := te.Shape{d.size(1, 30), d.size(1, 70)}
	x, clamps, zero, one := d.strided(dtype, shape...), d.chance(3), te.Const(0), te.Const(1)
	at := func(i, j te.Expr) te.Expr {
		if clamps {
			return x.At(i.Max(zero).Min(shape[0].Sub(one)), j.Max(zero).Min(shape[1].Sub(one)))
		}
		return te.Select(i.Ge(zero).And(i.Lt(shape[0])).And(j.Ge(zero)).And(j.Lt(shape[1])), x.At(i, j), zero)
	}
	if d.chance(2) {
		return te.Compute("cross", shape, func(i, j te.Expr) te.Expr {
			return at(i.Sub(one), j).Add(at(i.Add(one), j)).Add(at(i, j.Sub(one))).Add(at(i, j.Add(one))).Sub(x.At(i, j))
		})
	}
	reduce, taps := d.reducer(), te.Dims(d.extent(1, 4), d.extent(1, 5))
	return te.Compute("box", shape, func(i, j te.Expr) te.Expr {
		return reduce(taps, func(r []te.Expr) te.Expr { return at(i.Add(r[0]).Sub(one), j.Add(r[1]).Sub(one)) })
	})
}

// guardedSums draws reductions that a select keeps in range, that read through indices, or that hold another.
func (d *drawer) guardedSums(dtype ndarray.DType) *te.Tensor {
	m, k := d.size(1, 40), d.size(1, 70)
	x, reduce := d.strided(dtype, m, k), d.reducer()
	switch d.IntN(4) {
	case 0:
		return te.Compute("shifted", te.Shape{m.Add(te.Const(3))}, func(i te.Expr) te.Expr {
			return te.Select(i.Lt(m), reduce(te.Shape{k}, func(r []te.Expr) te.Expr { return x.At(i, r[0]) }), te.Const(7))
		})
	case 1:
		rows := d.indices(m, d.size(0, 20), d.size(1, 9))
		return te.Compute("bags", te.Shape{rows.Dim(0), k}, func(i, j te.Expr) te.Expr {
			return reduce(te.Shape{rows.Dim(1)}, func(r []te.Expr) te.Expr {
				row := rows.At(i, r[0]).Cast(ndarray.Int64)
				return te.Select(row.Ge(te.Const(0)), x.At(row, j), te.Const(0))
			})
		})
	case 2:
		return te.Compute("triangle", te.Shape{m, k}, func(i, j te.Expr) te.Expr {
			return reduce(te.Shape{k}, func(r []te.Expr) te.Expr { return te.Select(r[0].Le(j), x.At(i, j.Sub(r[0])), te.Const(0)) })
		})
	}
	centres := d.weights(dtype, d.size(1, 17), k)
	return te.Compute("nearest", te.Shape{m}, func(i te.Expr) te.Expr {
		return te.ArgMin(centres.Dim(0), func(c te.Expr) te.Expr {
			return te.Sum(te.Shape{k}, func(r te.Expr) te.Expr {
				wide := ir.Arithmetic(dtype) // in which the sum is exact, so that ties stay ties
				return x.At(i, r).Cast(wide).Sub(centres.At(c, r).Cast(wide)).Abs()
			})
		})
	})
}
