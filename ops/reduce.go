package ops

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// fold is te.Sum or one of its kin.
type fold func(shape te.Shape, element func(index []te.Expr) te.Expr) te.Expr

var (
	foldSum  fold = te.Sum[func([]te.Expr) te.Expr]
	foldProd fold = te.Prod[func([]te.Expr) te.Expr]
	foldMax  fold = te.Max[func([]te.Expr) te.Expr]
	foldMin  fold = te.Min[func([]te.Expr) te.Expr]
)

// rows views a tensor's shape as rows: the marked axes run along a row, and the others number the rows.
type rows struct {
	shape te.Shape
	along []bool
}

func (b *builder) rows(x *te.Tensor, axes ...int) rows {
	if !b.ok() {
		return rows{}
	}
	return rows{x.Shape(), b.axisSet(axes, x.Rank())}
}

// reduce folds each row to one element.
func (r rows) reduce(name string, f fold, element func(index []te.Expr) te.Expr) *te.Tensor {
	return te.Compute(name, pick(r.shape, r.along, false), func(row []te.Expr) te.Expr {
		if !slices.Contains(r.along, true) {
			return element(row)
		}
		return f(pick(r.shape, r.along, true), func(k []te.Expr) te.Expr { return element(interleave(r.along, k, row)) })
	})
}

// of reads a reduced tensor at the row that index lies in.
func (r rows) of(reduced *te.Tensor, index []te.Expr) te.Expr {
	return reduced.At(pick(index, r.along, false)...)
}

func (r rows) length() te.Expr { return product(pick(r.shape, r.along, true)) }

// mean averages each row of wide elements.
func (r rows) mean(name string, element func(index []te.Expr) te.Expr) *te.Tensor {
	return Map(func(sum te.Expr) te.Expr { return sum.Div(r.length().Cast(sum.DType())) }, r.reduce(name, foldSum, element))
}

func wideAt(x *te.Tensor) func(index []te.Expr) te.Expr {
	return func(index []te.Expr) te.Expr { return wide(x.At(index...)) }
}

func reduce(name string, f fold, x *te.Tensor, axes []int) *te.Tensor {
	b := begin(name, x)
	r := b.rows(x, axes...)
	if !b.ok() {
		return b.failed()
	}
	return r.reduce(name, f, func(index []te.Expr) te.Expr { return x.At(index...) })
}

// Sum adds along the listed axes, and removes them. As in every reduction here, no axes means none, and
// [Unsqueeze] with the same axes puts them back.
func Sum(x *te.Tensor, axes ...int) *te.Tensor { return reduce("Sum", foldSum, x, axes) }

// Prod multiplies along the listed axes.
func Prod(x *te.Tensor, axes ...int) *te.Tensor { return reduce("Prod", foldProd, x, axes) }

// Max takes the largest element along the listed axes; of bools, whether any is true.
func Max(x *te.Tensor, axes ...int) *te.Tensor { return reduce("Max", foldMax, x, axes) }

// Min takes the smallest element along the listed axes; of bools, whether all are true.
func Min(x *te.Tensor, axes ...int) *te.Tensor { return reduce("Min", foldMin, x, axes) }

// Mean averages along the listed axes. A mean of integers is rounded towards zero, and never overflows.
func Mean(x *te.Tensor, axes ...int) *te.Tensor {
	b := begin("Mean", x)
	r := b.rows(x, axes...)
	if !b.ok() {
		return b.failed()
	}
	if x.DType().IsInt() {
		return b.integerMean(x, r)
	}
	return Cast(r.mean("Mean", wideAt(x)), x.DType())
}

// integerMean sums in 64 bits. Elements that wide are summed as two halves, which are divided in turn.
func (b *builder) integerMean(x *te.Tensor, r rows) *te.Tensor {
	const halfWidth = 32
	dtype, length := x.DType(), r.length()
	if dtype.Size() >= 4 {
		b.require(length.Le(te.Const(1<<(halfWidth-1))), "a mean of %v takes at most 2^31 elements, not %v", dtype, length)
	}
	sum := func(part func(te.Expr) te.Expr) *te.Tensor {
		return r.reduce(b.name, foldSum, func(index []te.Expr) te.Expr { return part(x.At(index...)).Cast(ndarray.Int64) })
	}
	if dtype.Size() < 8 {
		return b.finish(Map(func(total te.Expr) te.Expr { return total.Div(length).Cast(dtype) }, sum(unchanged)))
	}
	shift := te.Const(halfWidth)
	highs := sum(func(e te.Expr) te.Expr { return e.Shr(shift) })
	lows := sum(func(e te.Expr) te.Expr { return e.And(te.Const(1<<halfWidth - 1)) })
	return b.finish(Map(func(high, low te.Expr) te.Expr {
		rest := high.Mod(length).Cast(ndarray.Uint64).Shl(shift).Add(low.Cast(ndarray.Uint64))
		count := length.Cast(ndarray.Uint64)
		floor := high.FloorDiv(length).Cast(dtype).Shl(shift).Add(rest.Div(count).Cast(dtype))
		return floor.Add(floor.Lt(zero).And(rest.Rem(count).Ne(zero)).Cast(dtype))
	}, highs, lows))
}

// Norm is (Σ|x|ᵖ)^(1/p) along the listed axes.
func Norm(x *te.Tensor, p int, axes ...int) *te.Tensor {
	b := begin("Norm", x)
	r := b.rows(x, axes...)
	if !b.check(p > 0, "p is %d", p) {
		return b.failed()
	}
	sum := r.reduce("Norm", foldSum, func(index []te.Expr) te.Expr { return normTerm(x.At(index...), p) })
	return Map(func(sum te.Expr) te.Expr { return normRoot(sum, p).Cast(x.DType()) }, sum)
}

func normTerm(e te.Expr, p int) te.Expr {
	if p == 1 {
		return wide(e).Abs()
	}
	if e = e.Cast(realType(e.DType())); p == 2 {
		return e.Mul(e)
	}
	return e.Abs().Pow(te.Const(p))
}

func normRoot(sum te.Expr, p int) te.Expr {
	switch p {
	case 1:
		return sum
	case 2:
		return sum.Sqrt()
	}
	return sum.Pow(te.Const(1 / float64(p)))
}

// LogSumExp is ln Σeˣ along the listed axes, computed without overflow.
func LogSumExp(x *te.Tensor, axes ...int) *te.Tensor {
	b := begin("LogSumExp", x)
	r := b.rows(x, axes...)
	if !b.ok() {
		return b.failed()
	}
	dtype := x.DType()
	x = Cast(x, realType(dtype))
	shift := Map(finiteOrZero, Max(x, axes...))
	sum := r.reduce("LogSumExp", foldSum, func(index []te.Expr) te.Expr {
		return x.At(index...).Sub(r.of(shift, index)).Exp()
	})
	return Map(func(sum, shift te.Expr) te.Expr { return sum.Log().Add(shift).Cast(dtype) }, sum, shift)
}

func finiteOrZero(e te.Expr) te.Expr { return te.Select(e.Abs().Neg().Gt(lowest(e.DType())), e, zero) }

// ArgMax is the int64 position of the first largest element along an axis, which it removes.
func ArgMax(x *te.Tensor, axis int) *te.Tensor { return argExtreme("ArgMax", te.ArgMax, x, axis) }

// ArgMin is the int64 position of the first smallest element along an axis, which it removes.
func ArgMin(x *te.Tensor, axis int) *te.Tensor { return argExtreme("ArgMin", te.ArgMin, x, axis) }

func argExtreme(name string, find func(te.Expr, func(te.Expr) te.Expr) te.Expr, x *te.Tensor, axis int) *te.Tensor {
	b := begin(name, x)
	if !b.axis(&axis, x) {
		return b.failed()
	}
	b.require(x.Dim(axis).Gt(zero), "axis %d is empty", axis)
	return b.compute(without(x.Shape(), axis), func(row []te.Expr) te.Expr {
		return find(x.Dim(axis), func(k te.Expr) te.Expr { return x.At(inserted(row, axis, k)...) })
	})
}

// TopKOptions configures [TopK].
type TopKOptions struct {
	Smallest bool // take the smallest elements, in rising order
}

// TopK returns the k largest elements along an axis in falling order, and their int64 positions. Of equal
// elements, the earlier comes first.
func TopK(x *te.Tensor, k te.Expr, axis int, o TopKOptions) (values, indices *te.Tensor) {
	b := begin("TopK", x)
	if b.axis(&axis, x) {
		b.require(k.Ge(zero).And(k.Le(x.Dim(axis))), "k is %v, but the axis has %v elements", k, x.Dim(axis))
	}
	if !b.ok() {
		return b.failed(), b.failed()
	}
	indices = narrow(b.finish(te.ArgSort("TopK", x, axis, !o.Smallest)), axis, zero, k)
	return GatherElements(x, indices, axis), indices
}

// CumulativeOptions configures [CumSum] and [CumProd].
type CumulativeOptions struct {
	Exclusive bool // leave each element out of its own total
	Reverse   bool // start from the end
}

// CumSum is the running sum along an axis.
func CumSum(x *te.Tensor, axis int, o CumulativeOptions) *te.Tensor {
	return cumulative("CumSum", te.Expr.Add, zero, x, axis, o)
}

// CumProd is the running product along an axis.
func CumProd(x *te.Tensor, axis int, o CumulativeOptions) *te.Tensor {
	return cumulative("CumProd", te.Expr.Mul, one, x, axis, o)
}

func cumulative(
	name string, combine func(a, b te.Expr) te.Expr, identity te.Expr, x *te.Tensor, axis int, o CumulativeOptions,
) *te.Tensor {
	b := begin(name, x)
	if !b.axis(&axis, x) || !b.check(x.DType() != ndarray.Bool, "the input is bool, want numbers") {
		return b.failed()
	}
	if o.Reverse {
		x = flip(x, axis)
	}
	dtype := wideType(x.DType())
	totals := te.Scan(name, dtype, x.Shape(), axis, func(index []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
		previous := index[axis].Sub(one)
		first, term := identity.Cast(dtype), wideAt(x)(index)
		if o.Exclusive {
			term = wideAt(x)(with(index, axis, previous))
		} else {
			first = term
		}
		return te.Select(previous.Lt(zero), first, combine(earlier(previous), term))
	})
	if o.Reverse {
		totals = flip(totals, axis)
	}
	return Cast(totals, x.DType())
}
