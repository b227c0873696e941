package onnx_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func TestSuppliedOperators(t *testing.T) {
	shift := func(n onnx.Node) ([]*te.Tensor, error) {
		amount := te.Const(n.Attributes["by"].Float + float64(len(n.Attributes["more"].Ints)))
		return []*te.Tensor{ops.Map(amount.Add, n.Inputs[0])}, nil
	}
	data := xToY(node("a = vendor.Shift x", floatAttribute("by", 0.5), intsAttribute("more", 7, 7)), node("y = Relu a"))
	supplied := onnx.WithOperator("vendor.Shift", shift)
	assert.Equal(t, []float32{3.5, 0}, evalY(t, read(t, data, supplied), 1, -4))
	assert.Equal(t, []float32{3.5, -1.5}, evalY(t, read(t, data, supplied, onnx.WithOperator("Relu", shift)), 1, -4))

	for want, convert := range map[string]func(onnx.Node) ([]*te.Tensor, error){
		"is nil":           nil,
		"too odd":          func(onnx.Node) ([]*te.Tensor, error) { return nil, errors.New("too odd") },
		"gave no output 0": func(onnx.Node) ([]*te.Tensor, error) { return nil, nil },
		"panicked":         func(n onnx.Node) ([]*te.Tensor, error) { return []*te.Tensor{n.Inputs[3]}, nil },
		"axis 5":           func(n onnx.Node) ([]*te.Tensor, error) { return []*te.Tensor{ops.Sum(n.Inputs[0], 5)}, nil },
	} {
		_, err := onnx.Read(bytes.NewReader(data), onnx.WithOperator("vendor.Shift", convert))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, `node "a"`)
	}
}

func TestMetadataTravelsInTheModule(t *testing.T) {
	testenv.Program(t, "cc")
	want := map[string]string{"character": "a\nß\n\x00\xff", "names": "{0: 'cat'}", "empty": ""}
	data := xToY(node("y = Neg x"))
	for key, value := range want {
		data = slices.Concat(data, nested(14, texts(1, key), texts(2, value)))
	}
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}}, read(t, data))
	require.NoError(t, err)
	defer module.Close()
	var file bytes.Buffer
	require.NoError(t, module.SaveToBinary(&file))
	model, err := trivet.Load(file.Bytes())
	require.NoError(t, err)
	defer model.Close()
	clear(model.Metadata())
	assert.Equal(t, want, model.Metadata())
}
