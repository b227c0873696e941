package ops

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

var (
	zero = te.Const(0)
	one  = te.Const(1)
	two  = te.Const(2)
)

// truth returns a condition's value, if it is the same for all sizes.
func truth(condition te.Expr) (holds, known bool) {
	n, known := condition.Int()
	return n == 1, known
}

func proved(condition te.Expr) bool {
	holds, known := truth(condition)
	return known && holds
}

func isConstant(e te.Expr) bool {
	_, ok := e.Int()
	return ok
}

func is(e te.Expr, want int) bool {
	n, ok := e.Int()
	return ok && n == want
}

// plainer picks between two sizes that are known to be equal.
func plainer(x, y te.Expr) te.Expr {
	if !isConstant(x) && (isConstant(y) || len(y.String()) < len(x.String())) {
		return y
	}
	return x
}

func product(sizes []te.Expr) te.Expr {
	total := one
	for _, size := range sizes {
		total = total.Mul(size)
	}
	return total
}

func ceilDiv(a, b te.Expr) te.Expr { return a.Add(b).Sub(one).FloorDiv(b) }

func clamp(e, low, high te.Expr) te.Expr { return e.Max(low).Min(high) }

func within(i, extent te.Expr) te.Expr { return i.Ge(zero).And(i.Lt(extent)) }

// fromEnd turns an index of any integer type into a position, counting a negative one from the end.
func fromEnd(i, extent te.Expr) te.Expr {
	i = i.Cast(ndarray.Int64)
	return te.Select(i.Lt(zero), i.Add(extent), i)
}

// ravel is the row-major position of index in shape, and unravel its inverse.
func ravel(index, shape []te.Expr) te.Expr {
	position := zero
	for axis, i := range index {
		position = position.Mul(shape[axis]).Add(i)
	}
	return position
}

func unravel(position te.Expr, shape []te.Expr) []te.Expr {
	index := make([]te.Expr, len(shape))
	for axis := range shape {
		index[axis] = position.FloorDiv(product(shape[axis+1:]))
		if axis > 0 {
			index[axis] = index[axis].Mod(shape[axis])
		}
	}
	return index
}

// The helpers below edit a copy of an index or a shape.

func with(list []te.Expr, axis int, e te.Expr) []te.Expr {
	list = slices.Clone(list)
	list[axis] = e
	return list
}

func without(list []te.Expr, axis int) []te.Expr { return slices.Concat(list[:axis], list[axis+1:]) }

func inserted(list []te.Expr, axis int, es ...te.Expr) []te.Expr {
	return slices.Concat(list[:axis], es, list[axis:])
}

// pick returns the entries whose mark is want.
func pick(list []te.Expr, marks []bool, want bool) []te.Expr {
	var picked []te.Expr
	for axis, e := range list {
		if marks[axis] == want {
			picked = append(picked, e)
		}
	}
	return picked
}

// interleave undoes pick.
func interleave(marks []bool, marked, unmarked []te.Expr) []te.Expr {
	list := make([]te.Expr, len(marks))
	for axis, mark := range marks {
		if mark {
			list[axis], marked = marked[0], marked[1:]
		} else {
			list[axis], unmarked = unmarked[0], unmarked[1:]
		}
	}
	return list
}

// wideType is the type that arithmetic on dtype runs in.
func wideType(dtype ndarray.DType) ndarray.DType {
	if dtype == ndarray.Float16 || dtype == ndarray.BFloat16 {
		return ndarray.Float32
	}
	return dtype
}

func wide(e te.Expr) te.Expr { return e.Cast(wideType(e.DType())) }

// realType is the type for arithmetic on dtype that needs fractions.
func realType(dtype ndarray.DType) ndarray.DType {
	if dtype == ndarray.Float64 || dtype.IsInt() && dtype.Size() >= 4 {
		return ndarray.Float64
	}
	return ndarray.Float32
}

// lowest is the value of dtype that no other is below.
func lowest(dtype ndarray.DType) te.Expr {
	switch {
	case dtype.IsFloat():
		return te.Const(math.Inf(-1)).Cast(dtype)
	case dtype.IsInt() && !dtype.IsUnsigned():
		return te.Const(int64(-1) << (8*dtype.Size() - 1)).Cast(dtype)
	}
	return zero.Cast(dtype)
}
