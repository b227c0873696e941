package ops

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// FourierOptions configures [Fourier].
type FourierOptions struct {
	Inverse bool
}

// Fourier is the discrete Fourier transform along an axis. The last axis of x holds a real part, or a real and an
// imaginary one; that of the result holds both. A length n takes about n·log n steps, and
// a few times more if it is symbolic and no power of two, or has a large prime factor.
func Fourier(x *te.Tensor, axis int, o FourierOptions) *te.Tensor {
	b := begin("Fourier", x)
	if !b.axis(&axis, x) || !b.float(x) || !b.check(axis < x.Rank()-1, "axis %d holds the complex parts", axis) {
		return b.failed()
	}
	parts := x.Dim(x.Rank() - 1)
	if !b.check(is(parts, 1) || is(parts, 2), "the last axis has extent %v, want 1 or 2", parts) {
		return b.failed()
	}
	y := transform(Cast(x, wideType(x.DType())), axis, o)
	if o.Inverse {
		y = Map(func(e te.Expr) te.Expr { return e.Div(x.Dim(axis).Cast(e.DType())) }, y)
	}
	return Cast(y, x.DType())
}

// transform is a step of Cooley and Tukey's algorithm: it combines the transforms of radix interleaved parts.
func transform(x *te.Tensor, axis int, o FourierOptions) *te.Tensor {
	if x.Err() != nil {
		return x
	}
	n, last := x.Dim(axis), x.Rank()-1
	radix := radixOf(n)
	if size, ok := radix.Int(); !ok || size > longestDirect {
		return alongPlanes(x, axis, o)
	}
	length := quotient(te.Shape{n}, te.Shape{radix})
	parts := Reshape(x, inserted(with(x.Shape(), axis, radix), axis, length))
	if !is(length, 1) {
		parts = transform(parts, axis, o)
	}
	roots := rootsOfUnity(n, x.DType(), o)
	return te.Compute("Fourier", with(x.Shape(), last, two), func(index []te.Expr) te.Expr {
		k := index[axis]
		return te.Sum(te.Shape{radix, parts.Dim(last + 1)}, func(r, component te.Expr) te.Expr {
			element := parts.At(inserted(with(with(index, last, component), axis, r), axis, k.Mod(length))...)
			return element.Mul(roots.At(r.Mul(k).Mod(n), index[last], component))
		})
	})
}

// longestDirect is the largest prime whose transform is a product with one matrix.
const longestDirect = 256

func radixOf(n te.Expr) te.Expr {
	const direct = 32
	if size, ok := n.Int(); ok && size > direct {
		for _, radix := range []int{8, 4, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31} {
			if size%radix == 0 {
				return te.Const(radix)
			}
		}
	}
	return n
}

// rootsOfUnity holds each of the n roots as the 2×2 matrix that multiplies by it.
func rootsOfUnity(n te.Expr, dtype ndarray.DType, o FourierOptions) *te.Tensor {
	return te.Compute("Fourier.roots", te.Shape{n, two, two}, func(i, row, column te.Expr) te.Expr {
		root := rootOfUnity(i, n, dtype, o.Inverse)
		return te.Select(row.Eq(column), root.re, root.im.Mul(row.Sub(column).Cast(dtype)))
	})
}

// Frames cuts an axis into overlapping frames of the given length, step apart: [..., n, ...] becomes
// [..., frames, length, ...]. With [Fourier], it makes a short-time Fourier transform.
func Frames(x *te.Tensor, axis int, length te.Expr, step int) *te.Tensor {
	b := begin("Frames", x)
	if !b.axis(&axis, x) {
		return b.failed()
	}
	window := b.slide(Window{Strides: []int{step}}, te.Shape{x.Dim(axis)}, te.Shape{length})
	return b.compute(inserted(with(x.Shape(), axis, length), axis, window.positions()...), func(index []te.Expr) te.Expr {
		position, _ := window.source(index[axis:], index[axis+1:])
		return x.At(slices.Concat(index[:axis], position, index[axis+2:])...)
	})
}
