package tests

import (
	"math"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// wavy fills an array with values that seldom repeat.
func wavy(shape ...int) *ndarray.NDArray {
	return tetest.Fill(ndarray.Float32, shape, func(i int) float64 { return math.Sin(float64(i) * float64(i%13+1)) })
}

type layer = func(x *te.Tensor) *te.Tensor

// application is a layer, its input, and the shapes that it is called with.
type application struct {
	layer layer
	x     *te.Tensor
	calls [][]int
}

func at(l layer, shape ...int) application {
	return application{l, input("x", te.Dims(shape...)...), [][]int{shape}}
}

func atAnyRows(l layer, rows ...int) application {
	a := application{layer: l, x: input("x", n, te.Const(denseWidth))}
	for _, count := range rows {
		a.calls = append(a.calls, dims(count, denseWidth))
	}
	return a
}

func atAnyLength(l layer, channels int, lengths ...int) application {
	a := application{layer: l, x: input("x", te.Const(1), te.Const(channels), n)}
	for _, length := range lengths {
		a.calls = append(a.calls, dims(1, channels, length))
	}
	return a
}

func (a application) function(name string) *te.Func {
	return te.NewFunc(name, []*te.Tensor{a.x}, a.layer(a.x))
}

func (a application) subject(t *testing.T, name string) subject {
	var inputs []tetest.Arrays
	for _, shape := range a.calls {
		inputs = append(inputs, tetest.Arrays{"x": wavy(shape...)})
	}
	return interpreted(t, a.function(name), testenv.Model, inputs...)
}

// threshold is a rule of the CPU's compiler that drawn functions seldom reach.
type threshold struct {
	name string
	// mark is what the rule leaves in the printed IR, as a regular expression. It must be there for past, and not for
	// before, which shows that it is the rule's.
	mark         string
	past, before application
}

// The marks that several rules share, or that need a name.
const (
	copyOfInput       = `map\(m0 = "x", m1 = "x"\)`
	outputComesFirst  = `contraction\(m0 = "Map",`                     // as it does when it takes the place of an operand
	partialsAreReread = `(?s)m3 \*float32 = allocate 0\n.* = load m3,` // by the next pass over a deep sum
)

func thresholds() []threshold {
	same, pointwise := residual(conv(64, 3, 1, 1)), conv(35, 1, 0, 1)
	channelsLast := func(x *te.Tensor) *te.Tensor { return ops.Transpose(pointwise(x), 0, 2, 3, 1) }
	softmax := func(x *te.Tensor) *te.Tensor { return ops.Softmax(x, 1) }
	sort := func(x *te.Tensor) *te.Tensor { return te.ArgSort("y", x, 0, false) }
	return []threshold{
		{"winograd_2x2", `w: float32\[4, 4, 64, 64\]`, at(same, 1, 64, 10, 10), at(same, 1, 64, 3, 3)},
		{"winograd_4x2", `w: float32\[6, 4, 64, 64\]`, at(same, 1, 64, 13, 13), at(same, 1, 64, 10, 10)},
		{"winograd_4x4", `w: float32\[6, 6, 64, 64\]`, at(same, 1, 64, 19, 19), at(same, 1, 64, 13, 13)},
		{"winograd_line", `w: float32\[7, 3, 64, 64\]`, atAnyLength(line(11, 3), 64, 1, 50, 131), at(line(11, 3), 1, 64, 5)},
		{"winograd_short_line", `w: float32\[8, 1, 96, 96\]`, at(line(5, 1), 2, 96, 77), at(line(5, 1), 1, 96, 3)},
		{"split_columns", `sum\(k\d+ < 32:`, at(softmax, 2, 1100, 19), at(softmax, 2, 900, 19)},
		{"dilated", copyOfInput, at(conv(21, 3, 4, 4), 1, 19, 11, 13), at(conv(21, 1, 0, 1), 1, 19, 11, 13)},
		{"transposed_result", `contraction\(.* shared \d+`, at(residual(pointwise), 1, 35, 23, 19), at(channelsLast, 1, 35, 23, 19)},
		{"transposed_deep_result", partialsAreReread, at(pointwise, 1, 9500, 5, 7), at(pointwise, 1, 500, 5, 7)},
		{"prefetched_rows", `prefetch<2> m0,`, at(residual(dense), 9001, denseWidth), at(residual(dense), 901, denseWidth)},
		{"in_place", outputComesFirst, at(blocks(3), 23, denseWidth), at(blocks(1), 23, denseWidth)},
		{"in_place_symbolic", outputComesFirst, atAnyRows(blocks(3), 23), atAnyRows(blocks(1))},
		{"large_depthwise", copyOfInput, at(depthwise(9), 1, 3, 15, 21), at(depthwise(3), 1, 3, 15, 21)},
		{"padded_planes", `window\(.* shared \d+`, at(depthwise(5), 2, 9, 15, 21), at(depthwise(5), 1, 9, 15, 21)},
		{"bands", `window\(.* shared `, at(expanded(1), 2, 3, 61, 59), at(expanded(1), 1, 3, 21, 19)},
		{"symbolic_bands", `window\(.* shared `, atSizes(expanded(2), dims(1, 3, 1, 2), dims(2, 3, 37, 29)), at(expanded(2), 1, 3, 21, 19)},
		{"one_token_read", `Softmax: float32\[3, 1, 41\]`, at(tokensOfLayer(1), 3, 41, denseWidth), at(tokensOfLayer(2), 3, 41, denseWidth)},
		{"by_lines", `contraction\(m0 = "w"`, at(conv(32, 3, 1, 1), 2, 3, 5, 37), at(conv(24, 3, 1, 1), 2, 3, 5, 37)},
		{"large_pool", `= max\(k\d+ < 7: `, at(pool(7), 1, 9, 10, 19), at(pool(3), 1, 9, 10, 19)},
		{"split_softmax", `sum\(k\d+ < 8192:`, at(softmax, 2, 140_001), at(softmax, 2, 120_001)},
		{"top_of_many", `sort\(.* shared `, at(top(70_000), 2, 70_001), at(top(300), 2, 70_001)},
		{"long_sort", `(?s)sort\(.*sort\(`, at(sort, 270_001), at(sort, 260_001)},
		{"at_most_three_rows", `v0 = \(min\(n, \d\) \+ 2\) // 3,`, atAnyRows(firstRows(3), 2, 5), atAnyRows(firstRows(4))},
	}
}

func TestSizesThatChangeTheSchedule(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.device != "cpu" && !b.isRealGPU() {
			t.Skip("these are too large to emulate")
		}
		for _, rule := range shareOf(b, thresholds()) {
			t.Run(rule.name, func(t *testing.T) {
				past := compiler.Options{Dump: t.TempDir()}
				b.checkAll(t, past, rule.past.subject(t, rule.name))
				if b.isRealGPU() { // which has other rules
					return
				}
				before := compiler.Options{Dump: t.TempDir()}
				b.build(t, before, rule.before.function(rule.name))
				mark := regexp.MustCompile(rule.mark)
				assert.True(t, mark.Match(printedIR(t, past.Dump)), "the rule was not taken: the IR lacks %s", mark)
				assert.False(t, mark.Match(printedIR(t, before.Dump)), "the IR has %s before the threshold too", mark)
			})
		}
	})
}

// printedIR returns what a dump holds of the passes and the loops.
func printedIR(t *testing.T, folder string) (text []byte) {
	for _, path := range slices.Concat(glob(t, folder, "*.ir"), glob(t, folder, "*.loop")) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		text = append(text, data...)
	}
	return text
}

func padded(pad, dilation int) ops.Window {
	return ops.Window{Before: dims(pad, pad), After: dims(pad, pad), Dilations: dims(dilation, dilation)}
}

func conv(filters, kernel, pad, dilation int) layer {
	return func(x *te.Tensor) *te.Tensor {
		channels, _ := x.Dim(1).Int()
		return ops.Conv(x, te.Constant("w", wavy(filters, channels, kernel, kernel)), ops.ConvOptions{Window: padded(pad, dilation)})
	}
}

// line is a residual convolution along one axis.
func line(taps, dilation int) layer {
	return residual(func(x *te.Tensor) *te.Tensor {
		channels, _ := x.Dim(1).Int()
		w := ops.Window{Before: dims(taps / 2 * dilation), After: dims(taps / 2 * dilation), Dilations: dims(dilation)}
		return ops.Conv(x, te.Constant("w", wavy(channels, channels, taps)), ops.ConvOptions{Window: w})
	})
}

func depthwise(kernel int) layer {
	return func(x *te.Tensor) *te.Tensor {
		channels, _ := x.Dim(1).Int()
		return ops.Conv(x, te.Constant("w", wavy(channels, 1, kernel, kernel)), ops.ConvOptions{Window: padded(kernel/2, 1), Groups: channels})
	}
}

// expanded is a depthwise convolution between two others, which give it its channels last.
func expanded(stride int) layer {
	return func(x *te.Tensor) *te.Tensor {
		window := padded(1, 1)
		window.Strides = dims(stride, stride)
		y := ops.Conv(conv(96, 1, 0, 1)(x), te.Constant("w", wavy(96, 1, 3, 3)), ops.ConvOptions{Window: window, Groups: 96})
		return conv(20, 1, 0, 1)(y)
	}
}

// pool takes and gives images with their channels last.
func pool(kernel int) layer {
	return func(x *te.Tensor) *te.Tensor {
		return ops.Transpose(ops.MaxPool(ops.Transpose(x, 0, 3, 1, 2), dims(kernel, kernel), padded(kernel/2, 1)), 0, 2, 3, 1)
	}
}

const denseWidth = 37

func dense(x *te.Tensor) *te.Tensor {
	return ops.MatMul(x, te.Constant("w", wavy(denseWidth, denseWidth)))
}

// tokensOfLayer reads a few tokens of what a transformer's layer gives.
func tokensOfLayer(count int) layer {
	const first = 2
	attend := func(x *te.Tensor) *te.Tensor {
		scores := ops.MatMul(ops.LayerNorm(dense(x), 2, ops.NormOptions{}), ops.Transpose(x, 0, 2, 1))
		return dense(ops.MatMul(ops.Softmax(scores, 2), x))
	}
	return func(x *te.Tensor) *te.Tensor {
		return dense(ops.Slice(residual(attend)(x), 1, te.Const(first), te.Const(first+count), 1))
	}
}

func residual(l layer) layer {
	return func(x *te.Tensor) *te.Tensor { return ops.Map(te.Expr.Add, l(x), x) }
}

// blocks chains residual blocks. The input of the first is read again at the end, so only the others may overwrite theirs.
func blocks(count int) layer {
	return func(x *te.Tensor) *te.Tensor {
		first := dense(x)
		y := first
		for range count {
			y = residual(func(x *te.Tensor) *te.Tensor { return dense(dense(x)) })(y)
		}
		return ops.Map(te.Expr.Sub, y.Materialize(), first)
	}
}

// top gives the positions of the largest values, among which are ties.
func top(count int) layer {
	return func(x *te.Tensor) *te.Tensor {
		coarse := ops.Map(func(e te.Expr) te.Expr { return e.Mul(te.Const(4000)).Floor() }, x)
		_, positions := ops.TopK(coarse, te.Const(count), 1, ops.TopKOptions{})
		return positions
	}
}

func firstRows(most int) layer {
	return func(x *te.Tensor) *te.Tensor {
		return dense(te.Compute("few", te.Shape{x.Dim(0).Min(te.Const(most)), x.Dim(1)}, func(i, j te.Expr) te.Expr { return x.At(i, j) }))
	}
}
