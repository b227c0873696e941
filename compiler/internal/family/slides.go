package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Slide is a pair of a contraction's axes that A depends on only through Position*Stride + Tap.
type Slide struct {
	Position, Tap *ir.Expr // one of M, and one of K
	Stride        int
}

// Span returns how many values Position*Stride + Tap takes.
func (s Slide) Span() *ir.Expr {
	return ir.MulAdd(ir.Sub(s.Position.Extent, ir.Int(1)), s.Stride, s.Tap.Extent)
}

// Slides returns the windows that slide over A and leave no gaps, outermost first.
func (c *Contraction) Slides() (slides []Slide) {
	value := c.A.Value()
	for _, position := range c.M {
		for _, index := range c.A.Load.Args {
			at := slices.IndexFunc(c.K, func(tap *ir.Expr) bool { return Stride(index, tap).Is(1) })
			stride, constant := Stride(index, position).Int()
			if at < 0 || !constant || stride < 1 || stride > c.K[at].Extent.Min {
				continue
			}
			tap := c.K[at]
			taken := slices.ContainsFunc(slides, func(s Slide) bool { return s.Tap == tap || s.Position == position })
			if !taken && value == ir.Substitute(value, ir.Bindings{position: ir.Add(position, ir.Int(1)), tap: ir.Sub(tap, ir.Int(stride))}) {
				slides = append(slides, Slide{position, tap, int(stride)})
			}
		}
	}
	return slides
}

// Channels returns the axes of K that do not slide.
func (c *Contraction) Channels() []*ir.Expr {
	slides := c.Slides()
	return slices.DeleteFunc(slices.Clone(c.K), func(v *ir.Expr) bool {
		return slices.ContainsFunc(slides, func(s Slide) bool { return s.Tap == v })
	})
}

// Gathered returns c reading a new tensor in place of A, which holds A's padding too, in the type of its arithmetic.
// Its axes are in the order of the result's and then the channels, or else in A's own order.
func (c *Contraction) Gathered(channelsLast bool) *Contraction {
	axes := slices.DeleteFunc(slices.Concat(c.Batch, c.M, c.Channels()), func(v *ir.Expr) bool { return !c.A.Uses(v) })
	if !channelsLast {
		axes = ByStride(axes, c.A.Address())
	}
	shape, index, sources := ir.Extents(axes), slices.Clone(axes), slices.Clone(axes)
	origin := ir.Bindings{}
	for _, s := range c.Slides() {
		at := slices.Index(axes, s.Position)
		shape[at], index[at], sources[at] = s.Span(), ir.MulAdd(s.Position, s.Stride, s.Tap), s.Tap
		origin[s.Position] = ir.Int(0)
	}
	copied := ir.NewCompute(c.A.Load.Tensor.Name, shape, func(i []*ir.Expr) *ir.Expr {
		return ir.Cast(ir.Arithmetic(c.Sum.Type), ir.Substitute(c.A.Value(), origin.And(sources, i)))
	})
	gathered := *c
	gathered.A = Operand{ir.Load(copied, index...), ir.Bool(true)}
	gathered.K = ByStride(c.K, gathered.A.Address())
	return &gathered
}
