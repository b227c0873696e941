package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// operands are the factors of a contraction, arranged so that A can be read a chunk at a time.
type operands struct {
	a family.Operand
	b *ir.Expr
	// The sum is over taps and then run. Along run, A is consecutive and aligned, and its guard is constant.
	taps, run []*ir.Expr
}

// inPlace returns the operands if A can be read where it is.
func inPlace(a family.Operand, b *ir.Expr, k []*ir.Expr, input ndarray.DType) (operands, bool) {
	address, chunk := a.Address(), chunkBytes/input.Size()
	first := len(k)
	for first > 0 && strideOf(address, k[first-1]) == family.Size(k[first:]) && !a.Guard.Uses(k[first-1]) {
		first--
	}
	aligned := isMultiple(family.Size(k[first:]), chunk) && isMultiple(ir.Substitute(address, zeroed(k[first:]...)), chunk)
	return operands{a, b, k[:first], k[first:]}, aligned && a.Load.Type == input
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
	return plus(ir.MulAdd(plus(s.m.Extent, -1), s.stride, times(plus(s.k.Extent, -1), s.dilation)), 1)
}

func (s slide) at(position *ir.Expr) ir.Bindings {
	if s.dilation == 1 {
		return ir.Bindings{s.m: zero, s.k: position}
	}
	return ir.Bindings{s.m: position, s.k: zero}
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
			ir.Substitute(value, s.at(ir.MulAdd(s.m, s.stride, times(s.k, s.dilation)))) == value {
			slides = append(slides, s)
		}
	}
	slices.SortFunc(slides, func(a, b slide) int { return slices.Index(c.M, a.m) - slices.Index(c.M, b.m) })
	return slides
}

// copied returns operands that read a copy of A: cast, padded, and with its channels last. With few channels, the
// positions between two steps of a window become channels too (space to depth). That adds taps with a weight of zero,
// which an infinite input would turn into NaN, so it is done only if the taps divide evenly or addsTaps allows it.
func copied(c *family.Contraction, input ndarray.DType, addsTaps bool) operands {
	slides, channels, chunk := slidesOf(c), slices.Clone(c.K), chunkBytes/input.Size()
	for _, s := range slides {
		channels = slices.DeleteFunc(channels, func(k *ir.Expr) bool { return k == s.k })
	}
	var phases []*ir.Expr
	for i, s := range slides {
		if family.Size(channels).Max < int64(chunk) && (addsTaps || isMultiple(s.k.Extent, s.stride)) {
			slides[i].fold = s.stride
		}
		phases = append(phases, ir.NewAxis("phase", ir.Int(slides[i].fold)))
	}
	depth := slices.Concat(phases, channels)
	lane := ir.NewAxis("k", roundUp(family.Size(depth), chunk))
	atLane, used := family.Merged(depth, lane), ir.Lt(lane, family.Size(depth))

	var axes, index, taps []*ir.Expr
	source, weight, inside, weighed := ir.Bindings{}, ir.Bindings{}, used, used
	for _, v := range slices.Concat(c.Batch, c.M) {
		at := slices.IndexFunc(slides, func(s slide) bool { return s.m == v })
		if at < 0 {
			axes, index = append(axes, v), append(index, v)
			continue
		}
		s, phase := slides[at], atLane[phases[at]]
		position, tap := ir.NewAxis("i", covering(s.span(), s.fold)), ir.NewAxis("k", covering(s.k.Extent, s.fold))
		if s.fold > 1 {
			position = ir.NewAxis("i", plus(ir.Add(s.m.Extent, tap.Extent), -1))
		}
		axes, taps = append(axes, position), append(taps, tap)
		index = append(index, ir.MulAdd(v, s.stride/s.fold, times(tap, s.dilation)))
		source, inside = joined(source, s.at(ir.MulAdd(position, s.fold, phase))), ir.And(inside, ir.Lt(ir.MulAdd(position, s.fold, phase), s.span()))
		weight[s.k] = ir.MulAdd(tap, s.fold, phase)
		weighed = ir.And(weighed, ir.Lt(weight[s.k], s.k.Extent))
	}
	axes = append(axes, lane)
	packed := ir.Seal(ir.Tensor{
		Kind: ir.Compute, Name: c.A.Load.Tensor.Name, Type: input, Shape: ir.Extents(axes), Axes: axes,
		Body: ir.Cast(input, orZero(inside, ir.Substitute(c.A.Value(), joined(atLane, source)))),
	})
	b := orZero(weighed, ir.Substitute(c.B.Value(), joined(atLane, weight)))
	k := slices.DeleteFunc(append(taps, lane), func(v *ir.Expr) bool { return v.Extent.Is(1) })
	o, _ := inPlace(family.Operand{Load: ir.Load(packed, append(index, lane)...), Guard: always}, b, k, input)
	return o
}

// packedLen bounds the elements in any copy of a contraction's operands.
func packedLen(c *family.Contraction) *ir.Expr {
	const tile = 256
	b := ir.Mul(family.Size(c.Batch), ir.Mul(plus(family.Size(c.N), tile), plus(family.Size(c.K), rowBytes)))
	if c.B.IsConstant() {
		b = zero
	}
	return ir.Max(b, copied(c, ndarray.Float16, true).a.Load.Tensor.Len())
}

func orZero(cond, value *ir.Expr) *ir.Expr { return ir.Select(cond, value, ir.Number(value.Type, 0)) }

// panels is B as the kernels read it: for each step along K, one row of rowBytes for each column, exactly as it will
// be in shared memory. A tile's share of a step is then one consecutive piece.
type panels struct {
	multiplier
	batch          []*ir.Expr
	steps, columns *ir.Expr
	// at returns an element of B in terms of batch, or 0 outside it.
	at func(k, column *ir.Expr) *ir.Expr
}

// swizzled returns where a chunk of a row is stored. No two of eight rows keep the same chunk in the same banks.
func swizzled(chunk, row *ir.Expr) *ir.Expr { return ir.Binary(ir.OpXor, chunk, mod(row, rowChunks)) }

func (p panels) tensor(name string) *ir.Tensor {
	inner := ir.NewAxes("i", []*ir.Expr{p.steps, p.columns, ir.Int(rowChunks), ir.Int(p.chunk())})
	step, row, chunk, element := inner[0], inner[1], inner[2], inner[3]
	k := ir.MulAdd(ir.MulAdd(step, rowChunks, swizzled(chunk, row)), p.chunk(), element)
	axes := slices.Concat(p.batch, inner)
	return ir.Seal(ir.Tensor{
		Kind: ir.Compute, Name: name, Type: p.input, Shape: ir.Extents(axes), Axes: axes, Body: ir.Cast(p.input, p.at(k, p.column(row))),
	})
}

// packing is the method of panels that are made at run time. A thread takes one chunk of each of a run of columns,
// so it reads whole chunks whichever way B is stored.
type packing struct {
	site
	panels
}

func (packing) schedules() []schedule.Schedule { return []schedule.Schedule{{Threads: 128}} }

func (p packing) lower(s schedule.Schedule) []*loop.Kernel {
	shape := []*ir.Expr{family.Size(p.batch), p.steps, over(p.columns, columnRun), ir.Int(rowChunks)}
	return []*loop.Kernel{p.overItems("pack", ir.Product(shape), s.Threads, func(t *thread, item *ir.Expr) {
		index := ir.Unflatten(item, shape)
		index = sequence(len(shape), func(i int) *ir.Expr { return t.LetIndex(index[i], shape[i]) })
		batch, step, run, chunk := index[0], index[1], index[2], index[3]
		var stores []store
		for i := range columnRun {
			column := ir.MulAdd(run, columnRun, ir.Int(i))
			row := p.row(column)
			start := ir.Flatten([]*ir.Expr{batch, step, row, swizzled(chunk, row)}, []*ir.Expr{shape[0], p.steps, p.columns, shape[3]})
			for e := range p.chunk() {
				value := p.at(ir.MulAdd(ir.MulAdd(step, rowChunks, chunk), p.chunk(), ir.Int(e)), column)
				stores = append(stores, store{p.site.tensor, ir.MulAdd(start, p.chunk(), ir.Int(e)), ir.Cast(p.input, value), always}.at(family.Merged(p.batch, batch), always))
			}
		}
		t.write(stores)
	})}
}
