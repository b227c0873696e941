package ops

import (
	"cmp"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// SuppressionOptions configures [NonMaxSuppression].
type SuppressionOptions struct {
	// Overlap is the intersection over union above which the lower-scoring of two boxes is dropped.
	Overlap float64
	// MinScore is what a box's score must exceed.
	MinScore float64
	// Candidates is how many of the best-scoring boxes are considered, at a cost of its square; 1024 by default.
	Candidates int
	// Classes, of shape [N, boxes], keeps boxes of different classes from suppressing each other.
	Classes *te.Tensor
}

// NonMaxSuppression picks up to limit boxes from each image, best first, skipping any that overlaps a better pick.
// Boxes are [N, boxes, 4], as x₁, y₁, x₂, y₂, and scores are [N, boxes]. The result, int64 [N, limit], holds the
// positions of the picks, then −1.
func NonMaxSuppression(boxes, scores *te.Tensor, limit int, o SuppressionOptions) *te.Tensor {
	b := begin("NonMaxSuppression", boxes, scores)
	b.optional(o.Classes)
	b.check(limit >= 0 && o.Candidates >= 0, "the limit is %d, with %d candidates", limit, o.Candidates)
	if !b.rank(scores, 2, "the score tensor") || !b.float(scores) || !b.float(boxes) {
		return b.failed()
	}
	b.equalShapes(boxes.Shape(), inserted(scores.Shape(), 2, te.Const(4)), "the extents of the boxes and of four for each score")
	if o.Classes != nil {
		b.equalShapes(o.Classes.Shape(), scores.Shape(), "the extents of the classes and the scores")
	}
	if !b.ok() {
		return b.failed()
	}
	passes := func(score te.Expr) te.Expr { return score.Gt(te.Const(o.MinScore)) }
	passing := Map(func(s te.Expr) te.Expr { return te.Select(passes(s), s, lowest(s.DType())) }, scores) // NaN goes last
	count := scores.Dim(1).Min(te.Const(cmp.Or(o.Candidates, 1024)))
	best, order := TopK(passing, count, 1, TopKOptions{})
	corners := GatherND(boxes, Unsqueeze(order, -1), 1).Materialize()
	classes := Map(func(te.Expr) te.Expr { return zero }, order)
	if o.Classes != nil {
		classes = GatherElements(o.Classes, order, 1).Materialize()
	}
	kept := te.Scan(b.name, ndarray.Bool, best.Shape(), 1, func(index []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
		n, i := index[0], index[1]
		suppressed := te.Max(te.Shape{count}, func(j te.Expr) te.Expr {
			rivals := classes.At(n, i).Eq(classes.At(n, j)).And(overlap(corners, n, i, j).Gt(te.Const(o.Overlap)))
			return te.Select(earlier(j), rivals, te.Const(false))
		})
		return te.Select(passes(best.At(n, i)), suppressed.Not(), te.Const(false))
	})
	keptFirst := te.ArgSort(b.name, Cast(kept, ndarray.Int32), 1, true)
	return b.compute(te.Shape{scores.Dim(0), te.Const(limit)}, func(index []te.Expr) te.Expr {
		n, none := index[0], te.Const(-1)
		candidate := keptFirst.At(n, index[1])
		return te.Select(index[1].Lt(count), te.Select(kept.At(n, candidate), order.At(n, candidate), none), none)
	})
}

// overlap is the intersection over union of boxes i and j of image n.
func overlap(boxes *te.Tensor, n, i, j te.Expr) te.Expr {
	at := func(box te.Expr, corner int) te.Expr { return wide(boxes.At(n, box, te.Const(corner))) }
	area := func(box te.Expr) te.Expr { return at(box, 2).Sub(at(box, 0)).Mul(at(box, 3).Sub(at(box, 1))) }
	shared := func(axis int) te.Expr {
		return Relu(at(i, axis+2).Min(at(j, axis+2)).Sub(at(i, axis).Max(at(j, axis))))
	}
	intersection := shared(0).Mul(shared(1))
	return intersection.Div(area(i).Add(area(j)).Sub(intersection))
}

// RoiAlignOptions configures [RoiAlign].
type RoiAlignOptions struct {
	Scale float64 // from the boxes' coordinates to x's; 1 by default
	// Samples is the number of points along each side of a cell. By default there is one for each element of x
	// that the side spans, and a box over twice the size of x fails the run.
	Samples int
	// Unaligned leaves out the shift by half an element, and makes each box at least one element wide.
	Unaligned bool
	// Max takes the largest weighted element, as ONNX does, in place of the mean of the samples.
	Max bool
}

// RoiAlign pools boxes [R, 4], as x₁, y₁, x₂, y₂, out of x [N, C, H, W] into [R, C, height, width]. Box r lies in
// image images[r].
func RoiAlign(x, boxes, images *te.Tensor, height, width int, o RoiAlignOptions) *te.Tensor {
	b := begin("RoiAlign", x, boxes, images)
	b.check(height > 0 && width > 0 && o.Samples >= 0, "the result is %d by %d, with %d samples", height, width, o.Samples)
	if !b.rank(x, 4, "the input") || !b.float(x) || !b.rank(images, 1, "the image list") || !b.integer(images, "the images") {
		return b.failed()
	}
	if b.equalShapes(boxes.Shape(), te.Shape{images.Dim(0), te.Const(4)}, "the extents of the boxes and of four for each"); !b.ok() {
		return b.failed()
	}
	boxes = Cast(boxes, realType(x.DType()))
	rows, columns := o.side(boxes, 1, x.Dim(2), height), o.side(boxes, 0, x.Dim(3), width)
	return b.compute(te.Shape{images.Dim(0), x.Dim(1), te.Const(height), te.Const(width)}, func(i []te.Expr) te.Expr {
		box, combine, nothing := i[0], foldSum, zero
		if o.Max {
			combine, nothing = foldMax, lowest(boxes.DType())
		}
		total := combine(te.Shape{rows.limit, two, columns.limit, two}, func(k []te.Expr) te.Expr {
			row, rowWeight := rows.tap(box, i[2], k[0], k[1])
			column, columnWeight := columns.tap(box, i[3], k[2], k[3])
			value := wide(x.At(images.At(box).Cast(ndarray.Int64), i[1], row, column)).Mul(rowWeight).Mul(columnWeight)
			return te.Select(k[0].Lt(rows.samples.At(box)).And(k[2].Lt(columns.samples.At(box))), value, nothing)
		})
		count := rows.samples.At(box).Mul(columns.samples.At(box))
		if !o.Max {
			total = total.Div(count.Cast(total.DType()))
		}
		return te.Select(count.Gt(zero), total, zero).Cast(x.DType())
	})
}

// boxSide is how RoiAlign divides boxes along one axis. Its tensors have an element for each box.
type boxSide struct {
	start, cell, samples *te.Tensor
	extent, limit        te.Expr
}

func (o RoiAlignOptions) side(boxes *te.Tensor, corner int, extent te.Expr, cells int) boxSide {
	edge := func(box te.Expr, corner int) te.Expr {
		return boxes.At(box, te.Const(corner)).Mul(te.Const(cmp.Or(o.Scale, 1)))
	}
	each := func(f func(box te.Expr) te.Expr) *te.Tensor { return te.Compute("RoiAlign", boxes.Shape()[:1], f) }
	shift, least := half, lowest(boxes.DType())
	if o.Unaligned {
		shift, least = zero, one
	}
	s := boxSide{extent: extent, limit: te.Const(o.Samples)}
	s.start = each(func(box te.Expr) te.Expr { return edge(box, corner).Sub(shift) })
	s.cell = each(func(box te.Expr) te.Expr {
		return edge(box, corner+2).Sub(edge(box, corner)).Max(least).Div(te.Const(cells))
	})
	s.samples = each(func(te.Expr) te.Expr { return te.Const(o.Samples) })
	if o.Samples == 0 {
		s.limit = ceilDiv(extent.Mul(two), te.Const(cells))
		// Looking the count up makes one beyond the limit an index error.
		allowed := te.Compute("samples of a box up to twice the image's size", te.Shape{s.limit.Add(one)}, unchanged)
		s.samples = Map(func(cell te.Expr) te.Expr { return allowed.At(wholePart(cell.Ceil()).Max(zero)) }, s.cell)
	}
	return s
}

// tap returns the lower or upper neighbour of a sample point, and its weight.
func (s boxSide) tap(box, cell, sample, upper te.Expr) (position, weight te.Expr) {
	toReal := func(e te.Expr) te.Expr { return e.Cast(s.start.DType()) }
	c := s.start.At(box).Add(s.cell.At(box).Mul(toReal(cell).Add(toReal(sample).Add(half).Div(toReal(s.samples.At(box))))))
	inside := c.Ge(te.Const(-1)).And(c.Le(toReal(s.extent)))
	c = clamp(c, zero, toReal(s.extent.Sub(one)))
	weight = filter{}.weight(c.Floor().Add(toReal(upper)).Sub(c))
	return BorderEdge.fold(wholePart(c).Add(upper), s.extent), te.Select(inside, weight, zero)
}
