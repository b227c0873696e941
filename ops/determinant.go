package ops

import (
	"github.com/trivet/trivet/te"
)

// maxDeterminant bounds the side of a matrix, since each step of its elimination is a kernel.
const maxDeterminant = 256

// Determinant reduces x [..., n, n] to [...], by Gaussian elimination with partial pivoting. The side n must be a
// constant, of at most 256.
func Determinant(x *te.Tensor) *te.Tensor {
	b := begin("Determinant", x)
	if !b.minRank(x, 2, "the input") || !b.float(x) {
		return b.failed()
	}
	side := b.constant(b.equal(x.Dim(-1), x.Dim(-2), "the sides of the matrix"), "the side of the matrix")
	if !b.check(side <= maxDeterminant, "the side of the matrix is %d, and the limit %d", side, maxDeterminant) {
		return b.failed()
	}
	batch := x.Shape()[:x.Rank()-2]
	rest := Reshape(Cast(x, wideType(x.DType())), te.Shape{product(batch), te.Const(side), te.Const(side)})
	result := te.Compute(b.name, te.Shape{product(batch)}, func(te.Expr) te.Expr { return one.Cast(wideType(x.DType())) })
	for left := side; left > 0 && rest.Err() == nil; left-- {
		var factor *te.Tensor
		factor, rest = eliminate(rest, te.Const(left))
		result = Map(te.Expr.Mul, result, factor)
	}
	b.adopt(rest.Err())
	return b.finish(Cast(Reshape(result, batch), x.DType()))
}

// eliminate clears the first column of each matrix. Its determinant is factor times that of the rest.
func eliminate(matrices *te.Tensor, side te.Expr) (factor, rest *te.Tensor) {
	count := te.Shape{matrices.Dim(0)}
	pivotRows := te.Compute("Determinant.pivot", count, func(m te.Expr) te.Expr {
		return te.ArgMax(side, func(row te.Expr) te.Expr { return matrices.At(m, row, zero).Abs() })
	})
	pivot := func(m, column te.Expr) te.Expr { return matrices.At(m, pivotRows.At(m), column) }
	factor = te.Compute("Determinant.factor", count, func(m te.Expr) te.Expr {
		return te.Select(pivotRows.At(m).Eq(zero), pivot(m, zero), pivot(m, zero).Neg())
	})
	rest = te.Compute("Determinant.rest", append(count, side.Sub(one), side.Sub(one)), func(m, i, j te.Expr) te.Expr {
		swapped := func(column te.Expr) te.Expr {
			return te.Select(pivotRows.At(m).Eq(i.Add(one)), matrices.At(m, zero, column), matrices.At(m, i.Add(one), column))
		}
		multiple := te.Select(pivot(m, zero).Eq(zero), zero, swapped(zero).Div(pivot(m, zero)))
		return swapped(j.Add(one)).Sub(multiple.Mul(pivot(m, j.Add(one))))
	})
	return factor, rest.Materialize()
}
