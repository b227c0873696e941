package tetest

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// strided draws a tensor of the given shape that is a view of an input: itself, transposed, or reversed.
func (d *drawer) strided(dtype ndarray.DType, shape ...te.Expr) *te.Tensor {
	switch {
	case len(shape) > 1 && d.chance(4):
		order, stored := d.Perm(len(shape)), make(te.Shape, len(shape))
		for axis, from := range order {
			stored[from] = shape[axis]
		}
		return ops.Transpose(d.input(dtype, stored...), order...)
	case len(shape) == 0 || !d.chance(4):
		return d.input(dtype, shape...)
	}
	axis, step, start := d.IntN(len(shape)), 1+d.IntN(3), d.IntN(3)
	n, fixed := shape[axis].Int()
	if !fixed || d.chance(3) {
		return ops.Slice(d.input(dtype, shape...), axis, te.Const(-1), te.Const(math.MinInt64), -1)
	}
	stored := slices.Clone(shape)
	stored[axis] = te.Const(start + n*step)
	return ops.Slice(d.input(dtype, stored...), axis, te.Const(start), stored[axis], step)
}

// broadcast draws a shape that stretches to the given one.
func (d *drawer) broadcast(shape te.Shape) te.Shape {
	return ir.Map(shape[d.IntN(len(shape)+1)*d.IntN(2):], func(size te.Expr) te.Expr { return pick(d, size, size, te.Const(1)) })
}

// activation draws a map that is continuous, so that rounding before it stays small after it.
func (d *drawer) activation(x *te.Tensor) *te.Tensor {
	if !x.DType().IsFloat() {
		return ops.Map(pick(d, te.Expr.Neg, te.Expr.Abs, te.Expr.Not, ops.Relu, ops.Sign), x)
	}
	return ops.Map(pick(d, ops.Relu, ops.Relu, ops.Gelu, ops.Silu, ops.HardSwish, ops.Softplus, te.Expr.Abs, te.Expr.Neg), x)
}

func (d *drawer) combine(a, b *te.Tensor) *te.Tensor {
	choices := []func(x, y te.Expr) te.Expr{te.Expr.Add, te.Expr.Sub, te.Expr.Mul, te.Expr.Min, te.Expr.Max}
	if a.DType().IsInt() {
		choices = append(choices, te.Expr.Div, te.Expr.FloorDiv, te.Expr.Rem, te.Expr.Mod, te.Expr.And, te.Expr.Xor, te.Expr.Shl, te.Expr.Shr)
	}
	return ops.Map(pick(d, choices...), a, b)
}

// rearrange draws an operator that only moves elements.
func (d *drawer) rearrange(x *te.Tensor) *te.Tensor {
	if x.Rank() == 0 {
		return ops.Expand(x, te.Dims(d.extent(1, 20)))
	}
	axis := d.IntN(x.Rank())
	alongAxis := func(others, value int) []te.Expr {
		list := slices.Repeat([]te.Expr{te.Const(others)}, x.Rank())
		list[axis] = te.Const(value)
		return list
	}
	switch d.IntN(6) {
	case 0:
		return ops.Transpose(x, d.Perm(x.Rank())...)
	case 1:
		border := ops.BorderConstant
		if n, _ := x.Dim(axis).Int(); n > 1 {
			border = pick(d, ops.BorderConstant, ops.BorderEdge, ops.BorderReflect, ops.BorderWrap)
		}
		return ops.Pad(x, ops.PadOptions{Before: alongAxis(0, d.IntN(4)), After: alongAxis(0, d.IntN(4)), Border: border})
	case 2:
		return ops.Concat(axis, x, d.activation(x))
	case 3:
		return ops.Slice(x, axis, te.Const(d.IntN(3)), te.Const(pick(d, -1, math.MaxInt64)), 1+d.IntN(3))
	case 4:
		return ops.Tile(x, alongAxis(1, 2)...)
	}
	return ops.Reshape(x, ir.Map(d.Perm(x.Rank()), x.Dim))
}

func (d *drawer) maps() []*te.Tensor {
	dtype, shape := d.number(), d.shape(d.IntN(5), 0, 5000)
	x := d.strided(dtype, shape...)
	other := func() *te.Tensor { return d.strided(dtype, d.broadcast(shape)...) }
	y := d.combine(x, other())
	if d.chance(3) {
		y = ops.Map(te.Select, ops.Map(te.Expr.Lt, x, other()), y, other())
	}
	for range d.IntN(4) {
		y = pick(d, d.activation, d.rearrange, d.rearrange)(y)
	}
	if d.chance(3) {
		return []*te.Tensor{y, ops.Cast(d.rearrange(x), d.use(pick(d, DTypes...)))}
	}
	return []*te.Tensor{y}
}

func (d *drawer) reduction() []*te.Tensor {
	rank := 1 + d.IntN(4)
	dtype, shape := d.number(), d.shape(rank, 1, pick(d, 3000, 30000))
	x, axes := d.strided(dtype, shape...), pick(d, []int{rank - 1}, d.Perm(rank)[:1+d.IntN(rank)])
	choices := []func() *te.Tensor{
		func() *te.Tensor { return ops.Sum(x, axes...) },
		func() *te.Tensor { return ops.Sum(d.combine(x, d.strided(dtype, d.broadcast(shape)...)), axes...) },
		func() *te.Tensor { return d.activation(pick(d, ops.Max, ops.Min)(x, axes...)) },
		func() *te.Tensor { return pick(d, ops.ArgMax, ops.ArgMin)(x, axes[0]) },
		func() *te.Tensor { return pick(d, ops.Max, ops.Min)(ops.Cast(x, ndarray.Bool), axes...) },
	}
	if !dtype.IsFloat() {
		return []*te.Tensor{pick(d, append(choices, func() *te.Tensor { return ops.Prod(x, axes...) })...)()}
	}
	norm := func() *te.Tensor {
		o := ops.NormOptions{Scale: d.weights(dtype, shape[axes[0]:]...), Bias: d.weights(dtype, shape[axes[0]:]...), Epsilon: 1e-3}
		return pick(d, ops.LayerNorm, ops.RMSNorm)(x, axes[0], o)
	}
	softmax := func() *te.Tensor { return pick(d, ops.Softmax, ops.Softmax, ops.LogSoftmax, ops.LogSumExp)(x, axes...) }
	d.tolerance *= 4 // thousands of terms that are not exact
	return []*te.Tensor{pick(d, append(choices, norm, norm, softmax, softmax, func() *te.Tensor { return ops.Mean(x, axes...) })...)()}
}

func (d *drawer) scan() []*te.Tensor {
	rank := 1 + d.IntN(3)
	dtype, shape, axis := d.number(), d.shape(rank, 0, 3000), d.IntN(rank)
	x := d.strided(dtype, shape...)
	if d.chance(3) {
		back := te.Const(1 + d.IntN(3))
		return []*te.Tensor{te.Scan("decay", dtype, shape, axis, func(i []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
			return earlier(i[axis].Sub(back)).Div(te.Const(2)).Add(x.At(i...))
		})}
	}
	y := ops.CumSum(x, axis, ops.CumulativeOptions{Exclusive: d.chance(2), Reverse: d.chance(2)})
	return []*te.Tensor{pick(d, y, d.activation(y))}
}

func (d *drawer) sort() []*te.Tensor {
	rank := 1 + d.IntN(3)
	shape, axis := d.shape(rank, 1, 2000), d.IntN(rank)
	x := d.strided(d.number(), shape...)
	if d.chance(2) {
		return []*te.Tensor{te.ArgSort("order", x, axis, d.chance(2))}
	}
	values, indices := ops.TopK(x, shape[axis].Min(te.Const(d.extent(1, 20))), axis, ops.TopKOptions{Smallest: d.chance(2)})
	return []*te.Tensor{values, indices}
}

func (d *drawer) scatter() []*te.Tensor {
	rank := 1 + d.IntN(3)
	dtype, shape, axis := d.number(), d.shape(rank, 1, 300), d.IntN(rank)
	x, combine := d.strided(dtype, shape...), pick(d, nil, te.Expr.Add, te.Expr.Max)
	count := d.size(0, 20)
	if d.chance(2) {
		updates := d.strided(dtype, append(te.Shape{count}, shape[1:]...)...)
		return []*te.Tensor{ops.ScatterND(x, d.indices(shape[0], count, te.Const(1)), updates, combine)}
	}
	updates := slices.Clone(shape)
	updates[axis] = count
	return []*te.Tensor{d.activation(ops.ScatterElements(x, d.indices(shape[axis], updates...), d.strided(dtype, updates...), axis, combine))}
}

func (d *drawer) gather() []*te.Tensor {
	rank := 1 + d.IntN(3)
	dtype, shape, axis := d.number(), d.shape(rank, 1, 1000), d.IntN(rank)
	table := pick(d, d.weights, d.strided)(dtype, shape...)
	var y *te.Tensor
	if d.chance(2) {
		y = ops.Gather(table, d.indices(shape[axis], d.shape(d.IntN(3), 0, 20)...), axis)
	} else {
		taken := slices.Clone(shape)
		taken[axis] = d.size(0, 20)
		y = ops.GatherElements(table, d.indices(shape[axis], taken...), axis)
	}
	if y.Rank() > 0 && d.chance(3) {
		return []*te.Tensor{ops.Sum(y, d.IntN(y.Rank()))}
	}
	return []*te.Tensor{pick(d, y, d.activation(y))}
}
