package onnx_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/onnx"
)

// xToY is a model from a list x to y.
func xToY(graph ...fields) []byte {
	return model(18, input("x", typeFloat, "n"), output("y"), slices.Concat(graph...))
}

func TestNodesInAnyOrder(t *testing.T) {
	fn := read(t, xToY(node("y = Neg a"), node("unused = RegexFullMatch x"), node("a = Add x x")))
	assert.Equal(t, []float32{-2, 4}, evalY(t, fn, 1, -2))
}

func TestLocalFunctions(t *testing.T) {
	fn := read(t, slices.Concat(
		xToY(node("y = local.Outer x", floatAttribute("slope", 0.5))),
		function("b = Outer a", node("t = local.Twice a"), node("b = LeakyRelu t", attribute("alpha", 1, texts(21, "slope")))),
		function("b = Twice a", node("b = Add a a")),
	))
	assert.Equal(t, []float32{6, -4}, evalY(t, fn, 3, -4))
}

func TestIfOnSizes(t *testing.T) {
	data := xToY(intScalar("two", 2), node("size = Size x"), node("pair = Equal size two"),
		node("y = If pair", graphAttribute("then_branch", node("a = Neg x"), output("a")),
			graphAttribute("else_branch", node("b = Abs x"), output("b"))))
	assert.Equal(t, []float32{-1, 2}, evalY(t, read(t, data, onnx.WithShape("x", 2)), 1, -2))
	assert.Equal(t, []float32{1, 2, 3}, evalY(t, read(t, data, onnx.WithShape("x", 3)), 1, -2, 3))
	assert.Equal(t, []float32{-1, 2}, evalY(t, read(t, data), 1, -2))
	assert.Equal(t, []float32{1, 2, 3}, evalY(t, read(t, data), 1, -2, 3))
}

func TestSequences(t *testing.T) {
	fn := read(t, xToY(intScalar("first", 0), intScalar("last", -1),
		node("parts = SplitToSequence x"), node("head = SequenceAt parts first"), node("rest = SequenceErase parts first"),
		node("turned = SequenceInsert rest head"), node("a = ConcatFromSequence turned", intAttribute("axis", 0)),
		node("pair = SequenceConstruct a x"), node("none = SequenceEmpty"), node("one = SequenceInsert none x first"),
		node("count = SequenceLength one"), node("b = SequenceAt pair count"), node("y = Sub a b"),
	), onnx.WithShape("x", 3))
	assert.Equal(t, []float32{9, 90, -99}, evalY(t, fn, 1, 10, 100))
}

func TestShapeArithmeticStaysSymbolic(t *testing.T) {
	fn := read(t, model(18, input("x", typeFloat, "batch length 6"), output("y"), intList("first", 0), intList("two", 2), intList("rest", -1),
		node("shape = Shape x"), node("batch = Gather shape first"), node("doubled = Mul batch two"),
		node("target = Concat doubled rest", intAttribute("axis", 0)), node("y = Reshape x target")))
	assert.Equal(t, "[batch * 2, length * 3]", fn.Outputs()[0].Shape().String())
}

func TestOptions(t *testing.T) {
	data := model(18, input("x", typeFloat, "batch 4"), input("z", typeFloat, "batch 4"), input("shape", typeInt64, "2"),
		output("y"), node("sum = Add x z"), node("y = Reshape sum shape"))
	shape := onnx.WithConstant("shape", array(t, []int64{-1, 2}, 2))
	fn := read(t, data, shape, onnx.WithShape("x", 3, -1))
	assert.Len(t, fn.Inputs(), 2)
	assert.Equal(t, "[3, 4]", fn.Inputs()[1].Shape().String())
	assert.Equal(t, "[6, 2]", fn.Outputs()[0].Shape().String())

	for want, options := range map[string][]onnx.Option{
		`there is no input "shapes"`:                          {onnx.WithShape("shapes", 2)},
		`input "x" has 2 axes, but the shape given is [3]`:    {onnx.WithShape("x", 3)},
		`fixes axis 1 of input "x" at 4, not 5`:               {onnx.WithShape("x", 3, 5)},
		"has a negative extent":                               {onnx.WithShape("x", -3, 4)},
		`size "batch" is 3 in input "x", but 2 in input "z"`:  {onnx.WithShape("x", 3, 4), onnx.WithShape("z", 2, 4)},
		`input "shape" is int64, but its constant is float32`: {onnx.WithConstant("shape", array(t, []float32{1, 2}, 2))},
		`the constant for input "shape" is nil`:               {onnx.WithConstant("shape", nil)},
	} {
		_, err := onnx.Read(bytes.NewReader(data), options...)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := onnx.Read(bytes.NewReader(xToY(node("a = RegexFullMatch x"), node("b = Relu a"), node("c = vendor.Magic b"),
		node("d = StringSplit c"), node("e = Softmax x", intAttribute("axis", 3)), node("y = Add d e"))))
	for _, want := range []string{
		"4 problems", `node "a": unsupported operator "RegexFullMatch"`, `node "c": unsupported operator "vendor.Magic"`,
		`node "d": unsupported operator "StringSplit"`, `node "e": Softmax: axis 3 is out of range`,
	} {
		assert.ErrorContains(t, err, want)
	}
}

// doubling is a model whose functions, inlined, have 2^levels nodes.
func doubling(levels int) []byte {
	data := slices.Concat(xToY(node("y = local.F0 x")), function(fmt.Sprintf("b = F%d a", levels), node("b = Neg a")))
	for i := range levels {
		data = append(data, function(fmt.Sprintf("b = F%d a", i),
			node(fmt.Sprintf("t = local.F%d a", i+1)), node(fmt.Sprintf("b = local.F%d t", i+1)))...)
	}
	return data
}

func nestedGraphs(depth int) fields {
	if depth == 0 {
		return node("y = Neg x")
	}
	return node("y = If x", graphAttribute("then_branch", nestedGraphs(depth-1)))
}

// badModels maps what an error must say to a model that causes it.
func badModels() map[string][]byte {
	withWeights := func(w fields) []byte { return xToY(node("y = Add x w"), w) }
	return map[string][]byte{
		"holds no graph":                        nil,
		"not ONNX":                              []byte("<!DOCTYPE html><html>404</html>"),
		"Git LFS pointer":                       []byte("version https://git-lfs.github.com/spec/v1\n"),
		"cut short":                             xToY(node("y = Neg x"))[:20],
		`the graph has a cycle: "y" depends on`: xToY(node("a = Add x y"), node("y = Neg a")),
		`"y" is defined twice`:                  xToY(node("y = Neg x"), node("y = Abs x")),
		`value "z": no input, initializer or`:   xToY(node("y = Neg z")),
		`attribute "alpha" is not supported`:    xToY(node("y = Relu x", floatAttribute("alpha", 1))),
		`attribute "axis" has the wrong type`:   xToY(node("y = Softmax x", floatAttribute("axis", 1))),
		"input 1 is missing":                    xToY(node("y = Add x")),
		"opset 99 is newer":                     model(99, input("x", typeFloat, "2"), output("y"), node("y = Neg x")),
		"read from opset 20 on":                 xToY(node("y = Gelu x")),
		"declares no shape":                     model(18, nested(11, texts(1, "x"), nested(2, nested(1, integers(1, typeFloat)))), output("x")),
		"takes 8 bytes, but it holds 3":         withWeights(initializer("w", typeFloat, []int{2}, texts(9, "abc"))),
		"more elements than it holds":           withWeights(initializer("w", typeFloat, []int{1 << 40})),
		"is not possible":                       withWeights(initializer("w", typeFloat, []int{1 << 40, 1 << 40})),
		"use ReadFile":                          withWeights(initializer("w", typeFloat, nil, external("location", "w.bin"))),
		"limit of 16":                           model(18, input("x", typeFloat, strings.Repeat("1 ", 17)), output("x")),
		"functions call themselves":             slices.Concat(xToY(node("y = local.F x")), function("b = F a", node("b = local.F a"))),
		"with its functions inlined":            doubling(30),
		"graphs nest more than 32 deep":         xToY(nestedGraphs(40)),
		"more than 2^48 elements":               xToY(intList("shape", 1<<40, 1<<40), node("y = ConstantOfShape shape")),
		"from too many values": xToY(intList("shape", 1<<31), node("zeros = ConstantOfShape shape"),
			node("sum = ReduceSum zeros"), node("y = Unsqueeze x sum")),
	}
}

func TestBadModels(t *testing.T) {
	for want, data := range badModels() {
		_, err := onnx.Read(bytes.NewReader(data))
		assert.ErrorContains(t, err, want)
	}
	_, err := onnx.Read(bytes.NewReader(xToY(bytes.Repeat(nested(1), 1<<21+1))))
	assert.ErrorContains(t, err, "more than 2097152 nodes, names and attribute values")
}

func TestOversizedFileIsNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.onnx")
	require.NoError(t, os.WriteFile(path, nil, 0o644))
	require.NoError(t, os.Truncate(path, 3<<30))
	_, err := onnx.ReadFile(path)
	assert.ErrorContains(t, err, "save the weights as external data")
}

func TestExternalData(t *testing.T) {
	outside := t.TempDir()
	folder := filepath.Join(outside, "model")
	weights, err := array(t, []float32{1, 2, 30, 40}, 4).Bytes()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(folder, "data"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "data", "w.bin"), weights, 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(outside, "w.bin"), weights, 0o644))
	require.NoError(t, os.Symlink(filepath.Join(outside, "w.bin"), filepath.Join(folder, "link.bin")))
	path := filepath.Join(folder, "model.onnx")
	write := func(entries ...string) {
		require.NoError(t, os.WriteFile(path, xToY(node("y = Add x w"), initializer("w", typeFloat, []int{2}, external(entries...))), 0o644))
	}

	for _, location := range []string{"data/w.bin", `data\w.bin`, "./data/../data/w.bin"} {
		write("location", location, "offset", "8", "length", "8")
		fn, err := onnx.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, []float32{31, 42}, evalY(t, fn, 1, 2))
	}
	for _, c := range [][]string{
		{`"gone.bin" must lie beside the model`, "location", "gone.bin"},
		{"outside the model's folder", "location", "../w.bin"},
		{"outside the model's folder", "location", filepath.Join(outside, "w.bin")},
		{"leaves the model's folder", "location", "link.bin"},
		{"not a regular file", "location", "data"},
		{"cut short at 16 bytes", "location", "data/w.bin", "offset", "12"},
		{"takes 8 bytes, but its external data has 4", "location", "data/w.bin", "length", "4"},
		{"not a number of bytes", "location", "data/w.bin", "offset", "-8"},
	} {
		write(c[1:]...)
		_, err := onnx.ReadFile(path)
		assert.ErrorContains(t, err, c[0])
	}
	_, err = onnx.ReadFile(filepath.Join(folder, "gone.onnx"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
