package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// operands are the factors of a contraction, arranged so that A can be read a chunk at a time.
type operands struct {
	a, b family.Operand
	// The sum is over taps and then run. Along run, A is consecutive and aligned, and its guard is constant.
	taps, run []*ir.Expr
}

// inPlace returns the operands if A can be read where it is.
func inPlace(a, b family.Operand, k []*ir.Expr, input ndarray.DType) (operands, bool) {
	address, chunk := a.Address(), simt.ChunkBytes/input.Size()
	first := len(k)
	for first > 0 && ix.StrideOf(address, k[first-1]) == family.Size(k[first:]) && !a.Guard.Uses(k[first-1]) {
		first--
	}
	aligned := ix.IsMultiple(family.Size(k[first:]), chunk) && ix.IsMultiple(ir.Substitute(address, ix.Zeroed(k[first:]...)), chunk)
	asStored := a.Load.Type == input && a.Decoded == nil && (a.Fill == nil || a.Fill.Is(0)) // copies pad with zeros
	return operands{a, b, k[:first], k[first:]}, aligned && asStored
}

// slide is a pair of axes along which A depends only on stride*m + k, or on m + dilation*k.
type slide struct {
	m, k             *ir.Expr
	stride, dilation int
	// fold positions of the input become channels of one position of the copy. It is 1, or the stride.
	fold int
}

// span returns the number of positions that the window covers.
func (s slide) span() *ir.Expr {
	lastTap := ix.Times(ix.Plus(s.k.Extent, -1), s.dilation)
	return ix.Plus(ir.MulAdd(ix.Plus(s.m.Extent, -1), s.stride, lastTap), 1)
}

func (s slide) at(position *ir.Expr) ir.Bindings {
	if s.dilation == 1 {
		return ir.Bindings{s.m: ix.Zero, s.k: position}
	}
	return ir.Bindings{s.m: position, s.k: ix.Zero}
}

func slidesOf(c *family.Contraction) (slides []slide) {
	value := c.A.Value()
	for _, index := range c.A.Load.Args {
		free := index.Free()
		if len(free) != 2 || slices.Contains(c.M, free[0]) == slices.Contains(c.M, free[1]) {
			continue
		}
		s := slide{m: free[0], k: free[1], fold: 1}
		if slices.Contains(c.M, s.k) {
			s.m, s.k = s.k, s.m
		}
		stride, dilation := family.Stride(index, s.m), family.Stride(index, s.k)
		s.stride, s.dilation = int(stride.Min), int(dilation.Min)
		regular := !stride.HasSize() && !dilation.HasSize() && min(s.stride, s.dilation) == 1 && max(s.stride, s.dilation) < ir.MaxSize
		repeated := slices.ContainsFunc(slides, func(other slide) bool { return other.m == s.m || other.k == s.k })
		if regular && !repeated && slices.Contains(c.K, s.k) && !s.k.Extent.HasSize() &&
			ir.Substitute(value, s.at(ir.MulAdd(s.m, s.stride, ix.Times(s.k, s.dilation)))) == value {
			slides = append(slides, s)
		}
	}
	slices.SortFunc(slides, func(a, b slide) int { return slices.Index(c.M, a.m) - slices.Index(c.M, b.m) })
	return slides
}

// weightsAt returns B at a point, and zero unless weighed.
func weightsAt(b family.Operand, point ir.Bindings, weighed *ir.Expr) family.Operand {
	moved, isLoad := b.With(point.Rewriter())
	if b.Fill != nil || !isLoad {
		return family.Operand{Load: b.Load, Guard: weighed, Decoded: ir.Substitute(b.Value(), point)}
	}
	moved.Guard = ir.And(weighed, moved.Guard)
	return moved
}

// copied returns operands that read a copy of A: cast, padded, and with its channels last. With few channels, the
// positions between two steps of a window become channels too (space to depth). That adds taps with a weight of zero,
// which an infinite input would turn into NaN, so it is done only if the taps divide evenly or addsTaps allows it.
func copied(c *family.Contraction, input ndarray.DType, addsTaps bool) operands {
	slides, channels, chunk := slidesOf(c), slices.Clone(c.K), simt.ChunkBytes/input.Size()
	for _, s := range slides {
		channels = slices.DeleteFunc(channels, func(k *ir.Expr) bool { return k == s.k })
	}
	var phases []*ir.Expr
	for i, s := range slides {
		if family.Size(channels).Max < int64(chunk) && (addsTaps || ix.IsMultiple(s.k.Extent, s.stride)) {
			slides[i].fold = s.stride
		}
		phases = append(phases, ir.NewAxis("phase", ir.Int(slides[i].fold)))
	}
	depth := slices.Concat(phases, channels)
	channel := ir.NewAxis("k", ix.RoundUp(family.Size(depth), chunk))
	atChannel, used := family.Merged(depth, channel), ir.Lt(channel, family.Size(depth))

	var axes, index, taps []*ir.Expr
	source, weight, inside, weighed := ir.Bindings{}, ir.Bindings{}, used, used
	for _, v := range slices.Concat(c.Batch, c.M) {
		at := slices.IndexFunc(slides, func(s slide) bool { return s.m == v })
		if at < 0 {
			axes, index = append(axes, v), append(index, v)
			continue
		}
		s, phase := slides[at], atChannel[phases[at]]
		position, tap := ir.NewAxis("i", ix.Covering(s.span(), s.fold)), ir.NewAxis("k", ix.Covering(s.k.Extent, s.fold))
		if s.fold > 1 {
			position = ir.NewAxis("i", ix.Plus(ir.Add(s.m.Extent, tap.Extent), -1))
		}
		axes, taps = append(axes, position), append(taps, tap)
		index = append(index, ir.MulAdd(v, s.stride/s.fold, ix.Times(tap, s.dilation)))
		unfolded := ir.MulAdd(position, s.fold, phase)
		source = ix.Joined(source, s.at(unfolded))
		inside = ir.And(inside, ir.Lt(unfolded, s.span()))
		weight[s.k] = ir.MulAdd(tap, s.fold, phase)
		weighed = ir.And(weighed, ir.Lt(weight[s.k], s.k.Extent))
	}
	axes = append(axes, channel)
	element := ix.OrZero(inside, ir.Substitute(c.A.Value(), ix.Joined(atChannel, source)))
	packed := ir.ComputeOver(c.A.Load.Tensor.Name, axes, ir.Cast(input, element))
	b := weightsAt(c.B, ix.Joined(atChannel, weight), weighed)
	k := slices.DeleteFunc(append(taps, channel), func(v *ir.Expr) bool { return v.Extent.Is(1) })
	o, _ := inPlace(family.Operand{Load: ir.Load(packed, append(index, channel)...), Guard: ix.Always}, b, k, input)
	return o
}
