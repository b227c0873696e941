package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// banded is a window over a shallow product that is too large for the second cache, as a depthwise convolution after an
// expansion is. Each task computes a band of the product's rows, for a strip of its channels, in its own memory, and then the
// windows there. Neighbouring bands both compute the rows that they share.
type banded struct {
	source *product
	load   *ir.Expr
	rows   family.Slide
}

// asBanded returns nil unless the nest is such a window, over images with their channels last.
func (l *Lowerer) asBanded(n *nest) *banded {
	const imageAxes = 3
	if !family.IsWindow(n.tensor) || len(n.stores) > 1 || len(n.axes) < imageAxes {
		return nil
	}
	reduce := family.OnlyReduction(n.tensor)
	load := family.WidestLoad(reduce.Args[0], reduce.Args[1:])
	source, last := load.Tensor, len(load.Args)-1
	reads := slices.DeleteFunc(ir.Find(ir.OpLoad, n.values()...), func(e *ir.Expr) bool { return e.Tensor != source })
	isAlone := len(reads) == 1 && reads[0] == load
	if !isAlone || len(l.readers[source]) != 1 || !l.exceedsL2(source, 2) || last < imageAxes-1 || load.Args[last] != n.inner() ||
		family.Size(n.axes[:len(n.axes)-imageAxes]) != ir.Product(source.Shape[:last+1-imageAxes]) {
		return nil
	}
	images := slices.DeleteFunc(slices.Clone(load.Args[:last+1-imageAxes]), func(i *ir.Expr) bool { return i.Is(0) })
	p := l.asProduct(source)
	if p == nil || !p.B.IsConstant() || p.dot != nil || p.decoding != nil || p.n != n.inner().Extent || p.n != source.Shape[last] ||
		!slices.Equal(images, n.axes[:len(n.axes)-imageAxes]) || !family.IsConsecutive(p.Address(), slices.Concat(p.M, p.N)) || len(p.Batch) > 0 ||
		p.depth()*l.typical(p.n)*p.element.Size() > l.cpu.Costs.WholeB {
		return nil
	}
	row := n.axes[len(n.axes)-imageAxes]
	for _, tap := range reduce.Args[1:] {
		_, offset := ir.Separate(load.Args[last+1-imageAxes], row, tap)
		if s, ok := family.SlideOf(load, load, row, tap); ok && load.Args[last+1-imageAxes].Uses(row) && offset.IsSize() {
			b := &banded{p, load, s}
			if p.tiling = b.tiling(); p.tiling.TileN > 0 && !tap.Extent.HasSize() {
				return b
			}
		}
	}
	return nil
}

func (k kernel) inBands(n *nest, slide *ir.Expr, b *banded) {
	const sharedRowsShare = 8 // a band has so many rows for each that it shares
	p, s, shape := b.source, b.rows, b.load.Tensor.Shape
	k.Kernel().Absorbed = []*ir.Tensor{p.Tensor}
	p.isLocal = true
	height, width, one := shape[len(shape)-3], shape[len(shape)-2], ir.Int(1)
	reach := (int(s.Tap.Extent.Max)-1)*s.Dilation + 1
	most := ceilDiv(sharedRowsShare*max(reach-s.Stride, 1), s.Stride)
	if length, fixed := s.Position.Extent.Int(); fixed {
		most = evenShare(int(length), most)
	}
	band, tileHeight := ir.Min(ir.Int(most), s.Position.Extent), ir.Int(p.tiling.TileM)
	span := (most-1)*s.Stride + reach
	memory := k.Shared(p.Tensor.Type, ir.Add(ir.Mul(width, ir.Int(span)), ir.Add(tileHeight, tileHeight)), p.n)

	images, strip := n.axes[:len(n.axes)-3], ir.Min(ir.Int(p.tiling.TileN), p.n)
	tasks := append(ir.Extents(images), ir.CeilDiv(s.Position.Extent, ir.Int(most)), ir.FloorDiv(p.n, strip))
	k.parallel(tasks, longestTask, func(index []*ir.Expr) {
		k.inTask = true
		image, column, starts := ir.Flatten(index[:len(images)], ir.Extents(images)), index[len(images)+1], ir.Add(ir.Sub(s.Position.Extent, band), one)
		top := k.LetIndex(ir.Min(ir.Mul(index[len(images)], ir.Int(most)), ir.Sub(starts, one)), starts)
		first := ir.Substitute(b.load.Args[len(shape)-3], ir.Bindings{s.Position: top, s.Tap: ir.Int(0)})
		pixelAt := func(row *ir.Expr) *ir.Expr {
			return ir.Mul(ir.Add(ir.Mul(image, height), ir.Max(ir.Min(row, height), ir.Int(0))), width)
		}
		tiles := ir.CeilDiv(p.m, tileHeight)
		from, to := k.LetIndex(ir.FloorDiv(pixelAt(first), tileHeight), ir.Add(tiles, one)), ir.CeilDiv(pixelAt(ir.Add(first, ir.Int(span))), tileHeight)
		k.Place(p.Tensor, k.Point(memory, ir.Unary(ir.OpNeg, ir.Mul(ir.Mul(from, tileHeight), p.n)), ir.Bool(true), nil))
		k.Range(from, to, tiles, 0, func(row *ir.Expr) { p.tileAt(k, tilePosition{row: row, column: column, turn: ir.Int(0)}) })

		y, channel := ir.NewAxis("i", band), ir.NewAxis("i", strip)
		rest := &nest{n.tensor, []*ir.Expr{y, n.axes[len(n.axes)-2], channel}, n.stores}
		at := ir.Bindings{s.Position: ir.Add(top, y), n.inner(): ir.Add(ir.Mul(column, strip), channel)}
		rest.rewrite(at.And(images, index).Rewriter())
		k.emitNest(rest, slide)
	})
}

// tiling returns the product's best tile whose strips are all alike, or one that is a single strip. Its TileN is 0 if there is none.
func (b *banded) tiling() schedule.Schedule {
	columns := int(b.source.n.Max)
	for _, s := range b.source.tiles() {
		if columns%s.TileN == 0 || columns < s.TileN {
			s.TaskM = 1
			return s
		}
	}
	return schedule.Schedule{}
}
