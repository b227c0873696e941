package tvmlib_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	_ "github.com/trivet/trivet/runtime/vulkan"
)

// The expected values are those that TVM's own runtime gave.
func TestVulkanLibrary(t *testing.T) {
	const folder, n = "../../testdata/tvm-vulkan/v0.26.0", 1024
	module := loadKept(t, filepath.Join("..", folder, "library.so"))
	theirs, err := os.ReadFile(filepath.Join(folder, "kernels.bin"))
	require.NoError(t, err)
	var ours bytes.Buffer
	require.NoError(t, module.Imports()[0].SaveToBinary(&ours))
	require.Equal(t, theirs, ours.Bytes())

	device := testenv.Vulkan(t)
	a, b := gputest.Upload(t, device, gputest.Ramp[float32](n, 1)), gputest.Upload(t, device, make([]float32, n))
	for _, c := range []struct {
		name    string
		scalars int
		ends    []float32
	}{{"myadd", 0, []float32{1, 1024}}, {"affine", 2, []float32{3, 2049}}, {"many", 17, []float32{1768, 3814}}} {
		args := []any{a, b}
		for k := range c.scalars {
			args = append(args, float64(k+2))
		}
		gputest.Call(t, module, c.name, args...)
		values := gputest.Download[float32](t, b)
		require.Equal(t, c.ends, []float32{values[0], values[n-1]}, c.name)
	}
}
