package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/te"
)

// layouts gives the places of an image's batch, channels, height and width: channels first, then channels last.
var layouts = [][]int{{0, 1, 2, 3}, {0, 3, 1, 2}}

// asConvolution matches a product that is a two-dimensional convolution, with its factors in either order.
func asConvolution(p product) *call {
	for _, pair := range [][2]family.Operand{{p.a, p.b}, {p.b, p.a}} {
		image, filter := pair[0], pair[1]
		// Where no window tells a convolution from a matrix product, the filter's four axes do.
		filters := !p.slides(filter) && (p.slides(image) || len(filter.Load.Args) == 4)
		if !filters || len(image.Load.Args) != 4 || !paddedWithZeros(image) {
			continue
		}
		for _, layout := range layouts {
			if c := p.convolution(image, filter, layout); c != nil {
				return c
			}
		}
	}
	return nil
}

// paddedWithZeros reports whether the guard holds all over the tensor. That it holds nowhere else is already checked.
func paddedWithZeros(o family.Operand) bool {
	var inside ir.Facts
	for axis, index := range o.Load.Args {
		inside = inside.Given(ir.And(ir.Le(ir.Int(0), index), ir.Lt(index, o.Load.Tensor.Shape[axis])), true)
	}
	return !slices.ContainsFunc(ir.Conjuncts(o.Guard), func(cond *ir.Expr) bool { return !inside.Implies(cond) })
}

// convolution matches
//
//	sum over c, r, s of image[n, group(k)*|c| + c, height(i, r), width(j, s)] * filter(k, c, r, s)
//
// An axis of extent 1 has left the expressions, so each is a list of one axis or none.
func (p product) convolution(image, filter family.Operand, layout []int) *call {
	source := image.Load.Tensor
	index, shape := ir.Permute(image.Load.Args, layout), ir.Permute(source.Shape, layout)
	n, k, c := usedBy(index[0].Uses, p.axes), usedBy(filter.Uses, p.axes), usedBy(index[1].Uses, p.summed)
	height, okHeight := p.asWindow(index[2], shape[2])
	width, okWidth := p.asWindow(index[3], shape[3])
	groups, okGroups := ir.FloorDiv(shape[1], family.Size(c)).Int()
	if !okHeight || !okWidth || !okGroups || groups < 1 ||
		!partition(p.axes, n, k, height.positions, width.positions) || !partition(p.summed, c, height.taps, width.taps) {
		return nil
	}
	filters := ir.FloorDiv(family.Size(k), ir.Int(groups))
	channel := ir.Add(ir.Mul(ir.FloorDiv(family.RowMajor(k), filters), family.Size(c)), family.RowMajor(c))
	if index[0] != family.RowMajor(n) || shape[0] != family.Size(n) || index[1] != channel ||
		shape[1] != ir.Mul(family.Size(c), ir.Int(groups)) || family.Size(k) != ir.Mul(filters, ir.Int(groups)) {
		return nil
	}

	axes := ir.NewAxes("i", source.Shape)
	whole := family.Operand{Load: ir.Load(source, axes...), Guard: ir.Bool(true)}
	params := te.Conv2DParams{
		Stride: [2]int{height.stride, width.stride}, Padding: [2]int{height.padding, width.padding},
		Dilation: [2]int{height.dilation, width.dilation}, Groups: int(groups),
	}
	return &call{
		operands: [2]*ir.Tensor{
			arranged(whole, slices.Collect(slices.Chunk(ir.Permute(axes, layout), 1))...),
			arranged(filter, k, c, height.taps, width.taps),
		},
		index: []*ir.Expr{family.RowMajor(n), family.RowMajor(k), height.result, width.result},
		offer: func(library te.Library, x, w *te.Tensor) *te.Tensor {
			if library.Conv2D == nil {
				return nil
			}
			return library.Conv2D(x, w, params)
		},
	}
}

// partition reports whether each of the axes is in exactly one part, and alone there.
func partition(axes []*ir.Expr, parts ...[]*ir.Expr) bool {
	all := slices.Concat(parts...)
	return len(all) == len(axes) && !slices.ContainsFunc(parts, func(part []*ir.Expr) bool { return len(part) > 1 }) &&
		!slices.ContainsFunc(axes, func(v *ir.Expr) bool { return !slices.Contains(all, v) })
}

// window is how a convolution moves along its image's height or width.
type window struct {
	positions, taps           []*ir.Expr
	stride, dilation, padding int
	result                    *ir.Expr // the position in the library's result
}

// maxSurplus bounds the positions that a library computes for nothing before the first that is read.
const maxSurplus = 8

// asWindow matches the index stride*position + dilation*tap - padding.
func (p product) asWindow(index, extent *ir.Expr) (window, bool) {
	w := window{positions: usedBy(index.Uses, p.axes), taps: usedBy(index.Uses, p.summed)}
	rest := index
	step := func(axes []*ir.Expr) int {
		if len(axes) == 0 {
			return 1
		}
		stride, remainder, linear := ir.Linear(rest, axes[0])
		if n, constant := stride.Int(); linear && constant {
			rest = remainder
			return int(n)
		}
		return 0
	}
	w.stride, w.dilation = step(w.positions), step(w.taps)
	first, constant := rest.Int()
	if w.stride < 1 || w.dilation < 1 || !constant {
		return w, false
	}
	// Libraries pad both ends alike. Where the far end needs more, both get whole strides more, and the result shifts.
	for surplus := range maxSurplus + 1 {
		w.padding, w.result = surplus*w.stride-int(first), ir.Add(family.RowMajor(w.positions), ir.Int(surplus))
		if w.padding >= 0 && (ir.Facts{}).Less(index, ir.Add(extent, ir.Int(w.padding))) {
			return w, true
		}
	}
	return w, false
}
