package compiler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/shadertest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

func TestDrawnSchedulesOnVulkan(t *testing.T) {
	for _, variant := range vkabi.Variants {
		eachDraw(t, variant.Target(), func(t *testing.T, d *draw) {
			d.check(t, targetNamed(t, variant.Target()), shadertest.Device(t, variant.Target()))
		})
	}
}

func TestDrawnShadersAreValid(t *testing.T) {
	eachDraw(t, "compile_only", func(t *testing.T, d *draw) {
		d.scale = 2
		variant := pick(d, vkabi.Variants[0], pick(d, vkabi.Variants...))
		_, module := d.build(t, targetNamed(t, variant.Target()), d.family(d))
		shadertest.Validate(t, module)
	})
}

func squaring() *te.Func {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(40, 40)...)
	return te.NewFunc("f", []*te.Tensor{x}, ops.MatMul(x, x))
}

func TestVulkanNeedsNoToolchainAndHasMatricesOnlyForFloat16(t *testing.T) {
	t.Setenv("PATH", "")
	for precision, want := range map[string][]string{
		"f32": {"vulkan:wave32", "vulkan:wave8"},
		"f16": {"vulkan:wave32-16x16x16", "vulkan:wave32", "vulkan:wave8"},
	} {
		parts, err := BuildParts(t.Context(), Options{Targets: []string{"vulkan"}, Precision: precision}, squaring())
		require.NoError(t, err)
		assert.Equal(t, want, ir.Map(parts, func(p Part) string { return p.Target }))
	}
}

func TestOneVulkanModuleRunsOnWhateverDeviceThereIs(t *testing.T) {
	device := testenv.Vulkan(t)
	module, err := Build(t.Context(), Options{Targets: []string{"vulkan"}, Precision: "f16"}, squaring())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	function, err := plan.Find(module, "f", device.String())
	require.NoError(t, err)
	filled := func(value float64) *ndarray.NDArray {
		return tetest.Fill(ndarray.Float32, []int{40, 40}, func(int) float64 { return value })
	}
	outputs := make([]*ndarray.NDArray, 1)
	require.NoError(t, function.Run(t.Context(), []*ndarray.NDArray{filled(0.5)}, outputs))
	got, err := outputs[0].To(t.Context(), ndarray.Device{})
	require.NoError(t, err)
	testenv.CloseArrays(t, filled(10), got, testenv.Exact)
}
