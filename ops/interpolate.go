package ops

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Interpolation says how to read between elements.
type Interpolation int

// The interpolations.
const (
	Linear Interpolation = iota
	Nearest
	Cubic
)

// filter weighs the elements around a coordinate.
type filter struct {
	Interpolation
	cubicA float64
}

func (b *builder) filter(kind Interpolation, cubicA float64) filter {
	b.check(kind >= Linear && kind <= Cubic, "unknown interpolation %d", kind)
	if cubicA == 0 {
		cubicA = -0.75
	}
	return filter{kind, cubicA}
}

// radius is the distance at which weights reach zero.
func (f filter) radius() te.Expr {
	if f.Interpolation == Cubic {
		return two
	}
	return one
}

func (f filter) weight(distance te.Expr) te.Expr {
	d := distance.Abs()
	if f.Interpolation != Cubic {
		return one.Sub(d).Max(zero)
	}
	// Keys' cubic convolution kernel.
	a := te.Const(f.cubicA)
	near := d.Mul(te.Const(f.cubicA + 2)).Sub(te.Const(f.cubicA + 3)).Mul(d).Mul(d).Add(one)
	far := d.Sub(one).Mul(d.Sub(two)).Mul(d.Sub(two)).Mul(a)
	return te.Select(d.Le(one), near, te.Select(d.Lt(two), far, zero))
}

// sumTaps adds up a few terms as a plain expression, which can fuse where a reduction cannot.
func sumTaps(count te.Expr, term func(tap te.Expr) te.Expr) te.Expr {
	n, ok := count.Int()
	if !ok || n > 4 {
		return te.Sum(te.Shape{count}, term)
	}
	sum := term(zero)
	for tap := 1; tap < n; tap++ {
		sum = sum.Add(term(te.Const(tap)))
	}
	return sum
}

// storeAs converts an interpolated value to dtype, rounding and saturating for an integer type.
func storeAs(e te.Expr, dtype ndarray.DType) te.Expr {
	if !dtype.IsInt() {
		return e.Cast(dtype)
	}
	if e = e.Round(); dtype.Size() < 4 {
		low := lowest(dtype).Cast(e.DType())
		e = clamp(e, low, low.Add(te.Const(1<<(8*dtype.Size())-1)))
	}
	return e.Cast(dtype)
}
