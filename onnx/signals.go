package onnx

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// signalOperators turn audio into spectra.
var signalOperators = map[string]operator{
	"BlackmanWindow":  {17, 1, func(n *node) { n.cosineWindow(0.42, 0.5, 0.08) }},
	"DFT":             {17, 3, convertDFT},
	"HammingWindow":   {17, 1, convertHammingWindow},
	"HannWindow":      {17, 1, func(n *node) { n.cosineWindow(0.5, 0.5, 0) }},
	"MelWeightMatrix": {17, 5, convertMelWeightMatrix},
	"STFT":            {17, 4, convertSTFT},
}

func convertHammingWindow(n *node) {
	if n.opset < 29 {
		n.cosineWindow(25.0/46, 21.0/46, 0)
	} else {
		n.cosineWindow(n.float("alpha", 0.54), n.float("beta", 0.46), 0)
	}
}

// cosineWindow is a − b·cos θ + c·cos 2θ over one turn.
func (n *node) cosineWindow(a, b, c float64) {
	size, dtype := n.size(0, "the size"), n.dtype("output_datatype", ndarray.Float32)
	period := size
	if n.integer("periodic", 1) == 0 {
		period = size.Sub(one)
	}
	n.yield(te.Compute("window", te.Shape{size}, func(i te.Expr) te.Expr {
		angle := asFloat(i).Mul(te.Const(2 * math.Pi)).Div(asFloat(period))
		return te.Const(a).Sub(angle.Cos().Mul(te.Const(b))).Add(angle.Mul(two).Cos().Mul(te.Const(c))).Cast(dtype)
	}))
}

// resized crops an axis, or pads it with zeros.
func resized(x *te.Tensor, axis int, extent te.Expr) *te.Tensor {
	growth := spread(zeros(x.Rank()), []te.Expr{extent.Sub(x.Dim(axis))}, []int{axis})
	return ops.Pad(x, ops.PadOptions{Before: zeros(x.Rank()), After: growth})
}

func halfSpectrum(length te.Expr) te.Expr { return length.FloorDiv(two).Add(one) }

func convertDFT(n *node) {
	x, axis, inverse, oneSided := n.ranked(0, 2), -2, n.flag("inverse"), n.flag("onesided")
	if n.opset < 20 {
		axis = n.integer("axis", 1)
	} else if n.has(2) {
		axis = n.constant(2, "the axis")
	}
	axis = n.axis(axis, x.Rank())
	length := x.Dim(axis)
	if n.has(1) {
		length = n.size(1, "the length")
	} else if inverse && oneSided {
		length = length.Sub(one).Mul(two)
	}
	if inverse && oneSided {
		x = n.valid(mirroredSpectrum(n.valid(resized(x, axis, halfSpectrum(length))), axis, length))
	}
	y := n.valid(ops.Fourier(resized(x, axis, length), axis, ops.FourierOptions{Inverse: inverse}))
	if inverse && oneSided {
		y = resized(y, y.Rank()-1, one)
	} else if oneSided {
		y = resized(y, axis, halfSpectrum(length))
	}
	n.yield(y)
}

// mirroredSpectrum completes the spectrum of a real signal with the conjugates of its first half.
func mirroredSpectrum(half *te.Tensor, axis int, length te.Expr) *te.Tensor {
	return te.Compute("spectrum", spread(half.Shape(), []te.Expr{length}, []int{axis}), func(index []te.Expr) te.Expr {
		k := index[axis]
		element := half.At(spread(index, []te.Expr{k.Min(length.Sub(k))}, []int{axis})...)
		return te.Select(k.Ge(half.Dim(axis)).And(index[len(index)-1].Eq(one)), element.Neg(), element)
	})
}

func convertSTFT(n *node) {
	x, window := n.ranked(0, 2), n.optional(2)
	if x.Rank() == 2 { // PyTorch leaves out the axis of complex parts
		x = ops.Unsqueeze(x, 2)
	}
	length := x.Dim(1)
	if n.has(3) {
		length = n.size(3, "the frame length")
	} else if window != nil {
		length = window.Dim(0)
	}
	frames := ops.Frames(x, 1, length, n.constant(1, "the frame step"))
	if window != nil {
		frames = ops.Map(te.Expr.Mul, frames, ops.Unsqueeze(window, 1))
	}
	y := n.valid(ops.Fourier(frames, 2, ops.FourierOptions{}))
	if n.integer("onesided", 1) != 0 {
		y = resized(y, 2, halfSpectrum(length))
	}
	n.yield(y)
}

func convertMelWeightMatrix(n *node) {
	bands, length, rate := n.size(0, "the number of bands"), n.size(1, "the DFT length"), n.size(2, "the sample rate")
	mel := func(input int) float64 { return math.Log1p(n.number(input, "an edge of the range") / 700) }
	low, high, dtype := mel(3), mel(4), n.dtype("output_datatype", ndarray.Float32)
	bin := func(band te.Expr) te.Expr {
		hertz := asFloat(band).Mul(te.Const(high - low)).Div(asFloat(bands.Add(two))).Add(te.Const(low)).Expm1().Mul(te.Const(700))
		return hertz.Mul(asFloat(length.Add(one))).Div(asFloat(rate)).Floor()
	}
	n.yield(te.Compute("MelWeightMatrix", te.Shape{halfSpectrum(length), bands}, func(row, band te.Expr) te.Expr {
		i, left, peak, right := asFloat(row), bin(band), bin(band.Add(one)), bin(band.Add(two))
		slope := te.Select(i.Lt(peak), i.Sub(left).Div(peak.Sub(left)), right.Sub(i).Div(right.Sub(peak)))
		return te.Select(i.Eq(peak), one, slope.Max(zero)).Cast(dtype)
	}))
}
