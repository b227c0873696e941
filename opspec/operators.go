package opspec

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// operators is keyed by MIGraphX's names, without "gpu::".
var operators = sync.OnceValue(func() map[string]operator {
	table := map[string]operator{
		"convolution": {2, 2, convolution}, "convolution_backwards": {2, 2, convolutionBackwards}, "pooling": {1, 1, pooling},
		"dot": {2, 2, dot}, "gemm": {2, 3, gemm},

		"softmax":    {1, 1, func(c *call) *te.Tensor { return ops.Softmax(c.x[0], c.axis(1)) }},
		"logsoftmax": {1, 1, func(c *call) *te.Tensor { return ops.LogSoftmax(c.x[0], c.axis(1)) }},
		"layernorm":  {1, 1, layerNorm}, "prelayernorm": {1, 1, layerNorm},

		"reduce_sum": reduction(ops.Sum), "reduce_mean": reduction(ops.Mean),
		"reduce_max": reduction(ops.Max), "reduce_min": reduction(ops.Min),
		"reduce_any": reduction(logical(ops.Max)), "reduce_all": reduction(logical(ops.Min)),
		"reduce_prod": definedOn(interval{0.99, 1.01}, reduction(ops.Prod)),
		"argmax":      extreme(ops.ArgMax), "argmin": extreme(ops.ArgMin),

		"concat": {1, maxInputs - 1, func(c *call) *te.Tensor { return ops.Concat(c.axis(0), c.x...) }},
		"gather": {2, 2, gather}, "transpose": {1, 1, transpose}, "reshape": {1, 1, reshape}, "slice": {1, 1, slice},
		"pad": {1, 1, pad}, "broadcast": {1, 1, broadcast}, "multibroadcast": {1, 1, multibroadcast},
	}
	maps.Copy(table, pointwiseOperators())
	return table
})

// definedOn narrows the floating-point operands of op.
func definedOn(domain interval, op operator) operator {
	return operator{op.least, op.most, func(c *call) *te.Tensor {
		for i, x := range c.x {
			if x.DType().IsFloat() {
				c.domains[i] = domain
			}
		}
		return op.build(c)
	}}
}

// axis reads the field of that name, which counts the first operand's axes from either end.
func (c *call) axis(usual int) int { return c.normalized("axis", c.integer("axis", anyInteger, usual)) }

func (c *call) normalized(key string, axis int) int {
	rank := c.x[0].Rank()
	if axis < -rank || axis >= rank {
		c.refuse(key, "axis %d is out of range: the operand has %d axes", axis, rank)
		return 0
	}
	return (axis + rank) % rank
}

func (c *call) axes(usual ...int) []int {
	axes := c.integers("axes", anyInteger, usual...)
	for i, axis := range axes {
		if axes[i] = c.normalized("axes", axis); slices.Contains(axes[:i], axes[i]) {
			c.refuse("axes", "axes names axis %d twice", axes[i])
		}
	}
	return axes
}

// counted reports whether a list has the given length, and refuses it if not.
func (c *call) counted(key string, list []int, length int) bool {
	if len(list) != length {
		c.refuse(key, "%s has %d entries, and needs %d", key, len(list), length)
	}
	return c.err == nil
}

func dot(c *call) *te.Tensor {
	a, b := lensOf(c.x[0]), lensOf(c.x[1])
	if len(a) < 2 || len(a) != len(b) || !slices.Equal(a[:len(a)-2], b[:len(b)-2]) {
		return te.Failed(fmt.Errorf("%v and %v must have one rank, of 2 or more, and the same batch sizes", a, b))
	}
	return ops.MatMul(c.x[0], c.x[1])
}

// gemm is alpha*a*b + beta*c. Its other fields choose among rocBLAS's kernels.
func gemm(c *call) *te.Tensor {
	alpha, beta := c.number("alpha", 1), c.number("beta", 0)
	c.known = append(c.known, "compute_fp32", "int8_x4_format", "solution_idx", "trans_batch")
	y := dot(c)
	if alpha != 1 {
		y = ops.Map(func(x te.Expr) te.Expr { return x.Mul(te.Const(alpha)) }, y)
	}
	if len(c.x) == 3 {
		y = ops.Map(func(x, z te.Expr) te.Expr { return x.Add(z.Mul(te.Const(beta))) }, y, c.x[2])
	}
	return y
}

func layerNorm(c *call) *te.Tensor {
	return ops.LayerNorm(c.x[0], -1, ops.NormOptions{Epsilon: c.number("epsilon", 1e-12)})
}

type reducer func(x *te.Tensor, axes ...int) *te.Tensor

// reduction keeps the reduced axes, with length one. If none are listed, the output's shape tells them.
func reduction(reduce reducer) operator {
	return operator{1, 1, func(c *call) *te.Tensor {
		var shrunk []int
		for axis, length := range lensOf(c.x[0]) {
			if axis < len(c.output.lens) && c.output.lens[axis] == 1 && length != 1 {
				shrunk = append(shrunk, axis)
			}
		}
		axes := c.axes(shrunk...)
		return ops.Unsqueeze(reduce(c.x[0], axes...), axes...)
	}}
}

// logical reduces the truth of elements, and gives the answer in their type.
func logical(reduce reducer) reducer {
	return func(x *te.Tensor, axes ...int) *te.Tensor {
		return ops.Cast(reduce(ops.Cast(x, ndarray.Bool), axes...), x.DType())
	}
}

func extreme(first func(*te.Tensor, int) *te.Tensor) operator {
	return operator{1, 1, func(c *call) *te.Tensor {
		x, axis := c.x[0], c.axis(0)
		if !c.flag("select_last_index") {
			return ops.Unsqueeze(first(x, axis), axis)
		}
		reversed := ops.Slice(x, axis, te.Const(-1), te.Const(-maxElements-1), -1)
		return ops.Map(func(i te.Expr) te.Expr { return x.Dim(axis).Sub(te.Const(1)).Sub(i) }, ops.Unsqueeze(first(reversed, axis), axis))
	}}
}

func gather(c *call) *te.Tensor {
	axis := c.axis(0)
	if c.err != nil {
		return nil
	}
	if lensOf(c.x[0])[axis] == 0 {
		c.refuse("axis", "axis %d has no elements to gather", axis)
	}
	// Random values pass through float32, and must fit the type of the indices.
	c.domains[1] = interval{0, float64(min(lensOf(c.x[0])[axis], 1<<min(24, 8*c.x[1].DType().Size()-1)))}
	return ops.Gather(c.x[0], c.x[1], axis)
}

func transpose(c *call) *te.Tensor {
	order := c.integers("permutation", 0)
	if !c.counted("permutation", order, c.x[0].Rank()) {
		return nil
	}
	return ops.Transpose(c.x[0], order...)
}

// reshape copies the operand's length for a 0, and works one out for a -1.
func reshape(c *call) *te.Tensor {
	dims, lens := c.integers("dims", -1, slices.Clone(c.output.lens)...), lensOf(c.x[0])
	for axis := range min(len(dims), len(lens)) {
		if dims[axis] == 0 {
			dims[axis] = lens[axis]
		}
	}
	if !fits(dims, nil) {
		c.refuse("dims", "dims is past the limit of %d axes and %d elements", maxRank, maxElements)
		return nil
	}
	shape := make(te.Shape, len(dims))
	for axis, length := range dims {
		shape[axis] = te.Const(length)
	}
	return ops.Reshape(c.x[0], shape)
}

func slice(c *call) *te.Tensor {
	y, axes, starts, ends := c.x[0], c.axes(), c.integers("starts", anyInteger), c.integers("ends", anyInteger)
	if !c.counted("starts", starts, len(axes)) || !c.counted("ends", ends, len(axes)) {
		return nil
	}
	for i, axis := range axes {
		y = ops.Slice(y, axis, te.Const(starts[i]), te.Const(ends[i]), 1)
	}
	return y
}

func pad(c *call) *te.Tensor {
	x, borders := c.x[0], []ops.Border{ops.BorderConstant, ops.BorderReflect, ops.BorderEdge}
	o := ops.PadOptions{Border: borders[c.numbered("mode", "constant_pad", "reflect_pad", "edge_pad")]}
	pads, value := c.integers("pads", -maxElements), c.number("value", 0)
	if !c.counted("pads", pads, 2*x.Rank()) {
		return nil
	}
	for axis := range x.Rank() {
		o.Before, o.After = append(o.Before, te.Const(pads[axis])), append(o.After, te.Const(pads[x.Rank()+axis]))
	}
	o.Value = te.Compute("value", te.Shape{}, func() te.Expr { return te.Const(value).Cast(x.DType()) })
	return ops.Pad(x, o)
}

// expanded reads the fields that both broadcasts end with.
func (c *call) expanded() []int {
	lens := c.integers("out_lens", 0, c.output.lens...)
	if len(c.integers("out_dyn_dims", 0)) > 0 {
		c.refuse("out_dyn_dims", "dynamic dimensions are not supported in a spec: give out_lens")
	}
	return lens
}

// broadcast lines the operand's axes up with those of the result from axis on.
func broadcast(c *call) *te.Tensor {
	x, axis, lens := c.x[0], c.integer("axis", 0, 0), c.expanded()
	if axis+x.Rank() > len(lens) {
		c.refuse("axis", "an operand of %d axes does not fit in %s from axis %d", x.Rank(), braced(lens), axis)
		return nil
	}
	trailing := slices.Repeat([]int{1}, len(lens)-axis-x.Rank())
	return ops.Expand(ops.Reshape(x, append(x.Shape(), te.Dims(trailing...)...)), te.Dims(lens...))
}

func multibroadcast(c *call) *te.Tensor { return ops.Expand(c.x[0], te.Dims(c.expanded()...)) }
