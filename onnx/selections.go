package onnx

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// selectionOperators keep as many elements as their values say.
var selectionOperators = map[string]operator{
	"Compress":          {9, 2, convertCompress},
	"NonMaxSuppression": {10, 5, convertNonMaxSuppression},
	"NonZero":           {9, 1, func(n *node) { n.yield(ops.NonZero(n.input(0))) }},
	"Unique":            {11, 1, convertUnique},
}

// alongAxis returns the first input and its axis, or without that attribute the input as one list.
func (n *node) alongAxis() (*te.Tensor, int) {
	x := n.input(0)
	if n.given("axis") {
		return x, n.axis(n.integer("axis", 0), x.Rank())
	}
	return n.valid(ops.Reshape(x, te.Shape{product(x.Shape())})), 0
}

func convertCompress(n *node) {
	x, axis := n.alongAxis()
	n.yield(ops.Compress(x, n.input(1), axis))
}

func convertUnique(n *node) {
	x, axis := n.alongAxis()
	sorted, length := n.integer("sorted", 1) != 0, x.Dim(axis)
	axisFirst := append([]int{axis}, append(axesBetween(0, axis), axesBetween(axis+1, x.Rank())...)...)
	rows := n.valid(flattened(n.valid(ops.Transpose(x, axisFirst...)), 1))
	order := n.valid(lexicalOrder(rows))

	// In that order, equal rows are a run, which begins with their first appearance.
	begins := te.Compute("Unique", te.Shape{length}, func(i te.Expr) te.Expr {
		differs := te.Max(rows.Shape()[1:], func(j te.Expr) te.Expr {
			return rows.At(order.At(i), j).Ne(rows.At(order.At(i.Sub(one).Max(zero)), j))
		})
		return differs.Or(i.Eq(zero))
	})
	starts := n.valid(ops.Compress(counting(length), begins, 0))
	firsts := ops.Gather(order, starts, 0)
	counts := te.Compute("Unique", starts.Shape(), func(run te.Expr) te.Expr {
		next := run.Add(one)
		return te.Select(next.Lt(starts.Dim(0)), starts.At(next), length).Sub(starts.At(run))
	})
	runs := ops.Map(func(begun te.Expr) te.Expr { return begun.Sub(one) }, ops.CumSum(ops.Cast(begins, ndarray.Int64), 0, ops.CumulativeOptions{}))
	inverse := ops.Gather(runs, inverted(order), 0)
	if !sorted {
		appearance := te.ArgSort("Unique", firsts, 0, false)
		firsts, counts, inverse = ops.Gather(firsts, appearance, 0), ops.Gather(counts, appearance, 0), ops.Gather(inverted(appearance), inverse, 0)
	}
	n.yield(ops.Gather(x, firsts, axis), firsts, inverse, counts)
}

// lexicalOrder sorts a matrix's rows by each column in turn, from the last. Ties keep the order so far.
func lexicalOrder(rows *te.Tensor) *te.Tensor {
	if rows.DType() == ndarray.Bool {
		rows = ops.Cast(rows, ndarray.Int32)
	}
	columns, initial := rows.Dim(1), []*te.Tensor{counting(rows.Dim(0))}
	return te.Loop("Unique", te.LoopOptions{Trips: columns}, initial, func(trip te.Expr, order []*te.Tensor) te.Trip {
		keys := te.Compute("Unique", order[0].Shape(), func(i te.Expr) te.Expr { return rows.At(order[0].At(i), columns.Sub(one).Sub(trip)) })
		return te.Trip{Next: []*te.Tensor{ops.Gather(order[0], te.ArgSort("Unique", keys, 0, false), 0)}}
	}).Next[0]
}

// inverted returns the permutation that undoes another.
func inverted(order *te.Tensor) *te.Tensor {
	positions := counting(order.Dim(0))
	return ops.ScatterElements(positions, order, positions, 0, nil)
}

// dropped is the score of a box that can no longer be picked.
var dropped = te.Const(math.Inf(-1))

// convertNonMaxSuppression picks, in each trip of a loop, the best box that is left in every class of every image, and drops
// those that it overlaps. Only boxes that pass the threshold take part.
func convertNonMaxSuppression(n *node) {
	const boxesInput, scoresInput, limitInput, overlapInput, thresholdInput = 0, 1, 2, 3, 4
	setting := func(input int, dtype ndarray.DType, fallback te.Expr) te.Expr {
		if !n.has(input) || is(product(n.input(input).Shape()), 0) {
			return fallback
		}
		return n.operand(input, dtype, "a setting")
	}
	centred, boxes, scores := n.flag("center_point_box"), n.ranked(boxesInput, 3), ops.Cast(n.ranked(scoresInput, 3), ndarray.Float32)
	fits := boxes.Dim(0).Eq(scores.Dim(0)).And(boxes.Dim(1).Eq(scores.Dim(2))).And(boxes.Dim(2).Eq(te.Const(4)))
	boxes = n.valid(ops.Cast(boxes.Require(fits, "NonMaxSuppression: want boxes [images, boxes, 4] and scores [images, classes, boxes]"), ndarray.Float32))
	limit, most := setting(limitInput, ndarray.Int64, zero), setting(overlapInput, ndarray.Float32, zero)
	threshold := setting(thresholdInput, ndarray.Float32, dropped)

	candidates := n.valid(n.marked(n.valid(ops.Map(func(score te.Expr) te.Expr { return score.Gt(threshold) }, scores))))
	shape := candidates.Shape()
	edges := te.Compute("edges", append(te.Dims(4), shape...), func(edge, image, class, k te.Expr) te.Expr {
		return boxEdge(func(i te.Expr) te.Expr { return boxes.At(image, candidates.At(image, class, k).Max(zero), i) }, edge, centred)
	})
	initial := te.Compute("scores", shape, func(image, class, k te.Expr) te.Expr {
		box := candidates.At(image, class, k)
		return te.Select(box.Lt(zero), dropped, scores.At(image, class, box))
	})
	o := te.LoopOptions{Trips: limit.Min(shape[2])}
	picks := te.Loop(n.name(), o, []*te.Tensor{initial}, func(_ te.Expr, carried []*te.Tensor) te.Trip {
		left := carried[0]
		best := te.Compute("best", shape[:2], func(image, class te.Expr) te.Expr {
			return te.ArgMax(shape[2], func(k te.Expr) te.Expr { return left.At(image, class, k) })
		})
		picked := te.Compute("picked", shape[:2], func(image, class te.Expr) te.Expr {
			k := best.At(image, class)
			return te.Select(left.At(image, class, k).Gt(dropped), candidates.At(image, class, k), one.Neg())
		})
		next := te.Compute("scores", shape, func(image, class, k te.Expr) te.Expr {
			box := func(k te.Expr) func(int) te.Expr {
				return func(edge int) te.Expr { return edges.At(te.Const(edge), image, class, k) }
			}
			winner := best.At(image, class)
			return te.Select(k.Eq(winner).Or(overlap(box(k), box(winner)).Gt(most)), dropped, left.At(image, class, k))
		})
		return te.Trip{Next: []*te.Tensor{next}, Stacked: []*te.Tensor{picked}, Continue: ops.Max(next, 0, 1, 2).At().Gt(dropped)}
	}).Stacked[0]

	picks = n.valid(ops.Transpose(picks, 1, 2, 0))
	made := n.valid(ops.NonZero(ops.Map(func(box te.Expr) te.Expr { return box.Ge(zero) }, picks)))
	n.yield(te.Compute("NonMaxSuppression", te.Shape{made.Dim(1), te.Const(3)}, func(pick, part te.Expr) te.Expr {
		return te.Select(part.Lt(two), made.At(part, pick), picks.At(made.At(zero, pick), made.At(one, pick), made.At(two, pick)))
	}))
}

// marked lists where each row of [images, classes, boxes] is true, and then −1 up to the length of the longest such list.
func (n *node) marked(marks *te.Tensor) *te.Tensor {
	ones := ops.Cast(marks, ndarray.Int32)
	longest := te.SizeOf(n.name()+":candidates", ops.Max(ops.Sum(ones, 2), 0, 1).At().Max(zero))
	places := ops.CumSum(ones, 2, ops.CumulativeOptions{Exclusive: true})
	// The unmarked all go to one more element at the end.
	room := filled(withEntry(marks.Shape(), 2, longest.Add(one)), one.Neg())
	lists := te.Scatter("candidates", room, marks.Shape(), func(i []te.Expr) ([]te.Expr, te.Expr) {
		return withEntry(i, 2, te.Select(marks.At(i...), places.At(i...).Cast(ndarray.Int64), longest)), i[2]
	}, nil)
	return ops.Split(lists, 2, longest, one)[0]
}

// boxEdge returns a box's least coordinate along axis edge, for 0 and 1, or its greatest along axis edge−2. The box is any two
// opposite corners, or its centre and its size.
func boxEdge(box func(i te.Expr) te.Expr, edge te.Expr, centred bool) te.Expr {
	a, b := box(edge.Mod(two)), box(edge.Mod(two).Add(two))
	if centred {
		return te.Select(edge.Lt(two), a.Sub(b.Div(two)), a.Add(b.Div(two)))
	}
	return te.Select(edge.Lt(two), a.Min(b), a.Max(b))
}

// overlap is the intersection over union of two boxes, or 0 if they share nothing.
func overlap(a, b func(edge int) te.Expr) te.Expr {
	area := func(box func(int) te.Expr) te.Expr {
		return ops.Relu(box(2).Sub(box(0))).Mul(ops.Relu(box(3).Sub(box(1))))
	}
	shared := area(func(edge int) te.Expr {
		if edge < 2 {
			return a(edge).Max(b(edge))
		}
		return a(edge).Min(b(edge))
	})
	return te.Select(shared.Gt(zero), shared.Div(area(a).Add(area(b)).Sub(shared)), zero)
}
