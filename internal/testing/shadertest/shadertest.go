// Package shadertest checks generated shaders with Khronos' validator, and finds a device for them.
package shadertest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/vulkan"
)

// Validate gives spirv-val each shader of a module and its imports.
func Validate(t testing.TB, module *runtime.Module) {
	t.Helper()
	for _, member := range module.Tree() {
		if node, ok := member.Node().(*gpudevice.Node); ok && member.Kind() == shadermap.Format {
			shaders, err := shadermap.Parse(node.DeviceCode().Code)
			require.NoError(t, err)
			for _, shader := range shaders {
				testenv.ValidateSPIRV(t, shader.Name, shader.Words)
			}
		}
	}
}

// Device returns the name of the best Vulkan device, and skips the test if that does not run the target.
func Device(t testing.TB, target string) string {
	t.Helper()
	device := testenv.Vulkan(t)
	devices, err := vulkan.Devices()
	require.NoError(t, err)
	if best := devices[device.ID]; !slices.Contains(best.Targets, target) {
		t.Skipf("%s runs only %v", best.Name, best.Targets)
	}
	return device.String()
}
