package ops

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Transforms of any length, by Bluestein's convolution of a length that is a power of two. Their sequences are planes,
// [batch, 2, length], with all the real parts before the imaginary ones.

type complexExpr struct{ re, im te.Expr }

func (a complexExpr) times(b complexExpr) complexExpr {
	return complexExpr{a.re.Mul(b.re).Sub(a.im.Mul(b.im)), a.re.Mul(b.im).Add(a.im.Mul(b.re))}
}

func (a complexExpr) conjugate() complexExpr { return complexExpr{a.re, a.im.Neg()} }

func (a complexExpr) part(which te.Expr) te.Expr { return te.Select(which.Eq(zero), a.re, a.im) }

// complexAt reads a number from a tensor whose second axis has the parts.
func complexAt(x *te.Tensor, batch te.Expr, index ...te.Expr) complexExpr {
	return complexExpr{x.At(inserted(index, 0, batch, zero)...), x.At(inserted(index, 0, batch, one)...)}
}

// rootOfUnity returns the ith of n, clockwise unless inverse. One that the compiler can fold is worked out in float64.
func rootOfUnity(i, n te.Expr, dtype ndarray.DType, inverse bool) complexExpr {
	turn, precise := -2*math.Pi, dtype
	if inverse {
		turn = -turn
	}
	if isConstant(n) {
		precise = ndarray.Float64
	}
	angle := i.Cast(precise).Mul(te.Const(turn)).Div(n.Cast(precise))
	return complexExpr{angle.Cos().Cast(dtype), angle.Sin().Cast(dtype)}
}

// planes returns [batch, 2, shape...], in a kernel of its own.
func planes(batch te.Expr, shape te.Shape, element func(batch, part te.Expr, index []te.Expr) te.Expr) *te.Tensor {
	return te.Compute("Fourier", inserted(shape, 0, batch, two), func(index []te.Expr) te.Expr { return element(index[0], index[1], index[2:]) }).Materialize()
}

// table returns planes that every sequence of a batch shares.
func table(shape te.Shape, element func(index []te.Expr) complexExpr) *te.Tensor {
	return planes(one, shape, func(_, part te.Expr, index []te.Expr) te.Expr { return element(index).part(part) })
}

// alongPlanes is transform for any length.
func alongPlanes(x *te.Tensor, axis int, o FourierOptions) *te.Tensor {
	n, last, dtype := x.Dim(axis), x.Rank()-1, x.DType()
	others := without(x.Shape()[:last], axis)
	given := func(batch, k te.Expr) complexExpr {
		index := inserted(unravel(batch, others), axis, k)
		a := complexExpr{x.At(append(index, zero)...), zero.Cast(dtype)}
		if is(x.Dim(last), 2) {
			a.im = x.At(append(index, one)...)
		}
		if o.Inverse {
			return a.conjugate()
		}
		return a
	}
	isPowerOfTwo := product(radicesFor(n)).Eq(n)
	radices := radicesFor(te.Select(isPowerOfTwo, n, n.Mul(two).Sub(one)))
	length := product(radices)
	chirps := table(te.Shape{n}, func(k []te.Expr) complexExpr {
		return rootOfUnity(k[0].Mul(k[0]).Mod(n.Mul(two)), n.Mul(two), dtype, false)
	})
	spectrum := inPasses(radices, planes(product(others), te.Shape{length}, func(batch, part te.Expr, k []te.Expr) te.Expr {
		a := given(batch, k[0])
		return te.Select(k[0].Lt(n), te.Select(isPowerOfTwo, a.part(part), a.times(complexAt(chirps, zero, k[0])).part(part)), zero)
	}))
	filter := inPasses(radices, planes(one, te.Shape{length}, func(_, part te.Expr, k []te.Expr) te.Expr {
		distance := k[0].Min(length.Sub(k[0]))
		return te.Select(distance.Lt(n), complexAt(chirps, zero, distance).conjugate().part(part).Div(length.Cast(dtype)), zero)
	}))
	// The inverse transform is the conjugate of that of the conjugate.
	convolved := inPasses(radices, planes(product(others), te.Shape{length}, func(batch, part te.Expr, k []te.Expr) te.Expr {
		return complexAt(spectrum, batch, k[0]).times(complexAt(filter, zero, k[0])).conjugate().part(part)
	}))
	return te.Compute("Fourier", with(x.Shape(), last, two), func(index []te.Expr) te.Expr {
		batch, k := ravel(without(index[:last], axis), others), index[axis]
		direct, general := complexAt(spectrum, batch, k), complexAt(convolved, batch, k).conjugate().times(complexAt(chirps, zero, k))
		if o.Inverse {
			direct, general = direct.conjugate(), general.conjugate()
		}
		return te.Select(isPowerOfTwo, direct.part(index[last]), general.part(index[last]))
	})
}

// A symbolic length needs a fixed number of passes, so their radices grow with it: to 16 for 2²⁴ points.
const passes, largestRadix = 6, 64

// radicesFor returns powers of two whose product is the least that is not below a length.
func radicesFor(length te.Expr) (radices te.Shape) {
	for pass := range passes {
		radix, reach := one, 1<<(pass%2*passes/2+pass/2) // the two halves of the passes take turns to grow
		for r := 2; r <= largestRadix; r, reach = 2*r, reach<<passes {
			radix = te.Select(length.Gt(te.Const(reach)), te.Const(r), radix)
		}
		radices = append(radices, radix)
	}
	return radices
}

// inPasses transforms planes whose length is the product of the radices. It takes each as a matrix, and transforms down
// the columns before and after transposing that, so that every pass works along rows.
func inPasses(radices te.Shape, x *te.Tensor) *te.Tensor {
	first, second := radices[:passes/2], radices[passes/2:]
	height, width, batch := product(first), product(second), x.Dim(0)
	x = downColumns(first, Reshape(x, te.Shape{batch, two, height, width}))
	twiddles := table(te.Shape{height, width}, func(i []te.Expr) complexExpr { return rootOfUnity(i[0].Mul(i[1]), height.Mul(width), x.DType(), false) })
	turned := planes(batch, te.Shape{height, width}, func(batch, part te.Expr, i []te.Expr) te.Expr {
		return complexAt(x, batch, i...).times(complexAt(twiddles, zero, i...)).part(part)
	})
	return Reshape(downColumns(second, Transpose(turned, 0, 1, 3, 2).Materialize()), te.Shape{batch, two, height.Mul(width)})
}

// downColumns transforms along the third axis of x by Stockham's passes, each of which joins radix shorter transforms.
func downColumns(radices te.Shape, x *te.Tensor) *te.Tensor {
	shape, batch := x.Shape(), x.Dim(0)
	for pass, radix := range radices {
		done, row := product(radices[:pass]), product(append(slices.Clone(radices[pass+1:]), shape[3]))
		joined, parts := done.Mul(radix), Reshape(x, te.Shape{batch, two, done, radix, row})
		roots := table(te.Shape{radix, done, radix}, func(i []te.Expr) complexExpr {
			return rootOfUnity(i[0].Mul(done).Add(i[1]).Mul(i[2]).Mod(joined), joined, x.DType(), false)
		})
		x = planes(batch, te.Shape{radix, done, row}, func(batch, part te.Expr, i []te.Expr) te.Expr {
			sign := part.Mul(two).Sub(one).Cast(x.DType())
			return te.Sum(te.Shape{radix}, func(q te.Expr) te.Expr {
				a := complexAt(parts, batch, i[1], q, i[2])
				return a.re.Mul(roots.At(zero, part, i[0], i[1], q)).Add(a.im.Mul(roots.At(zero, one.Sub(part), i[0], i[1], q).Mul(sign)))
			})
		})
	}
	return Reshape(x, shape)
}
