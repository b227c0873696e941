package ops

import (
	"slices"

	"github.com/trivet/trivet/te"
)

// pooling is a kernel placed on an input.
type pooling struct {
	*builder
	x      *te.Tensor
	kernel te.Shape
	window slides
}

func beginPool(name string, x *te.Tensor, kernel []int, w Window) pooling {
	p := pooling{builder: begin(name, x), x: x, kernel: te.Dims(kernel...)}
	if p.minRank(x, 3, "the input") {
		p.window = p.slide(w, x.Shape()[2:], p.kernel)
	}
	return p
}

func (p pooling) each(element func(index []te.Expr) te.Expr) *te.Tensor {
	if !p.ok() {
		return p.failed()
	}
	return p.compute(slices.Concat(p.x.Shape()[:2], p.window.positions()), element)
}

func (p pooling) read(index, tap []te.Expr, padding te.Expr) te.Expr {
	return p.window.read(p.x, index[0], index[1], index[2:], tap, padding)
}

// MaxPool takes the largest element under a kernel of the given size. Padding is never the largest.
func MaxPool(x *te.Tensor, kernel []int, w Window) *te.Tensor {
	p := beginPool("MaxPool", x, kernel, w)
	return p.each(func(index []te.Expr) te.Expr {
		return te.Max(p.kernel, func(tap []te.Expr) te.Expr { return p.read(index, tap, lowest(x.DType())) })
	})
}

// ArgMaxPool gives, as int64, the row-major position in x of the first element that [MaxPool] could take.
func ArgMaxPool(x *te.Tensor, kernel []int, w Window) *te.Tensor {
	p := beginPool("ArgMaxPool", x, kernel, w)
	largest := MaxPool(x, kernel, w)
	return p.each(func(index []te.Expr) te.Expr {
		return te.Min(p.kernel, func(tap []te.Expr) te.Expr {
			coordinates, inside := p.window.source(index[2:], tap)
			element := p.read(index, tap, zero)
			taken := element.Eq(largest.At(index...)).Or(element.Ne(element))
			return te.Select(inside.And(taken), ravel(slices.Concat(index[:2], coordinates), x.Shape()), product(x.Shape()))
		})
	})
}

// MaxUnpool writes x into zeros of the given shape, at the positions that [ArgMaxPool] gave.
func MaxUnpool(x, positions *te.Tensor, shape te.Shape) *te.Tensor {
	b := begin("MaxUnpool", x, positions)
	if !b.ok() {
		return b.failed()
	}
	zeros := te.Compute(b.name, te.Shape{product(shape)}, func(te.Expr) te.Expr { return zero.Cast(x.DType()) })
	return Reshape(ScatterND(zeros, Unsqueeze(positions, -1), x, nil), shape)
}

// AveragePoolOptions configures [AveragePool].
type AveragePoolOptions struct {
	Window
	CountPadding bool // average over the padding's zeros too
	// CountOverhang also averages over what a Ceil window covers beyond the padding, so every divisor is the same.
	CountOverhang bool
}

// AveragePool averages the elements under a kernel of the given size.
func AveragePool(x *te.Tensor, kernel []int, o AveragePoolOptions) *te.Tensor {
	p := beginPool("AveragePool", x, kernel, o.Window)
	p.float(x)
	return p.each(func(index []te.Expr) te.Expr {
		sum := te.Sum(p.kernel, func(tap []te.Expr) te.Expr { return wide(p.read(index, tap, zero)) })
		count := one
		for axis, s := range p.window {
			count = count.Mul(s.countedTaps(index[2+axis], o))
		}
		return sum.Div(count.Max(one).Cast(sum.DType())).Cast(x.DType())
	})
}

func (s slide) countedTaps(position te.Expr, o AveragePoolOptions) te.Expr {
	if o.CountOverhang || !o.Ceil && (o.CountPadding || is(s.before, 0) && is(s.after, 0)) {
		return s.kernel
	}
	low, high := zero, s.extent
	if o.CountPadding {
		low, high = s.before.Neg(), high.Add(s.after)
	}
	tapsBelow := func(bound te.Expr) te.Expr {
		return clamp(ceilDiv(bound.Sub(s.source(position, zero)), s.dilation), zero, s.kernel)
	}
	return tapsBelow(high).Sub(tapsBelow(low))
}

// NormPool takes the p-norm of the elements under a kernel of the given size.
func NormPool(x *te.Tensor, p int, kernel []int, w Window) *te.Tensor {
	pool := beginPool("NormPool", x, kernel, w)
	pool.check(p > 0, "p is %d", p)
	return pool.each(func(index []te.Expr) te.Expr {
		sum := te.Sum(pool.kernel, func(tap []te.Expr) te.Expr { return normTerm(pool.read(index, tap, zero), p) })
		return normRoot(sum, p).Cast(x.DType())
	})
}
