package ops

import (
	"slices"

	"github.com/trivet/trivet/te"
)

// Padding says how a [Window] decides its padding.
type Padding int

// The paddings. The two Same ones give ⌈extent/stride⌉ positions, and differ in which end gets an odd element.
const (
	PadExplicit Padding = iota
	PadSameUpper
	PadSameLower
)

// Window says how a kernel slides over the spatial axes. Each list is empty or has an entry for each of them.
type Window struct {
	Strides, Dilations []int // 1 by default
	Before, After      []int // the zeros that PadExplicit adds at each end
	Padding            Padding
	// Ceil also counts a last position that overhangs the padding, as long as it starts before the padding.
	Ceil bool
}

// slide is a window along one axis.
type slide struct {
	extent, kernel, stride, dilation te.Expr
	before, after                    te.Expr
	positions                        te.Expr
	overhangs                        bool // the last position may reach beyond extent
}

// span is the distance from the kernel's first tap to its last, inclusive.
func (s slide) span() te.Expr { return s.kernel.Sub(one).Mul(s.dilation).Add(one) }

func (s slide) source(position, tap te.Expr) te.Expr {
	return position.Mul(s.stride).Add(tap.Mul(s.dilation)).Sub(s.before)
}

// split shares out padding between the two ends.
func (s *slide) split(total te.Expr, padding Padding) {
	s.before = total.FloorDiv(two)
	if s.after = total.Sub(s.before); padding != PadSameUpper {
		s.before, s.after = s.after, s.before
	}
}

// slides is a window along every spatial axis.
type slides []slide

// entry returns the value for an axis from a list that may be empty.
func (b *builder) entry(list []int, axis, axes, least int, what string) te.Expr {
	if len(list) == 0 || !b.check(len(list) == axes, "%s %v do not fit %d spatial axes", what, list, axes) {
		return te.Const(least)
	}
	b.check(list[axis] >= least && list[axis] < 1<<31, "%s %v are out of range", what, list)
	return te.Const(list[axis])
}

// geometry reads a window's lists, leaving its positions to be decided.
func (b *builder) geometry(w Window, extents, kernel te.Shape) slides {
	n := len(extents)
	if !b.check(len(kernel) == n, "kernel %v does not fit %d spatial axes", kernel, n) {
		return nil
	}
	b.check(w.Padding >= PadExplicit && w.Padding <= PadSameLower, "unknown padding %d", w.Padding)
	window := make(slides, n)
	for axis := range window {
		b.require(kernel[axis].Gt(zero), "kernel %v is empty", kernel)
		window[axis] = slide{
			extent: extents[axis], kernel: kernel[axis],
			stride: b.entry(w.Strides, axis, n, 1, "strides"), dilation: b.entry(w.Dilations, axis, n, 1, "dilations"),
			before: b.entry(w.Before, axis, n, 0, "pads"), after: b.entry(w.After, axis, n, 0, "pads"),
		}
	}
	return window
}

func (b *builder) slide(w Window, extents, kernel te.Shape) slides {
	window := b.geometry(w, extents, kernel)
	for axis := range window {
		s := &window[axis]
		if w.Padding != PadExplicit {
			s.positions = ceilDiv(s.extent, s.stride)
			s.split(s.positions.Sub(one).Mul(s.stride).Add(s.span()).Sub(s.extent).Max(zero), w.Padding)
		} else {
			room := s.extent.Add(s.before).Add(s.after).Sub(s.span())
			s.positions = room.FloorDiv(s.stride).Add(one)
			if w.Ceil && !is(s.stride, 1) {
				s.positions = ceilDiv(room, s.stride).Add(one)
				s.overhangs = true
			}
			if w.Ceil && !proved(s.after.Add(s.stride).Le(s.span())) {
				s.positions = s.positions.Min(ceilDiv(s.extent.Add(s.before), s.stride))
			}
			b.require(s.positions.Gt(zero), "kernel %v is larger than the padded input %v", kernel, extents)
		}
		s.overhangs = s.overhangs || !is(s.after, 0)
	}
	return window
}

func (window slides) positions() te.Shape {
	shape := make(te.Shape, len(window))
	for axis, s := range window {
		shape[axis] = s.positions
	}
	return shape
}

// source returns the input coordinates under a tap at a position, and whether they are clear of the padding.
func (window slides) source(position, tap []te.Expr) (coordinates []te.Expr, inside te.Expr) {
	inside = te.Const(true)
	for axis, s := range window {
		i := s.source(position[axis], tap[axis])
		if !is(s.before, 0) {
			inside = inside.And(i.Ge(zero))
		}
		if s.overhangs {
			inside = inside.And(i.Lt(s.extent))
		}
		coordinates = append(coordinates, i)
	}
	return coordinates, inside
}

// read returns the element of x[batch, channel] under a tap at a position, or padding.
func (window slides) read(x *te.Tensor, batch, channel te.Expr, position, tap []te.Expr, padding te.Expr) te.Expr {
	coordinates, inside := window.source(position, tap)
	return te.Select(inside, x.At(slices.Concat([]te.Expr{batch, channel}, coordinates)...), padding.Cast(x.DType()))
}
