package onnx_test

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/te"
)

// This file writes ONNX models. Each function returns fields of a message of onnx.proto.

type fields = []byte

func nested(number protowire.Number, content ...fields) fields {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(content...))
}

func texts(number protowire.Number, values ...string) (f fields) {
	for _, value := range values {
		f = append(f, nested(number, []byte(value))...)
	}
	return f
}

func integers(number protowire.Number, values ...int) (f fields) {
	for _, value := range values {
		f = protowire.AppendVarint(protowire.AppendTag(f, number, protowire.VarintType), uint64(value))
	}
	return f
}

func float(number protowire.Number, value float32) fields {
	return protowire.AppendFixed32(protowire.AppendTag(nil, number, protowire.Fixed32Type), math.Float32bits(value))
}

const typeFloat, typeInt64, typeBool, typeFloat16 = 1, 7, 9, 10
const typeUint8, typeInt32, typeDouble, typeUint64 = 2, 6, 11, 13

func model(opset int, graph ...fields) []byte {
	return slices.Concat(integers(1, 10), nested(7, graph...), nested(8, integers(2, opset)))
}

// input declares extents as numbers and symbols, such as "batch 3".
func input(name string, dtype int, shape string) fields {
	var dims fields
	for dim := range strings.FieldsSeq(shape) {
		if extent, err := strconv.Atoi(dim); err == nil {
			dims = append(dims, nested(1, integers(1, extent))...)
		} else {
			dims = append(dims, nested(1, texts(2, dim))...)
		}
	}
	return nested(11, texts(1, name), nested(2, nested(1, integers(1, dtype), nested(2, dims))))
}

func output(name string) fields { return nested(12, texts(1, name)) }

// node reads a line such as "y = Add x bias" or "y = local.Twice x".
func node(line string, attributes ...fields) fields {
	outputs, call, _ := strings.Cut(line, "=")
	words := strings.Fields(call)
	dot := strings.LastIndex(words[0], ".")
	return nested(1, texts(1, words[1:]...), texts(2, strings.Fields(outputs)...),
		texts(4, words[0][dot+1:]), texts(7, words[0][:max(dot, 0)]), slices.Concat(attributes...))
}

func attribute(name string, kind int, value fields) fields {
	return nested(5, texts(1, name), integers(20, kind), value)
}

func floatAttribute(name string, value float32) fields { return attribute(name, 1, float(2, value)) }
func intAttribute(name string, value int) fields       { return attribute(name, 2, integers(3, value)) }
func intsAttribute(name string, values ...int) fields {
	return attribute(name, 7, integers(8, values...))
}
func graphAttribute(name string, graph ...fields) fields {
	return attribute(name, 5, nested(6, graph...))
}

// function takes its signature as a node's line, and is added to a model's own fields.
func function(signature string, nodes ...fields) fields {
	outputs, call, _ := strings.Cut(signature, "=")
	words := strings.Fields(call)
	body := slices.Concat(texts(1, words[0]), texts(10, "local"), texts(4, words[1:]...), texts(5, strings.Fields(outputs)...))
	for _, n := range nodes {
		content, _ := protowire.ConsumeBytes(n[1:])
		body = append(body, nested(7, content)...)
	}
	return nested(25, body)
}

func initializer(name string, dtype int, shape []int, data ...fields) fields {
	return nested(5, texts(8, name), integers(2, dtype), integers(1, shape...), slices.Concat(data...))
}

func intScalar(name string, value int) fields {
	return initializer(name, typeInt64, nil, integers(7, value))
}

func intList(name string, values ...int) fields {
	return initializer(name, typeInt64, []int{len(values)}, integers(7, values...))
}

func external(keysAndValues ...string) fields {
	f := integers(14, 1)
	for pair := range slices.Chunk(keysAndValues, 2) {
		f = append(f, nested(13, texts(1, pair[0]), texts(2, pair[1]))...)
	}
	return f
}

type arrays = map[string]*ndarray.NDArray

func array[T ndarray.Element](t testing.TB, data []T, shape ...int) *ndarray.NDArray {
	t.Helper()
	a, err := ndarray.FromSlice(data, shape...)
	require.NoError(t, err)
	return a
}

func read(t testing.TB, data []byte, options ...onnx.Option) *te.Func {
	t.Helper()
	fn, err := onnx.Read(bytes.NewReader(data), options...)
	require.NoError(t, err)
	return fn
}

// evalY returns the output "y" for a list as the input "x".
func evalY(t testing.TB, fn *te.Func, x ...float32) []float32 {
	t.Helper()
	outputs, err := fn.Eval(t.Context(), arrays{"x": array(t, x, len(x))})
	require.NoError(t, err)
	y, err := ndarray.Data[float32](outputs["y"])
	require.NoError(t, err)
	return y
}
