package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Slide is a pair of a contraction's axes that A depends on only through Position*Stride + Tap*Dilation.
type Slide struct {
	Position, Tap    *ir.Expr // one of M, and one of K
	Stride, Dilation int      // one of them is 1
}

func (s Slide) at(position, tap *ir.Expr) *ir.Expr {
	return ir.MulAdd(position, s.Stride, ir.Mul(tap, ir.Int(s.Dilation)))
}

// Span returns how many elements lie under the windows.
func (s Slide) Span() *ir.Expr {
	one := ir.Int(1)
	return ir.Add(s.at(ir.Sub(s.Position.Extent, one), ir.Sub(s.Tap.Extent, one)), one)
}

// Roles returns the axis that moves one element at a time, and so can reach all of the Span while the other rests at 0.
func (s Slide) Roles() (stepping, resting *ir.Expr) {
	if s.Dilation > 1 {
		return s.Position, s.Tap
	}
	return s.Tap, s.Position
}

// slide returns how a position and a tap move an index, if together they leave no gaps.
func slide(index, position, tap *ir.Expr) (s Slide, ok bool) {
	stride, fixedStride := Stride(index, position).Int()
	dilation, fixedDilation := Stride(index, tap).Int()
	dense := dilation == 1 && stride <= tap.Extent.Min || stride == 1 && dilation <= min(position.Extent.Max, widestDilation)
	return Slide{position, tap, int(stride), int(dilation)}, fixedStride && fixedDilation && stride > 0 && dilation > 0 && dense
}

const widestDilation = 64

// SlideOf returns how a position and a tap move a load, if they leave no gaps, and a value depends on them only through that.
func SlideOf(load, value, position, tap *ir.Expr) (Slide, bool) {
	for _, index := range load.Args {
		s, ok := slide(index, position, tap)
		if ok && value == ir.Substitute(value, ir.Bindings{position: ir.Add(position, ir.Int(s.Dilation)), tap: ir.Sub(tap, ir.Int(s.Stride))}) {
			return s, true
		}
	}
	return Slide{}, false
}

// Slides returns the windows that slide over A and leave no gaps, outermost first.
func (c *Contraction) Slides() (slides []Slide) {
	value := c.A.Value()
	for _, position := range c.M {
		for _, tap := range c.K {
			if slices.ContainsFunc(slides, func(s Slide) bool { return s.Tap == tap || s.Position == position }) {
				continue
			}
			if s, ok := SlideOf(c.A.Load, value, position, tap); ok {
				slides = append(slides, s)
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
		stepping, resting := s.Roles()
		shape[at], index[at], sources[at], origin[resting] = s.Span(), s.at(s.Position, s.Tap), stepping, ir.Int(0)
	}
	copied := ir.NewCompute(c.A.Load.Tensor.Name, shape, func(i []*ir.Expr) *ir.Expr {
		return ir.Cast(ir.Arithmetic(c.Sum.Type), ir.Substitute(c.A.Value(), origin.And(sources, i)))
	})
	gathered := *c
	gathered.A = Operand{Load: ir.Load(copied, index...), Guard: ir.Bool(true)}
	gathered.K = ByStride(c.K, gathered.A.Address())
	return &gathered
}

// IsThinWindow reports whether c is a depthwise convolution with a small multiplier, which is better done as a map.
func (c *Contraction) IsThinWindow() bool {
	const largestMultiplier = 3
	return len(c.Batch) > 0 && Size(c.N).Max <= largestMultiplier && IsWindow(c.Tensor)
}

// StoresTransposed reports whether c's rows, and not its columns, are consecutive where it is stored.
func (c *Contraction) StoresTransposed() bool {
	return len(c.M) > 0 && (c.B.IsConstant() || c.isSwapped || len(c.Slides()) > 0) && IsConsecutive(c.Address(), c.M)
}

// SuitsLines reports whether c is a shallow convolution whose result has its pixels last. Gathering its few terms then takes
// less time than transposing its many channels would.
func (c *Contraction) SuitsLines(fn *ir.Func) bool {
	const deepest, shortestLine = 64, 32
	if !c.B.IsConstant() || !c.IsPlain() || len(c.Slides()) == 0 || len(c.M) == 0 || c.IsThinWindow() {
		return false
	}
	line := c.M[len(c.M)-1]
	return Size(c.K).Max <= min(deepest, Size(c.N).Min) && Stride(c.Address(), line).Is(1) && fn.Estimate(line.Extent) >= shortestLine
}

// ByLines returns c with its operands swapped, so that its columns are the pixels of one line.
func (c *Contraction) ByLines() *Contraction {
	if !c.A.Guard.Is(1) {
		c = c.Gathered(false)
	}
	return c.InBatches(len(c.M) - 1).Swapped()
}

// ByImages returns c with its outer rows as batches, if it then StoresTransposed, as a convolution does whose result has its pixels
// last. Otherwise it returns c.
func (c *Contraction) ByImages(fn *ir.Func) *Contraction {
	const fewestPixels = 256
	if !c.B.IsConstant() || !c.IsPlain() || c.StoresTransposed() {
		return c
	}
	for outer := 1; outer < len(c.M); outer++ {
		if single := c.InBatches(outer); single.StoresTransposed() && fn.Estimate(Size(single.M)) >= fewestPixels {
			return single
		}
	}
	return c
}
