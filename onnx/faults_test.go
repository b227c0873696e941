package onnx_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/te"
)

// trial is a run of a model, and its outputs or the words of its refusal.
type trial struct {
	name            string
	fn              *te.Func
	inputs, outputs arrays
	tolerance       testenv.Tolerance
	refusal         string
}

func (c trial) check(t *testing.T, run func(context.Context, arrays) (arrays, error)) {
	t.Run(c.name, func(t *testing.T) {
		got, err := run(t.Context(), c.inputs)
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal)
			return
		}
		require.NoError(t, err)
		require.Len(t, got, len(c.outputs))
		for name, want := range c.outputs {
			testenv.CloseArrays(t, want, got[name], c.tolerance)
		}
	})
}

// runEverywhere holds trials in the interpreter, on -device and as AMD machine code.
func runEverywhere(t *testing.T, trials ...trial) {
	var funcs []*te.Func
	for _, c := range trials {
		c.check(t, c.fn.Eval)
		funcs = append(funcs, te.NewFunc(c.name, c.fn.Inputs(), c.fn.Outputs()...))
	}
	for _, p := range []struct{ tool, target, device string }{{"cc", *onnx.Target, *onnx.Device}, {"clang-19", "rocm:gfx942", "rocm-emu"}} {
		t.Run(p.device, func(t *testing.T) {
			testenv.Program(t, p.tool)
			module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{p.target}}, funcs...)
			require.NoError(t, err)
			defer module.Close()
			for _, c := range trials {
				model, err := trivet.FromModule(module, trivet.WithFunction(c.name), trivet.WithDevice(p.device))
				require.NoError(t, err)
				c.check(t, model.Run)
			}
		})
	}
}

func list[T ndarray.Element](t *testing.T, values ...T) *ndarray.NDArray {
	return array(t, values, len(values))
}

func zeros(t *testing.T, dtype ndarray.DType, shape ...int) *ndarray.NDArray {
	a, err := ndarray.New(dtype, shape...)
	require.NoError(t, err)
	return a
}

func floatList(t *testing.T, name string, values ...float32) fields {
	data, err := list(t, values...).Bytes()
	require.NoError(t, err)
	return initializer(name, typeFloat, []int{len(values)}, nested(9, data))
}

func TestModelsThatAreEasyToGetWrong(t *testing.T) {
	var trials []trial
	for name, c := range map[string]trial{
		"fmod-large": {}, "integer-pow": {}, "int32-mean": {}, "resize10-downscale": {}, "reshape-zero": {},
		"output-listed-twice": {}, "placeholder-size-name": {}, "old-operator-form": {},
		"window-at-run-time-offset": {}, "scales-from-sizes": {}, "resize-output-size": {tolerance: testenv.Model},
		"size-through-float":    {tolerance: testenv.Model},
		"batchnorm-one-axis":    {tolerance: testenv.Model},
		"broadcast-at-run-time": {refusal: "[3, 4] and [1, 4]"},
	} {
		folder := testenv.Testdata(t, "onnx", "faults", name)
		fn, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
		require.NoError(t, err)
		c.name, c.fn = name, fn
		c.inputs, c.outputs = loadFolder(t, filepath.Join(folder, "inputs")), loadFolder(t, filepath.Join(folder, "outputs"))
		trials = append(trials, c)
	}
	slices.SortFunc(trials, func(a, b trial) int { return strings.Compare(a.name, b.name) })
	runEverywhere(t, trials...)
}

// pairwise applies a binary operator to every pair of an x and a z.
func pairwise[X, Z ndarray.Element](t *testing.T, operator fields, xType, zType int, xs []X, zs []Z, want func(X, Z) X) trial {
	var x, y []X
	var z []Z
	for _, a := range xs {
		for _, b := range zs {
			x, z, y = append(x, a), append(z, b), append(y, want(a, b))
		}
	}
	return trial{
		name: fmt.Sprintf("%T_%T", xs[0], zs[0]), inputs: arrays{"x": list(t, x...), "z": list(t, z...)}, outputs: arrays{"y": list(t, y...)},
		fn: read(t, model(18, input("x", xType, "n"), input("z", zType, "n"), output("y"), operator)),
	}
}

func TestFloatRemaindersAreExact(t *testing.T) {
	fmod := node("y = Mod x z", intAttribute("fmod", 1))
	singles := []float32{0, 0.1, -7, 3, 1e-30, -1e20, 12345.678, math.MaxFloat32, float32(math.Inf(1))}
	doubles := []float64{0, 0.1, -7, 3, 5e-324, 1e-310, 1e-300, -1e20, 1<<53 - 1, math.MaxFloat64, math.Inf(-1)}
	runEverywhere(t,
		pairwise(t, fmod, typeFloat, typeFloat, singles, singles, func(x, z float32) float32 { return float32(math.Mod(float64(x), float64(z))) }),
		pairwise(t, fmod, typeDouble, typeDouble, doubles, doubles, math.Mod))
}

func wrappedPower[X int32 | int64, Z int32 | int64 | float32](x X, z Z) X {
	if z < 0 && x != 1 && x != -1 {
		return 0
	}
	return X(new(big.Int).Exp(big.NewInt(int64(x)), big.NewInt(int64(max(z, -z))), new(big.Int).Lsh(big.NewInt(1), 64)).Uint64())
}

func TestIntegerPowersAreExact(t *testing.T) {
	pow := node("y = Pow x z")
	runEverywhere(t,
		pairwise(t, pow, typeInt64, typeInt64, []int64{0, 1, -1, 2, -3, 7, 3037000499}, []int64{0, 1, 2, 22, 39, -1, -2, 1<<53 + 1}, wrappedPower),
		pairwise(t, pow, typeInt32, typeInt64, []int32{0, -1, -3, 46340}, []int64{0, 2, 19, 40, -3}, wrappedPower),
		pairwise(t, pow, typeInt64, typeFloat, []int64{-1, 3, 1000003}, []float32{0, 3, 39, -1}, wrappedPower))
}

func TestIntegerReductionsKeepTheirDigits(t *testing.T) {
	reduced := func(operator string, dtype int, x, y *ndarray.NDArray) trial {
		return trial{
			name: fmt.Sprint(operator, dtype), inputs: arrays{"x": x}, outputs: arrays{"y": y},
			fn: read(t, model(12, input("x", dtype, "n m"), output("y"),
				node("y = "+operator+" x", intsAttribute("axes", 1), intAttribute("keepdims", 0)))),
		}
	}
	const most, least = math.MaxInt64, math.MinInt64
	pairs := array(t, []int32{300000003, 400000004, -3, 4}, 2, 2)
	runEverywhere(t,
		reduced("ReduceMean", typeInt64, array(t, []int64{most, most, most - 3, least, least, least + 1, -3, -4, 0, least, most, 8}, 4, 3),
			list[int64](t, most-1, least+1, -2, 2)),
		reduced("ReduceMean", typeUint64, array(t, []uint64{math.MaxUint64, math.MaxUint64 - 3}, 1, 2), list[uint64](t, math.MaxUint64-2)),
		reduced("ReduceMean", typeUint8, array(t, slices.Repeat([]uint8{200}, 300), 1, 300), list[uint8](t, 200)),
		reduced("ReduceL2", typeInt32, pairs, list[int32](t, 500000005, 5)),
		reduced("ReduceLogSumExp", typeInt32, pairs, list[int32](t, 400000004, 4)),
		reduced("ReduceLogSum", typeInt32, array(t, []int32{2e9, 2e9}, 1, 2), list[int32](t, 22)))
}

// The expected values are ONNX Runtime's.
func TestOlderForms(t *testing.T) {
	counting := func(shape ...int) arrays {
		values := make([]float32, zeros(t, ndarray.Float32, shape...).Len())
		for i := range values {
			values[i] = float32(i)
		}
		return arrays{"x": array(t, values, shape...)}
	}
	older := func(name string, opset int, x arrays, y *ndarray.NDArray, graph ...fields) trial {
		return trial{
			name: name, inputs: x, outputs: arrays{"y": y}, tolerance: testenv.Model,
			fn: read(t, model(opset, input("x", typeFloat, "1 c * *"), output("y"), slices.Concat(graph...))),
		}
	}
	perElement := func(name string, values ...float32) fields {
		return slices.Concat(floatList(t, name+"List", values...), node(name+" = Reshape "+name+"List item"))
	}
	runEverywhere(t,
		older("Resize", 10, counting(1, 1, 4, 4), array(t, []float32{0, 2, 3, 0, 2, 3, 4, 6, 7, 8, 10, 11, 8, 10, 11, 12, 14, 15}, 1, 1, 6, 3),
			floatList(t, "scales", 1, 1, 1.5, 0.75), node("y = Resize x scales")),
		older("BatchNormalization", 7, counting(1, 2, 1, 2), array(t, []float32{2, 1, 0, -1}, 1, 2, 1, 2),
			intList("item", 2, 1, 2), perElement("ones", 1, 1, 1, 1), perElement("mean", -1, 1, 3, 5),
			node("y = BatchNormalization x ones ones mean ones", intAttribute("spatial", 0), floatAttribute("epsilon", 0))),
		older("MeanVarianceNormalization", 8, counting(1, 2, 1, 2), array(t, []float32{-1.5, -0.5, 0.5, 1.5}, 1, 2, 1, 2),
			node("y = MeanVarianceNormalization x", intAttribute("across_channels", 1), intAttribute("normalize_variance", 0))),
		older("ThresholdedRelu", 7, counting(1, 1, 1, 3), array(t, []float32{0, 0, 2}, 1, 1, 1, 3), node("y = ThresholdedRelu x")))
}

func TestPlaceholderNamesDoNotTieAxes(t *testing.T) {
	for _, name := range []string{"None", "-1", "*", "?"} {
		dim := nested(1, texts(2, name))
		x := nested(11, texts(1, "x"), nested(2, nested(1, integers(1, typeFloat), nested(2, dim, dim))))
		assert.Equal(t, "[x[0], x[1]]", read(t, model(18, x, output("x"))).Outputs()[0].Shape().String(), name)
	}
}

func TestAZeroThatShapeReadCopiesTheExtent(t *testing.T) {
	like := func(graph ...fields) *te.Func {
		return read(t, model(18, input("x", typeFloat, "a b"), input("z", typeFloat, "c d"), output("y"),
			node("shape = Shape z"), node("r = Reshape x shape"), slices.Concat(graph...)))
	}
	x := array(t, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	with := func(shape ...int) arrays { return arrays{"x": x, "z": zeros(t, ndarray.Float32, shape...)} }
	same, product := like(node("y = Abs r")), like(node("t = Transpose r"), node("y = MatMul r t"))
	assert.Equal(t, "[c, c]", product.Outputs()[0].Shape().String())
	runEverywhere(t,
		trial{name: "copied", fn: same, inputs: with(0, 3), outputs: arrays{"y": x}},
		trial{name: "plain", fn: same, inputs: with(3, 2), outputs: arrays{"y": array(t, []float32{1, 2, 3, 4, 5, 6}, 3, 2)}},
		trial{
			name: "beside_a_product", fn: product, refusal: "export the model with allowzero",
			inputs: arrays{"x": zeros(t, ndarray.Float32, 2, 0), "z": zeros(t, ndarray.Float32, 0, 0)},
		})
}

func TestSizesThatOverflowAreRefused(t *testing.T) {
	const most = math.MaxInt64
	for name, graph := range map[string][]fields{
		"Pad":           {intList("pads", 0, 0, most, 0, 0, most), node("y = Pad x pads")},
		"Pad at an end": {intList("pads", 0, 0, 0, 0, 0, most), node("y = Pad x pads")},
		"Tile":          {intList("repeats", 1, 1<<62, 1), node("y = Tile x repeats")},
		"Split":         {intList("parts", most, most, 6), node("a b y = Split x parts", intAttribute("axis", 1))},
		"Reshape":       {intList("shape", 1<<62+1, 4, -1), node("y = Reshape x shape")},
		"Range":         {intScalar("low", -most), intScalar("high", most), intScalar("step", 1), node("y = Range low high step")},
		"MaxPool":       {node("y = MaxPool x", intsAttribute("kernel_shape", 1<<34+1), intsAttribute("dilations", 1<<30))},
	} {
		for _, shape := range []string{"1 4 4", "1 4 n"} {
			_, err := onnx.Read(bytes.NewReader(model(18, input("x", typeFloat, shape), output("y"), slices.Concat(graph...))))
			if assert.Error(t, err, "%s of %s", name, shape) {
				assert.Regexp(t, `overflows 64 bits|more than 2\^48 elements`, err.Error(), name)
			}
		}
	}

	// The length of the ones is n to the fourth, which is 0 modulo 2^64.
	fn := read(t, xToY(node("n = Shape x"), node("square = Mul n n"), node("fourth = Mul square square"), node("y = ConstantOfShape fourth")))
	const n = 1 << 16
	assert.ErrorContains(t, fn.Apply(te.Placeholder("x", ndarray.Float32, te.Const(n)))[0].Err(), "overflows 64 bits")
	runEverywhere(t, trial{name: "late", fn: fn, inputs: arrays{"x": zeros(t, ndarray.Float32, n)}, refusal: "overflows 64 bits (with n = 65536)"})
}

func TestTooLongASequenceNamesTheLimit(t *testing.T) {
	positioned := func(name string, graph ...fields) trial {
		const limit = "length must be at most 512"
		data := model(18, input("x", typeFloat, "length 2"), output("y"), weights("table", 512, 2),
			node("shape = Shape x", intAttribute("end", 1)), slices.Concat(graph...), node("y = Add x positions"))
		_, err := onnx.Read(bytes.NewReader(data), onnx.WithShape("x", 600, 2))
		assert.ErrorContains(t, err, limit, name)
		return trial{name: name, fn: read(t, data), refusal: limit, inputs: arrays{"x": zeros(t, ndarray.Float32, 600, 2)}}
	}
	runEverywhere(t,
		positioned("sliced", intList("start", 0), node("positions = Slice table start shape")),
		positioned("gathered", intScalar("start", 0), intScalar("step", 1), node("end = Squeeze shape"),
			node("ids = Range start end step"), node("positions = Gather table ids")))
}

func TestOperandsFromDataThatDoNotFitFailTheRun(t *testing.T) {
	with := func(name, refusal string, at int64, nodes ...fields) trial {
		fn := read(t, model(18, append(nodes, input("x", typeFloat, "6"), input("at", typeInt64, "1"), output("y"), intList("k", 2))...))
		return trial{name: name, fn: fn, refusal: refusal, inputs: arrays{"x": zeros(t, ndarray.Float32, 6), "at": list(t, at)}}
	}
	window := with("window", "window of 2", 5, node("end = Add at k"), node("y = Slice x at end"))
	assert.Equal(t, "[2]", window.fn.Outputs()[0].Shape().String())
	runEverywhere(t, window,
		with("step", "the step is 0", 0, intList("axes", 0), node("y = Slice x at k axes at")),
		with("axis", "axis is out of range", 1, node("y = Slice x at k at")),
		with("range", "the step is 0", 0, node("y = Range k k at")),
		with("reshape", "cannot become", 5, node("y = Reshape x at")),
		with("expand", "do not broadcast", 5, node("y = Expand x at")),
		with("tile", "-1, want one from 0", -1, node("y = Tile x at")),
		with("top", "the axis has 6 elements", 7, node("y = TopK x at")))
}

func TestProblemsBehindARefusedNodeAreReported(t *testing.T) {
	_, err := onnx.Read(bytes.NewReader(xToY(input("shape", typeInt64, "1"), node("a = RegexFullMatch x"),
		node("b = Cast a", intAttribute("to", 8)), node("c = Relu b", floatAttribute("slope", 1)), node("d = Unsqueeze c shape"),
		node("e = Pad d", attribute("mode", 3, texts(4, "mirror"))), node("f = Softmax e", intAttribute("axis", 7)),
		node("g = If f", graphAttribute("then_branch", node("t = StringSplit x"), output("t")), graphAttribute("else_branch", output("x"))),
		node("y = Loop g", graphAttribute("body", input("i", typeInt64, ""), node("u = ImageDecoder i"), output("u"))))))
	for _, want := range []string{
		"7 problems", `"RegexFullMatch"`, "unsupported type string", `attribute "slope" is not supported`, `values in input ["shape"]`,
		`mode is "mirror"`, `"StringSplit"`, `"ImageDecoder"`,
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestExternalRangesMayOverlap(t *testing.T) {
	folder := t.TempDir()
	data, err := list[float32](t, 1, 20, 300).Bytes()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "w.bin"), data, 0o644))
	at := func(name string, dtype, offset int) fields {
		return initializer(name, dtype, []int{2}, external("location", "w.bin", "offset", strconv.Itoa(offset)))
	}
	path := filepath.Join(folder, "model.onnx")
	require.NoError(t, os.WriteFile(path, xToY(at("a", typeFloat, 0), at("b", typeFloat, 4), at("odd", typeFloat, 1), at("set", typeBool, 6),
		node("sum = Sum x a b"), node("y = Where set sum odd")), 0o644))
	fn, err := onnx.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, []float32{21, 320}, evalY(t, fn, 0, 0))
}

func TestHuggingFaceCache(t *testing.T) {
	weights, err := list[float32](t, 30, 40).Bytes()
	require.NoError(t, err)
	open := func(model, data string) (*te.Func, error) {
		root := t.TempDir()
		place := func(link, target string, content []byte) string {
			link = filepath.Join(root, "snapshots", "main", link)
			require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o755))
			require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(target)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(root, target), content, 0o644))
			require.NoError(t, os.Symlink(filepath.Join("..", "..", target), link))
			return link
		}
		place("w.bin", data, weights)
		return onnx.ReadFile(place("model.onnx", model,
			xToY(node("y = Add x w"), initializer("w", typeFloat, []int{2}, external("location", "w.bin")))))
	}
	fn, err := open("blobs/a", "blobs/b")
	require.NoError(t, err)
	assert.Equal(t, []float32{31, 42}, evalY(t, fn, 1, 2))
	for _, targets := range [][2]string{{"blobs/a", "b"}, {"blobs/a", "other/blobs/b"}, {"a", "blobs/b"}, {"files/a", "files/b"}} {
		_, err := open(targets[0], targets[1])
		assert.ErrorContains(t, err, "leaves the model's folder", targets)
	}
}
