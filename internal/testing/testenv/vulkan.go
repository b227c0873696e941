package testenv

import (
	"bytes"
	"encoding/binary"
	"os/exec"
	"testing"

	"github.com/trivet/trivet/ndarray"
)

// Vulkan returns the best Vulkan device, which in CI is lavapipe. The test must link runtime/vulkan.
// With TRIVET_VULKAN_VALIDATE=1, as in CI, the test fails if the validation layer has had anything to say when it ends.
func Vulkan(t testing.TB) ndarray.Device {
	t.Helper()
	device := ndarray.Device{Kind: ndarray.Vulkan}
	probe, err := ndarray.NewOn(device, ndarray.Uint8, 1)
	if err != nil {
		Missing(t, "needs a Vulkan device, such as conda-forge's mesa-lavapipe: %v", err)
	}
	t.Cleanup(func() {
		// Every use of a device fails once the layer has complained.
		if err := probe.Close(); err != nil {
			t.Error(err)
		}
	})
	return device
}

// ValidateSPIRV fails the test unless spirv-val accepts a shader for Vulkan 1.3.
func ValidateSPIRV(t testing.TB, name string, words []uint32) {
	t.Helper()
	code, err := binary.Append(nil, binary.LittleEndian, words)
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), Program(t, "spirv-val"), "--target-env", "vulkan1.3", "-")
	command.Stdin = bytes.NewReader(code)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("spirv-val refuses %s: %v\n%s", name, err, output)
	}
}
