package passes

import (
	"cmp"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// Layout permutes the axes of intermediate tensors so that kernels move along consecutive elements. A contraction
// writes its N axes last and wants its K axes last; other kernels keep the order of what they read. For a
// convolutional network, that comes to channels last from the first layer on.
func Layout(fn *ir.Func) *ir.Func {
	return restore(fn, func(original, t *ir.Tensor, readers []*ir.Tensor) (*ir.Tensor, elementAt) {
		order := axisOrder(original, t, readers)
		if slices.IsSorted(order) {
			return t, nil
		}
		return permuted(t, order)
	})
}

// unranked is the rank of an axis that may stay where it is.
const unranked = -1

// orderBy returns the axes sorted by rank; unranked ones keep their places.
func orderBy(ranks []int) []int {
	order := make([]int, len(ranks))
	var movable []int
	for axis, rank := range ranks {
		if order[axis] = axis; rank != unranked {
			movable = append(movable, axis)
		}
	}
	sorted := slices.SortedStableFunc(slices.Values(movable), func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	for i, place := range movable {
		order[place] = sorted[i]
	}
	return order
}

func axisOrder(original, t *ir.Tensor, readers []*ir.Tensor) []int {
	var wanted []int
	for _, reader := range readers {
		if c := family.AsContraction(reader); wanted == nil && c != nil && c.A.Load.Tensor == original && !isCopiedAnyway(c) {
			wanted = operandRanks(c)
		}
	}
	if c := family.AsContraction(t); c != nil {
		ranks := make([]int, len(t.Axes))
		for axis, index := range c.Index {
			if index.Uses(c.N...) {
				ranks[axis] = math.MaxInt
			} else if wanted != nil {
				ranks[axis] = wanted[axis]
			}
		}
		return orderBy(ranks)
	}
	if wanted != nil && !spreadsOverRows(t) {
		return orderBy(wanted)
	}
	if family.IsScores(t) && slices.ContainsFunc(readers, spreadsOverRows) { // a lone query's, whose keys stay last for the softmax
		return orderBy(make([]int, len(t.Axes)))
	}
	return orderBy(sourceRanks(t))
}

func spreadsOverRows(t *ir.Tensor) bool {
	rows := family.AsRows(t)
	return rows != nil && rows.Spreads
}

// isCopiedAnyway reports whether c is a convolution of bytes with too few channels to fill a word, such as an image's.
// Its A is better written in whole vectors along its rows.
func isCopiedAnyway(c *family.Contraction) bool {
	const wordBytes = 4
	return family.IsByte(c.A.Load.Type) && family.Size(c.Channels()).Max < wordBytes
}

// operandRanks ranks the axes of A in the order of the result's, with those that only K moves along last.
func operandRanks(c *family.Contraction) []int {
	return ir.Map(c.A.Load.Args, func(index *ir.Expr) int {
		outer := slices.IndexFunc(c.Index, func(i *ir.Expr) bool { return index.Uses(i.Free()...) })
		switch {
		case index.Op == ir.OpConst:
			return unranked
		case outer < 0:
			return len(c.Index) + 1
		case index.Uses(c.K...) && !index.Uses(c.M...): // channels in groups
			return len(c.Index)
		}
		return outer
	})
}

// sourceRanks ranks t's axes in the order of the largest tensor that it reads, preferring a computed one.
func sourceRanks(t *ir.Tensor) []int {
	var source *ir.Expr
	var typical ir.Func
	weight := func(load *ir.Expr) int64 {
		n := typical.Estimate(load.Tensor.Len())
		if load.Tensor.Kind != ir.Compute {
			n--
		}
		return n
	}
	for _, load := range ir.Find(ir.OpLoad, t.Body) {
		if !load.Tensor.IsStatic() && !slices.ContainsFunc(load.Args, (*ir.Expr).HasLoad) && (source == nil || weight(load) > weight(source)) {
			source = load
		}
	}
	return ir.Map(t.Axes, func(v *ir.Expr) int {
		if source != nil {
			for axis, index := range slices.Backward(source.Args) {
				if index.Uses(v) {
					return axis
				}
			}
		}
		return unranked
	})
}
