package onnx_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/onnx"
)

func FuzzRead(f *testing.F) {
	for _, data := range badModels() {
		f.Add(data)
	}
	for _, models := range []map[string][]byte{blankWeights(), badQuantisedModels()} {
		for _, data := range models {
			f.Add(data)
		}
	}
	f.Add(doubling(3))
	f.Add(model(18, input("x", typeFloat, "n 2 h 8"), output("y"), intList("shape", 0, -1), intList("pads", 0, 1, 0, 2),
		initializer("w", typeFloat, []int{1, 2, 1, 1}, texts(9, "12345678")),
		node("a = Conv x w", intsAttribute("strides", 2, 1)), node("b = MaxPool a", intsAttribute("kernel_shape", 2, 2)),
		node("c = Reshape b shape"), node("d = Pad c pads"), node("y = Softmax d", intAttribute("axis", 1))))
	f.Fuzz(func(t *testing.T, data []byte) {
		fn, err := onnx.Read(bytes.NewReader(data))
		require.NotErrorIs(t, err, onnx.ErrInternal)
		if err == nil {
			require.NotEmpty(t, fn.Outputs())
		}
	})
}
