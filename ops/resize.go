package ops

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Alignment maps output position o to an input coordinate, when extent n is resized to m by scale s.
type Alignment int

// The alignments, which are ONNX's coordinate transformation modes.
const (
	AlignHalfPixel          Alignment = iota // (o + ½)/s − ½
	AlignHalfPixelSymmetric                  // the same, centred where m is not exactly n·s
	AlignPyTorch                             // the same, but 0 when m is 1
	AlignCorners                             // o·(n − 1)/(m − 1)
	AlignAsymmetric                          // o/s
	AlignCentres                             // (o + ½)/s
)

// Rounding says which element [Nearest] takes.
type Rounding int

// The roundings.
const (
	RoundHalfDown Rounding = iota
	RoundHalfUp
	RoundDown
	RoundUp
)

// Ratio is an exact scale, made of sizes. Or its Numerator is a float32, which may come from data, and its Denominator 1:
// coordinates are then divided by that in float32, and round as ONNX Runtime's do.
type Ratio struct{ Numerator, Denominator te.Expr }

// ResizeOptions configures [Resize].
type ResizeOptions struct {
	Interpolation Interpolation
	Alignment     Alignment
	Rounding      Rounding
	// Scales has an entry for each axis. By default each is the new extent over the old.
	Scales []Ratio
	// Antialias widens the filter when shrinking, so that every element counts.
	Antialias bool
	// ExcludeOutside weighs only elements inside x, in place of repeating its edges.
	ExcludeOutside bool
	CubicA         float64 // the coefficient of Cubic; −0.75 by default
	// Region, of shape [2, rank], crops first: it holds the first and last coordinate along each axis, where 0 is
	// the first element and 1 the last. It replaces Alignment, and what falls outside x is Outside.
	Region  *te.Tensor
	Outside float64
}

// Resize samples x at another shape of the same rank. Integers are rounded to the nearest.
func Resize(x *te.Tensor, shape te.Shape, o ResizeOptions) *te.Tensor {
	b := begin("Resize", x)
	b.optional(o.Region)
	f := b.filter(o.Interpolation, o.CubicA)
	b.check(o.Alignment >= AlignHalfPixel && o.Alignment <= AlignCentres, "unknown alignment %d", o.Alignment)
	b.check(o.Rounding >= RoundHalfDown && o.Rounding <= RoundUp, "unknown rounding %d", o.Rounding)
	b.check(o.Scales == nil || len(o.Scales) == len(shape), "there are %d scales for %d axes", len(o.Scales), len(shape))
	if o.Region != nil && b.float(o.Region) {
		b.equalShapes(o.Region.Shape(), te.Dims(2, len(shape)), "the extents of the region and its bounds")
	}
	if !b.rank(x, len(shape), "the input") {
		return b.failed()
	}
	var axes []resampling
	for axis, extent := range shape {
		r := resampling{ResizeOptions: o, axis: axis, from: x.Dim(axis), to: extent, scale: Ratio{extent, x.Dim(axis)}}
		if o.Scales != nil {
			r.scale = o.Scales[axis]
		}
		if !r.isIdentity() {
			b.require(r.from.Gt(zero).Or(r.to.Eq(zero)), "axis %d is empty", axis)
			axes = append(axes, r)
		}
	}
	y := x
	for left := axes; len(left) > 0; left = left[1:] {
		if b.adopt(y.Err()); !b.ok() {
			return b.failed()
		}
		switch {
		case o.Interpolation == Nearest:
			y = left[0].nearest(y)
		case o.Interpolation == Linear && !o.Antialias && len(left) == 2:
			y, left = bilinear(y, f, left[0], left[1]), left[1:]
		default:
			y = left[0].filtered(y, f)
		}
	}
	return b.compute(shape, func(index []te.Expr) te.Expr {
		value, inside := y.At(index...), te.Const(true)
		if o.Interpolation != Nearest && len(axes) > 0 {
			value = storeAs(value, x.DType())
		}
		for i := 0; i < len(axes) && o.Region != nil; i++ {
			n, d := axes[i].coordinate(index[axes[i].axis])
			inside = inside.And(n.Ge(zero)).And(n.Le(axes[i].from.Sub(one).Mul(d)))
		}
		return te.Select(inside, value, te.Const(o.Outside).Cast(x.DType()))
	})
}

// resampling is a Resize along one axis.
type resampling struct {
	ResizeOptions
	axis     int
	from, to te.Expr
	scale    Ratio
}

func (r resampling) isIdentity() bool {
	if !r.from.Same(r.to) || !r.scale.Numerator.Same(r.scale.Denominator) {
		return false
	}
	if r.Region == nil {
		return true
	}
	first, last := r.regionEnds()
	return proved(first.Eq(zero).And(last.Eq(one)))
}

func (r resampling) regionEnds() (first, last te.Expr) {
	return wide(r.Region.At(zero, te.Const(r.axis))), wide(r.Region.At(one, te.Const(r.axis)))
}

// coordinate returns where an output position lies in the input, as the fraction n/d. Integers keep ties exact,
// and let the compiler see through whole-number scales.
func (r resampling) coordinate(o te.Expr) (n, d te.Expr) {
	up, down := r.scale.Numerator, r.scale.Denominator
	if up.DType().IsFloat() && r.Region == nil && r.Alignment != AlignCorners {
		return asFraction(r.roundedCoordinate(o.Cast(up.DType())))
	} else if up.DType().IsFloat() {
		up = one // neither of those uses the scale
	}
	if factor := up.FloorDiv(down); isConstant(factor) && factor.Mul(down).Same(up) {
		up, down = factor, one
	}
	centre, d := o.Mul(two).Add(one).Mul(down), up.Mul(two)
	switch {
	case r.Region != nil:
		first, last := r.regionEnds()
		toReal := func(e te.Expr) te.Expr { return e.Cast(first.DType()) }
		progress := te.Select(r.to.Eq(one), half, toReal(o).Div(toReal(r.to.Sub(one))))
		return asFraction(first.Mul(one.Sub(progress)).Add(last.Mul(progress)).Mul(toReal(r.from.Sub(one))))
	case r.Alignment == AlignHalfPixelSymmetric:
		return centre.Sub(up).Add(r.from.Mul(up)).Sub(r.to.Mul(down)), d
	case r.Alignment == AlignPyTorch:
		return te.Select(r.to.Eq(one), zero, centre.Sub(up)), d
	case r.Alignment == AlignCorners:
		return o.Mul(r.from.Sub(one)), r.to.Sub(one).Max(one)
	case r.Alignment == AlignAsymmetric:
		return o.Mul(down), up
	case r.Alignment == AlignCentres:
		return centre, d
	}
	return centre.Sub(up), d
}

func asFraction(position te.Expr) (n, d te.Expr) {
	unit := te.Const(1 << 24)
	return position.Mul(unit).Round().Cast(ndarray.Int64), unit
}

// roundedCoordinate is coordinate for a scale that is a float.
func (r resampling) roundedCoordinate(o te.Expr) te.Expr {
	scale := r.scale.Numerator
	centre := o.Add(half).Div(scale)
	switch r.Alignment {
	case AlignHalfPixelSymmetric:
		from, to := r.from.Cast(o.DType()), r.to.Cast(o.DType())
		return from.Mul(half).Mul(one.Sub(to.Div(scale.Mul(from)))).Add(centre).Sub(half)
	case AlignPyTorch:
		return te.Select(r.to.Eq(one), zero, centre.Sub(half))
	case AlignAsymmetric:
		return o.Div(scale)
	case AlignCentres:
		return centre
	default:
		return centre.Sub(half)
	}
}

// widened returns how many elements a filter reaches when it is stretched by the inverse of the scale.
func (s Ratio) widened(radius te.Expr) te.Expr {
	if dtype := s.Numerator.DType(); dtype.IsFloat() {
		return te.SizeOf("Resize.radius", radius.Cast(dtype).Div(s.Numerator).Ceil().Cast(ndarray.Int64))
	}
	return ceilDiv(radius.Mul(s.Denominator), s.Numerator)
}

// A rounded coordinate that is within one part in tiesWithin of a half counts as that half, as in ONNX Runtime.
const tiesWithin = 1_000_000

func (r resampling) nearest(x *te.Tensor) *te.Tensor {
	return te.Compute("Resize", with(x.Shape(), r.axis, r.to), func(index []te.Expr) te.Expr {
		n, d := r.coordinate(index[r.axis])
		slack := zero
		if r.scale.Numerator.DType().IsFloat() {
			slack = d.FloorDiv(te.Const(tiesWithin))
		}
		switch r.Rounding {
		case RoundHalfDown:
			n = n.Add(d.Sub(one).FloorDiv(two)).Sub(slack)
		case RoundHalfUp:
			n = n.Add(d.FloorDiv(two)).Add(slack)
		case RoundUp:
			n = n.Add(d.Sub(one))
		case RoundDown:
		}
		return x.At(with(index, r.axis, BorderEdge.fold(n.FloorDiv(d), r.from))...)
	})
}

// bilinear resamples along the rows first, since that is slower for each element. If they are so many that most are
// read once or not at all, it does both axes at once.
func bilinear(x *te.Tensor, f filter, down, across resampling) *te.Tensor {
	dtype, rows := realType(x.DType()), across.filtered(x, f)
	if rows.Err() != nil {
		return rows
	}
	alongRows, alongColumns := across.filtering(f, dtype), down.filtering(f, dtype)
	return te.Compute("Resize", with(rows.Shape(), down.axis, down.to), func(index []te.Expr) te.Expr {
		atOnce := alongColumns(func(index ...te.Expr) te.Expr { return alongRows(x.At, index) }, index)
		return te.Select(down.from.Lt(down.to.Mul(two)), alongColumns(rows.At, index), atOnce)
	})
}

func (r resampling) filtered(x *te.Tensor, f filter) *te.Tensor {
	at := r.filtering(f, realType(x.DType()))
	return te.Compute("Resize", with(x.Shape(), r.axis, r.to), func(index []te.Expr) te.Expr { return at(x.At, index) })
}

// filtering returns what gives an element of the result from those of a source.
func (r resampling) filtering(f filter, dtype ndarray.DType) func(element func(...te.Expr) te.Expr, index []te.Expr) te.Expr {
	ratio := func(n, d te.Expr) te.Expr { return n.Cast(dtype).Div(d.Cast(dtype)) }
	radius, narrowing := f.radius(), one
	if r.Antialias {
		radius = r.scale.widened(radius).Max(radius)
		narrowing = ratio(r.scale.Numerator, r.scale.Denominator).Min(one)
	}
	taps := radius.Mul(two)
	source := func(o, tap te.Expr) te.Expr {
		n, d := r.coordinate(o)
		return n.FloorDiv(d).Add(one).Sub(radius).Add(tap)
	}
	weights := te.Compute("Resize.weights", te.Shape{r.to, taps}, func(o, tap te.Expr) te.Expr {
		n, d := r.coordinate(o)
		weight := f.weight(ratio(source(o, tap).Mul(d).Sub(n), d).Mul(narrowing))
		if r.ExcludeOutside {
			return te.Select(within(source(o, tap), r.from), weight, zero)
		}
		return weight
	})
	if r.Antialias || r.ExcludeOutside {
		weights = Map(te.Expr.Div, weights, Unsqueeze(Sum(weights, 1), 1))
	}
	return func(element func(...te.Expr) te.Expr, index []te.Expr) te.Expr {
		return sumTaps(taps, func(tap te.Expr) te.Expr {
			value := element(with(index, r.axis, BorderEdge.fold(source(index[r.axis], tap), r.from))...)
			return value.Cast(dtype).Mul(weights.At(index[r.axis], tap))
		})
	}
}

// NearestRatio returns the first continued-fraction convergent of scale that rounds to it, such as 7/10 for 0.7.
// Its terms are errors unless scale lies between 2⁻²⁴ and 2²⁴.
func NearestRatio(scale float32) Ratio {
	if !(scale >= 0x1p-24 && scale <= 0x1p24) {
		invalid := te.Errorf("scale %v is out of range", scale)
		return Ratio{invalid, invalid}
	}
	n, d, previousN, previousD := 1, 0, 0, 1
	for rest := float64(scale); d == 0 || float32(float64(n)/float64(d)) != scale; {
		whole, fraction := math.Modf(rest)
		n, d, previousN, previousD = int(whole)*n+previousN, int(whole)*d+previousD, n, d
		rest = 1 / fraction
	}
	return Ratio{te.Const(n), te.Const(d)}
}
