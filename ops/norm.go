package ops

import (
	"slices"

	"github.com/trivet/trivet/te"
)

// exponentials returns e^(x − peak) and each row's sum, both in wide precision.
func (r rows) exponentials(name string, x *te.Tensor, adjustPeak func(te.Expr) te.Expr) (exp, sum *te.Tensor) {
	peak := r.reduce(name+".max", foldMax, wideAt(x))
	exp = te.Compute(name+".exp", r.shape, func(index []te.Expr) te.Expr {
		return wideAt(x)(index).Sub(adjustPeak(r.of(peak, index))).Exp()
	})
	return exp, r.reduce(name+".sum", foldSum, wideAt(exp))
}

func unchanged(e te.Expr) te.Expr { return e }

// Softmax is eˣ / Σeˣ along the listed axes.
func Softmax(x *te.Tensor, axes ...int) *te.Tensor {
	b := begin("Softmax", x)
	r := b.rows(x, axes...)
	if !b.float(x) {
		return b.failed()
	}
	exp, sum := r.exponentials(b.name, x, unchanged)
	return b.compute(r.shape, func(index []te.Expr) te.Expr { return exp.At(index...).Div(r.of(sum, index)).Cast(x.DType()) })
}

// LogSoftmax is the logarithm of [Softmax], computed without underflow.
func LogSoftmax(x *te.Tensor, axes ...int) *te.Tensor {
	b := begin("LogSoftmax", x)
	r := b.rows(x, axes...)
	if !b.float(x) {
		return b.failed()
	}
	peak := r.reduce(b.name+".max", foldMax, wideAt(x))
	gap := func(index []te.Expr) te.Expr { return wideAt(x)(index).Sub(r.of(peak, index)) }
	// The peaks' terms of 1 are summed apart, or they would absorb the small ones that a confident row's result is.
	peaks := r.reduce(b.name+".peaks", foldSum, func(index []te.Expr) te.Expr { return gap(index).Eq(zero).Cast(peak.DType()) })
	rest := r.reduce(b.name+".sum", foldSum, func(index []te.Expr) te.Expr {
		return te.Select(gap(index).Eq(zero), zero, gap(index).Exp())
	})
	logSum := Map(func(peaks, rest te.Expr) te.Expr { return peaks.Sub(one).Add(rest).Log1p() }, peaks, rest)
	return b.compute(r.shape, func(index []te.Expr) te.Expr { return gap(index).Sub(r.of(logSum, index)).Cast(x.DType()) })
}

// Moments returns the mean and the population variance along the listed axes. For half precision they are float32.
func Moments(x *te.Tensor, axes ...int) (mean, variance *te.Tensor) {
	b := begin("Moments", x)
	r := b.rows(x, axes...)
	if !b.float(x) {
		return b.failed(), b.failed()
	}
	mean = r.mean("mean", wideAt(x))
	return mean, r.mean("variance", func(index []te.Expr) te.Expr {
		deviation := wideAt(x)(index).Sub(r.of(mean, index))
		return deviation.Mul(deviation)
	})
}

// NormOptions configures the normalisations, which end with y·Scale + Bias.
type NormOptions struct {
	Scale, Bias *te.Tensor
	Epsilon     float64 // added to the variance; 1e-5 is usual
}

func (o NormOptions) inverseDeviation(variance te.Expr) te.Expr {
	return one.Div(variance.Add(te.Const(o.Epsilon)).Sqrt())
}

// affine applies Scale and Bias, which read fetches an element of.
func (o NormOptions) affine(y te.Expr, read func(*te.Tensor) te.Expr) te.Expr {
	if o.Scale != nil {
		y = y.Mul(read(o.Scale).Cast(y.DType()))
	}
	if o.Bias != nil {
		y = y.Add(read(o.Bias).Cast(y.DType()))
	}
	return y
}

// axesFrom lists the axes from first to the last of rank.
func axesFrom(first, rank int) []int {
	var axes []int
	for axis := first; axis < rank; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

// LayerNorm gives x mean 0 and variance 1 over the axes from axis on. Scale and Bias broadcast to x.
func LayerNorm(x *te.Tensor, axis int, o NormOptions) *te.Tensor {
	b := begin("LayerNorm", x)
	if !b.axis(&axis, x) || !b.float(x) {
		return b.failed()
	}
	mean, variance := Moments(x, axesFrom(axis, x.Rank())...)
	return b.scaleRows(x, o, variance, func(index []te.Expr) te.Expr {
		return wideAt(x)(index).Sub(mean.At(index[:axis]...))
	})
}

// RMSNorm divides x by its root mean square over the axes from axis on. Scale and Bias broadcast to x.
func RMSNorm(x *te.Tensor, axis int, o NormOptions) *te.Tensor {
	b := begin("RMSNorm", x)
	if !b.axis(&axis, x) || !b.float(x) {
		return b.failed()
	}
	meanSquare := b.rows(x, axesFrom(axis, x.Rank())...).mean("meanSquare", func(index []te.Expr) te.Expr {
		return normTerm(x.At(index...), 2)
	})
	return b.scaleRows(x, o, meanSquare, wideAt(x))
}

func (b *builder) scaleRows(x *te.Tensor, o NormOptions, variance *te.Tensor, centred func([]te.Expr) te.Expr) *te.Tensor {
	b.optional(o.Scale, o.Bias, variance)
	b.broadcastTo(o.Scale, x.Shape(), "the scale")
	b.broadcastTo(o.Bias, x.Shape(), "the bias")
	factor := Map(o.inverseDeviation, variance)
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		y := centred(index).Mul(factor.At(index[:factor.Rank()]...))
		return o.affine(y, func(t *te.Tensor) te.Expr { return t.At(stretched(index, x.Shape(), t.Shape())...) }).Cast(x.DType())
	})
}

// GroupNorm gives each group of channels mean 0 and variance 1, for each item of the batch. Scale and Bias are [C].
// With as many groups as channels, it is instance normalisation.
func GroupNorm(x *te.Tensor, groups te.Expr, o NormOptions) *te.Tensor {
	b := begin("GroupNorm", x)
	if !b.minRank(x, 2, "the input") || !b.float(x) {
		return b.failed()
	}
	b.perChannel(x, "the scale or bias", o.Scale, o.Bias)
	size := quotient(x.Shape()[1:2], te.Shape{groups})
	b.require(groups.Gt(zero).And(size.Mul(groups).Eq(x.Dim(1))), "%v channels do not divide into %v groups", x.Dim(1), groups)
	grouped := Reshape(x, slices.Concat(te.Shape{x.Dim(0), groups, size}, x.Shape()[2:]))
	mean, variance := Moments(grouped, axesFrom(2, x.Rank()+1)...)
	factor := Map(o.inverseDeviation, variance)
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		group := index[1].FloorDiv(size)
		y := wideAt(x)(index).Sub(mean.At(index[0], group)).Mul(factor.At(index[0], group))
		return o.affine(y, func(t *te.Tensor) te.Expr { return t.At(index[1]) }).Cast(x.DType())
	})
}

// BatchNorm normalises each channel with a given mean and variance. Those, Scale and Bias are [C].
func BatchNorm(x, mean, variance *te.Tensor, o NormOptions) *te.Tensor {
	b := begin("BatchNorm", x, mean, variance)
	if b.minRank(x, 2, "the input") && b.float(x) {
		b.perChannel(x, "a parameter", mean, variance, o.Scale, o.Bias)
	}
	if !b.ok() {
		return b.failed()
	}
	dtype := wideType(x.DType())
	factor := te.Compute("BatchNorm.factor", mean.Shape(), func(c te.Expr) te.Expr {
		return NormOptions{Scale: o.Scale}.affine(o.inverseDeviation(variance.At(c).Cast(dtype)),
			func(t *te.Tensor) te.Expr { return t.At(c) })
	})
	offset := te.Compute("BatchNorm.offset", mean.Shape(), func(c te.Expr) te.Expr {
		return NormOptions{Bias: o.Bias}.affine(mean.At(c).Cast(dtype).Mul(factor.At(c)).Neg(),
			func(t *te.Tensor) te.Expr { return t.At(c) })
	})
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		return wideAt(x)(index).Mul(factor.At(index[1])).Add(offset.At(index[1])).Cast(x.DType())
	})
}

// Normalize divides x by its p-norm along the listed axes. Where that is zero, so is the result.
func Normalize(x *te.Tensor, p int, axes ...int) *te.Tensor {
	b := begin("Normalize", x)
	r := b.rows(x, axes...)
	if !b.float(x) {
		return b.failed()
	}
	norm := Norm(Cast(x, wideType(x.DType())), p, axes...)
	return b.compute(r.shape, func(index []te.Expr) te.Expr {
		length := r.of(norm, index)
		return wideAt(x)(index).Div(te.Select(length.Eq(zero), one, length)).Cast(x.DType())
	})
}

// LocalResponseOptions configures [LocalResponseNorm].
type LocalResponseOptions struct {
	Alpha, Beta, Bias float64
}

// LocalResponseNorm is x / (Bias + Alpha·mean(x²))^Beta, with the mean over size neighbouring channels.
func LocalResponseNorm(x *te.Tensor, size int, o LocalResponseOptions) *te.Tensor {
	b := begin("LocalResponseNorm", x)
	if !b.minRank(x, 2, "the input") || !b.float(x) || !b.check(size > 0, "the size is %d", size) {
		return b.failed()
	}
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		squares := te.Sum(te.Dims(size), func(k te.Expr) te.Expr {
			c := index[1].Add(k).Sub(te.Const((size - 1) / 2))
			return te.Select(within(c, x.Dim(1)), normTerm(x.At(with(index, 1, c)...), 2), zero)
		})
		divisor := squares.Mul(te.Const(o.Alpha / float64(size))).Add(te.Const(o.Bias)).Pow(te.Const(o.Beta))
		return wideAt(x)(index).Div(divisor).Cast(x.DType())
	})
}
