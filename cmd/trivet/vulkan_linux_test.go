package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime/vulkan"
)

func TestInspectReadsTVMsVulkanModules(t *testing.T) {
	for name, kind := range map[string]string{
		"v0.6.1/kernels.vulkan": "file of Vulkan shaders", "v0.19.0/kernels.bin": "TVM module stream", "v0.26.0/kernels.bin": "TVM module stream",
	} {
		printed := succeed(t, "inspect", testenv.Testdata(t, "tvm-vulkan", name))
		assert.Contains(t, printed, kind)
		assert.Contains(t, printed, "myadd_kernel")
	}
}

func TestVulkanFromTheCommand(t *testing.T) {
	testenv.Slow(t)
	spec, module := fileWith(t, "softmax.json", softmaxSpec), filepath.Join(t.TempDir(), "softmax.trivet")
	var stdout, stderr strings.Builder
	require.Zero(t, execute(t.Context(), []string{"compile", spec, "-o", module, "-q", "--target", "vulkan"}, &stdout, &stderr), &stderr)
	assert.NotContains(t, stderr.String(), "left out")
	assert.Contains(t, succeed(t, "inspect", module), "vulkan:wave8")

	device := testenv.Vulkan(t).String()
	assert.Regexp(t, `(?m)^  vulkan:0 +vulkan:wave\d`, succeed(t, "devices"))
	succeed(t, "run", spec, "--random", "--check", "--device", device)
	assert.Contains(t, succeed(t, "bench", module, "--profile", "--device", device), "Softmax")

	if devices, _ := vulkan.Devices(); devices[0].Software {
		assert.Contains(t, refuse(t, "run", module, "--random"), "used only when named")
	} else {
		succeed(t, "run", module, "--random")
	}
}
