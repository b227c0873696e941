package compiler

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// draw is one random problem.
type draw struct {
	*rand.Rand
	family    func(*draw) *te.Tensor
	scale     int // of the sizes
	dtype     ndarray.DType
	precision string
	inputs    []*te.Tensor
	arrays    []*ndarray.NDArray
	sizes     map[string]int
	misjudged bool // sizes are said to be typically far from what they are

	cpuPrecision string
	edit         func(source string) string // if set, it changes each unit before it is compiled
}

var families = map[string]func(*draw) *te.Tensor{
	"map": drawMap, "window": drawWindow, "rows": drawRows, "matmul": drawMatmul, "conv": drawConv,
	"attention": drawAttention, "lone_attention": drawLoneAttention, "one_row": drawOneRow, "serial": drawSerial,
	"integer_matmul": drawIntegerMatmul, "integer_conv": drawIntegerConv, "decoded_matmul": drawDecodedMatmul,
	"requantised": drawRequantised, "float8": drawFloat8, "narrow_weights": drawNarrowWeights,
}

func pick[T any](d *draw, choices ...T) T { return choices[d.IntN(len(choices))] }

// extent is as likely to be a multiple of 8 as not.
func (d *draw) extent(most int) int {
	n := 1 + d.IntN(most)
	return pick(d, n, (n+7)/8*8)
}

// dim makes a size symbolic now and then.
func (d *draw) dim(n int) te.Expr {
	if d.IntN(4) > 0 {
		return te.Const(n)
	}
	name := fmt.Sprintf("n%d", len(d.sizes))
	d.sizes[name] = n
	return te.Size(name)
}

func (d *draw) floats() {
	d.dtype = pick(d, ndarray.Float32, ndarray.Float32, ndarray.Float32, ndarray.Float16, ndarray.Float16, ndarray.BFloat16, ndarray.Float64)
	if d.dtype == ndarray.Float32 {
		d.precision = pick(d, "f32", "f32", "f16", "f16", "bf16", "tf32")
	}
}

func (d *draw) array(dtype ndarray.DType, shape te.Shape) *ndarray.NDArray {
	count, dims := 1, ir.Map(shape, func(e te.Expr) int {
		if n, ok := e.Int(); ok {
			return n
		}
		return d.sizes[e.String()]
	})
	for _, n := range dims {
		count *= n
	}
	values := make([]float64, count)
	for i := range values {
		if values[i] = d.NormFloat64(); !dtype.IsFloat() {
			values[i] = math.Floor(math.Abs(values[i]) * 20)
		}
	}
	wide, _ := ndarray.FromSlice(values, dims...)
	a, _ := wide.Cast(dtype)
	return a
}

func (d *draw) typedInput(dtype ndarray.DType, shape ...te.Expr) *te.Tensor {
	x := te.Placeholder(fmt.Sprintf("x%d", len(d.inputs)), dtype, shape...)
	d.inputs, d.arrays = append(d.inputs, x), append(d.arrays, d.array(dtype, shape))
	return x
}

func (d *draw) input(shape ...te.Expr) *te.Tensor { return d.typedInput(d.dtype, shape...) }

// weights returns a constant, or sometimes an input.
func (d *draw) weights(shape ...te.Expr) *te.Tensor {
	if d.IntN(4) == 0 || hasSymbolicSize(shape) {
		return d.input(shape...)
	}
	return te.Constant("w", d.array(d.dtype, shape))
}

// stored returns an input whose axes are in memory in the given order.
func (d *draw) stored(shape te.Shape, order ...int) *te.Tensor {
	back := make([]int, len(order))
	for i, axis := range order {
		back[axis] = i
	}
	return ops.Transpose(d.input(ir.Map(order, func(axis int) te.Expr { return shape[axis] })...), back...)
}

// epilogue sometimes adds a residual and applies a ReLU.
func (d *draw) epilogue(y *te.Tensor) *te.Tensor {
	if d.IntN(2) == 0 {
		return y
	}
	return ops.Map(func(a, b te.Expr) te.Expr { return ops.Relu(a.Add(b)) }, y, d.input(y.Shape()...))
}

func drawMap(d *draw) *te.Tensor {
	d.dtype = pick(d, ndarray.Int8, ndarray.Uint8, ndarray.Int16, ndarray.Int32, ndarray.Int64, ndarray.Float16, ndarray.BFloat16, ndarray.Float32, ndarray.Float64)
	shape := te.Shape{d.dim(d.extent(4)), d.dim(d.extent(20 * d.scale)), d.dim(d.extent(40 * d.scale))}
	x := d.stored(shape, d.Perm(3)...)
	switch d.IntN(4) {
	case 0:
		return ops.Concat(2, x, d.input(shape[0], shape[1], te.Const(d.extent(16))))
	case 1:
		positions := ops.Map(func(i te.Expr) te.Expr { return i.Mod(shape[1]) }, d.typedInput(ndarray.Int64, te.Const(d.extent(9))))
		return ops.Gather(x, positions, 1)
	case 2:
		return ops.Map(te.Expr.Lt, x, d.input(shape...))
	}
	return ops.Map(func(a, b te.Expr) te.Expr { return a.Mul(b).Max(b) }, x, d.input(shape[2]))
}

func (d *draw) window(kernel int) ops.Window {
	stride, dilation, pad := pick(d, 1, 1, 2, 3), pick(d, 1, 1, 1, 2), d.IntN(kernel/2+1)
	return ops.Window{Strides: []int{stride, pick(d, stride, 1)}, Dilations: []int{dilation, dilation}, Before: []int{pad, pad}, After: []int{pad, d.IntN(pad + 1)}}
}

// images applies a layer to images that are stored with their channels first or last.
func (d *draw) images(channels, kernel int, layer func(*te.Tensor) *te.Tensor) *te.Tensor {
	side := func() int { return 2*kernel + d.IntN(6*d.scale) }
	shape := te.Shape{d.dim(1 + d.IntN(2)), te.Const(channels), pick(d, te.Const[int], te.Const[int], d.dim)(side()), te.Const(side())}
	if d.IntN(4) == 0 {
		return layer(d.input(shape...))
	}
	return ops.Transpose(layer(d.stored(shape, 0, 2, 3, 1)), 0, 2, 3, 1)
}

func drawWindow(d *draw) *te.Tensor {
	d.floats()
	channels, kernel := d.extent(24), pick(d, 2, 3, 3, 5, 7)
	return d.images(channels, kernel, func(x *te.Tensor) *te.Tensor {
		switch w := d.window(kernel); d.IntN(4) {
		case 0:
			return ops.MaxPool(x, []int{kernel, kernel}, w)
		case 1:
			return ops.AveragePool(x, []int{kernel, kernel}, ops.AveragePoolOptions{Window: w})
		default:
			return ops.Conv(x, d.weights(te.Dims(channels, 1, kernel, kernel)...), ops.ConvOptions{Window: w, Groups: channels, Bias: d.weights(te.Const(channels))})
		}
	})
}

func drawRows(d *draw) *te.Tensor {
	d.floats()
	length := d.extent(pick(d, 10, 100, 1000, 10000*d.scale))
	shape := te.Shape{d.dim(d.extent(max(min(20000*d.scale/length, 40), 1))), d.dim(length)}
	x := d.stored(shape, pick(d, []int{0, 1}, []int{0, 1}, []int{1, 0})...)
	switch d.IntN(6) {
	case 0:
		return ops.Softmax(x, 1)
	case 1:
		return ops.LayerNorm(x, 1, ops.NormOptions{Scale: d.weights(shape[1]), Bias: d.weights(shape[1]), Epsilon: 1e-5})
	case 2:
		return ops.ArgMax(ops.Map(te.Expr.Floor, x), 1) // with ties
	case 3:
		return ops.Min(x, 1)
	case 4:
		d.dtype, d.precision = pick(d, ndarray.Int64, ndarray.Int32, ndarray.Uint8), ""
		return ops.Sum(d.input(shape...), 1)
	}
	return ops.Mean(ops.Map(te.Expr.Abs, x), pick(d, []int{1}, []int{0, 1})...)
}

func drawMatmul(d *draw) *te.Tensor {
	d.floats()
	batch, m, n, k := d.dim(pick(d, 1, 1, 3)), d.dim(d.extent(70*d.scale)), d.dim(d.extent(70*d.scale)), d.dim(d.extent(pick(d, 20, 200, 400)*d.scale))
	a := d.stored(te.Shape{batch, m, k}, pick(d, []int{0, 1, 2}, []int{0, 1, 2}, []int{1, 0, 2}, []int{0, 2, 1})...)
	if d.IntN(3) == 0 {
		return d.epilogue(ops.MatMul(a, d.stored(te.Shape{batch, k, n}, pick(d, []int{0, 1, 2}, []int{0, 2, 1})...)))
	}
	return d.epilogue(ops.MatMul(a, d.weights(k, n)))
}

func drawConv(d *draw) *te.Tensor {
	d.floats()
	groups, kernel := pick(d, 1, 1, 1, 2), pick(d, 1, 2, 3, 3, 4)
	channels, filters := pick(d, 3, d.extent(24*d.scale), 64), d.extent(40*d.scale)
	return d.images(groups*channels, kernel, func(x *te.Tensor) *te.Tensor {
		w, bias := d.weights(te.Dims(groups*filters, channels, kernel, kernel)...), d.weights(te.Const(groups*filters))
		return ops.Conv(x, w, ops.ConvOptions{Window: d.window(kernel), Groups: groups, Bias: bias})
	})
}

// drawOneRow is a perceptron as decoders have it, for one token.
func drawOneRow(d *draw) *te.Tensor {
	d.floats()
	width, inner := 32+d.extent(pick(d, 40, 300)*d.scale), 32+d.extent(60*d.scale)
	matrix := func() *te.Tensor { return te.Constant("w", d.array(d.dtype, te.Dims(width, inner))) }
	if d.dtype == ndarray.Float32 && d.IntN(2) == 0 {
		kind := d.Uint64()
		matrix = func() *te.Tensor { return d.narrowWeights(kind, width, inner) }
	}
	x, options := d.input(te.Dims(1, width)...), ops.NormOptions{Scale: d.weights(te.Const(width)), Epsilon: 1e-5}
	x = pick(d, x, ops.RMSNorm(x, 1, options), ops.RMSNorm(x, 1, options), ops.LayerNorm(x, 1, options))
	y := ops.MatMul(x, matrix())
	if d.IntN(3) > 0 {
		y = ops.Map(te.Expr.Mul, ops.Map(ops.Silu, ops.MatMul(x, matrix())), y)
	}
	return d.epilogue(y)
}

// drawLoneAttention has a query or two for each head, and keys enough for several blocks.
func drawLoneAttention(d *draw) *te.Tensor {
	return d.attention(pick(d, 1, 1, 2), 32+d.extent(pick(d, 100, 700)*d.scale))
}

func drawAttention(d *draw) *te.Tensor {
	return d.attention(d.extent(40*d.scale*pick(d, 1, d.scale)), 1+d.extent(70*d.scale*pick(d, 1, d.scale)))
}

// visibility returns a mask by position, whose shift may come from data.
func (d *draw) visibility(keys int) func(batch, query, key te.Expr) te.Expr {
	shift, window := te.Const(d.IntN(keys)*d.IntN(2)), te.Const(pick(d, 0, 1+d.IntN(keys)))
	if d.IntN(3) == 0 {
		shift = d.typedInput(ndarray.Int64).At().Sub(te.Const(d.IntN(20)))
	}
	return func(_, query, key te.Expr) te.Expr {
		return key.Le(query.Add(shift)).And(window.Eq(te.Const(0)).Or(key.Gt(query.Add(shift).Sub(window))))
	}
}

func (d *draw) attention(queryCount, keyCount int) *te.Tensor {
	d.dtype, d.precision = ndarray.Float32, pick(d, "f16", "f16", "f16", "bf16", "f32", "f32")
	groups, sharing := 1+d.IntN(3), pick(d, 1, 1, 3)
	batch, heads, queries, keys := d.dim(1+d.IntN(2)), te.Const(groups*sharing), d.dim(queryCount), d.dim(keyCount)
	head := func() te.Expr { return te.Const(pick(d, 32, 64, d.extent(40), d.extent(28*d.scale*d.scale))) }
	depth, width := head(), head()
	var options ops.AttentionOptions
	if d.IntN(2) == 0 {
		options.Visible = d.visibility(keyCount)
	}
	if d.IntN(3) == 0 {
		options.Mask = d.input(batch, te.Const(1), pick(d, te.Const(1), queries), keys)
	}
	part := func(heads, length, last te.Expr) *te.Tensor {
		return d.stored(te.Shape{batch, heads, length, last}, pick(d, []int{0, 2, 1, 3}, []int{0, 1, 2, 3})...)
	}
	if queryCount > 2 && d.IntN(4) == 0 { // self-attention as exporters spell it, with a query that sees no key
		x := d.input(batch, keys, te.Const(d.extent(40)))
		project := func(scale float64) *te.Tensor {
			y := ops.MatMul(x, te.Constant("w", d.array(d.dtype, te.Shape{x.Dim(2), heads.Mul(depth)})))
			y = ops.Map(func(y, bias te.Expr) te.Expr { return y.Add(bias).Mul(te.Const(scale)) }, y, d.weights(y.Dim(2)))
			return ops.Transpose(ops.Reshape(y, te.Shape{batch, keys, heads, depth}), 0, 2, 1, 3)
		}
		dots := ops.MatMul(project(0.05), ops.Transpose(project(0.1), 0, 1, 3, 2))
		scores := te.Compute("scores", dots.Shape(), func(i []te.Expr) te.Expr {
			return te.Select(i[3].Lt(i[2]), dots.At(i...), te.Const(math.Inf(-1)))
		})
		weights := ops.Map(func(w te.Expr) te.Expr { return te.Select(w.Ne(w), te.Const(0), w) }, ops.Softmax(scores, 3))
		return ops.MatMul(weights, project(1))
	}
	if d.precision == "f16" && options.Mask == nil && d.IntN(2) == 0 {
		d.dtype, d.precision = ndarray.Float16, ""
	}
	return ops.Attention(part(heads, queries, depth), part(te.Const(groups), keys, depth), part(te.Const(groups), keys, width), options)
}

func drawSerial(d *draw) *te.Tensor {
	d.dtype = pick(d, ndarray.Float32, ndarray.Int32)
	shape := te.Shape{d.dim(d.extent(9)), d.dim(d.extent(50))}
	x := d.input(shape...)
	switch d.IntN(3) {
	case 0:
		return ops.CumSum(x, d.IntN(2), ops.CumulativeOptions{})
	case 1:
		return te.ArgSort("order", x, d.IntN(2), d.IntN(2) == 0)
	}
	positions := ops.Map(func(i te.Expr) te.Expr { return i.Mod(shape[1]) }, d.typedInput(ndarray.Int64, shape...))
	return ops.ScatterElements(x, positions, d.input(shape...), 1, te.Expr.Add)
}

func (d *draw) typical() map[string]int {
	if !d.misjudged {
		return d.sizes
	}
	typical, factor := map[string]int{}, pick(d, 1.0/30, 1.0/5, 5, 30)
	for name, size := range d.sizes {
		typical[name] = max(int(float64(size)*factor), 1)
	}
	return typical
}
