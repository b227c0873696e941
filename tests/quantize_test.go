package tests

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The float results are ONNX Runtime's. These networks have random weights, which lose more than trained ones.
func TestQuantizedFloatModels(t *testing.T) {
	testenv.Slow(t)
	type trial struct {
		model, format string
		calibrates    bool
		tolerance     testenv.Tolerance
	}
	trials := []trial{
		{"bert_tiny", "int8", false, 0.06},
		{"resnet_tiny", "int8", true, 0.08},
		{"bert_tiny", "int4", false, 0.4},
		{"bert_tiny", "fp8", true, 0.25},
		{"control/gru", "int8", false, 0.06},
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		for _, trial := range trials {
			s, options := model(t, trial.model, trial.tolerance), compiler.Options{Quantize: trial.format}
			if trial.calibrates {
				options.Calibration.Samples = []compiler.Sample{{Inputs: s.calls[0].Inputs}}
			}
			b.checkAll(t, options, s)
		}
	})
}

func TestQuantizedWeightsAreStoredOnceForTwoVariants(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "cc")
	const depth, width, code = 1024, 1024, 300 << 10
	x := input("x", n, te.Const(depth))
	fn := te.NewFunc("f", []*te.Tensor{x}, ops.MatMul(x, te.Constant("w", fromMatrix(normal(depth, width, 0, 1)))))
	for format, bits := range map[string]float64{"int8": 8, "fp8": 8, "int4": 4.75} {
		module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native", "cpu:portable"}, Quantize: format}, fn)
		require.NoError(t, err)
		path := t.TempDir() + "/f.trivet"
		require.NoError(t, module.SaveToFile(path, ""))
		require.NoError(t, module.Close())
		file, err := os.Stat(path)
		require.NoError(t, err)
		assert.Less(t, float64(file.Size()), depth*width*bits/8+code, format)
	}
}
