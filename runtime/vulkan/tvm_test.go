package vulkan

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime"
)

var releases = []string{"v0.6.1", "v0.19.0", "v0.26.0"}

func fixture(t testing.TB, release, name string) []byte {
	data, err := os.ReadFile(testenv.Testdata(t, "tvm-vulkan", release, name))
	require.NoError(t, err)
	return data
}

func loadStream(t testing.TB, stream []byte) *runtime.Module {
	source := bytes.NewBuffer(append(bytes.Clone(stream), "next"...))
	module, err := runtime.LoadBinary("vulkan", iotest.OneByteReader(source))
	require.NoError(t, err)
	require.Equal(t, "next", source.String())
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	return module
}

func streamOf(t testing.TB, module *runtime.Module) []byte {
	var stream bytes.Buffer
	require.NoError(t, module.SaveToBinary(&stream))
	return stream.Bytes()
}

func TestTVMModulesSaveBack(t *testing.T) {
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			theirs := fixture(t, release, "kernels.bin")
			streamed := loadStream(t, theirs)
			require.Equal(t, theirs, streamOf(t, streamed))
			saved := filepath.Join(t.TempDir(), "kernels.vulkan")
			require.NoError(t, streamed.SaveToFile(saved, ""))
			require.Equal(t, theirs, streamOf(t, gputest.LoadFile(t, saved, "")))
			if release == "v0.26.0" { // it has no file form
				return
			}
			require.NoError(t, gputest.LoadFile(t, testenv.Testdata(t, "tvm-vulkan", release, "kernels.vulkan"), "").SaveToFile(saved, ""))
			for _, name := range []string{"kernels.vulkan", "kernels.tvm_meta.json"} {
				ours, err := os.ReadFile(filepath.Join(filepath.Dir(saved), name))
				require.NoError(t, err)
				require.Equal(t, fixture(t, release, name), ours, name)
			}
		})
	}
}

// The expected values are those that TVM's own runtime gave.
func TestTVMKernelsRun(t *testing.T) {
	device := testenv.Vulkan(t)
	const n = 1024
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			module := loadStream(t, fixture(t, release, "kernels.bin"))
			a, b := gputest.Upload(t, device, gputest.Ramp[float32](n, 1)), gputest.Upload(t, device, make([]float32, n))
			ends := func() []float32 { values := gputest.Download[float32](t, b); return []float32{values[0], values[n-1]} }
			gputest.Call(t, module, "myadd_kernel", a, b, 128, 8)
			require.Equal(t, []float32{1, 1024}, ends())
			if release == "v0.6.1" {
				return
			}
			gputest.Call(t, module, "affine_kernel", a, b.Address(), 2.0, 3.0, n, 16, 64)
			require.Equal(t, []float32{3, 2049}, ends())

			ctx, stream := gputest.NewStream(t, device)
			for first := 2*commandsPerSubmission + 2; first >= 2; first-- { // several submissions and pools
				args := []any{ctx, a, b}
				for k := range 17 {
					args = append(args, float64(first+k))
				}
				gputest.Call(t, module, "many_kernel", append(args, n, 16, 64)...)
			}
			require.NoError(t, stream.Synchronize())
			require.Equal(t, []float32{1768, 3814}, ends())

			_, err := gputest.Func(t, module, "myadd_kernel").Call(a, 64, 128, 8)
			require.ErrorContains(t, err, "argument 1: no array of this device holds addresses 0x40")
			_, err = gputest.Func(t, module, "myadd_kernel").Call(a, b.Address()+1, 128, 8)
			require.ErrorContains(t, err, "must start at a multiple of")
		})
	}
}
