package cuda_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/serialize"
)

// firstGPU skips the test if there is none.
func firstGPU(t testing.TB) cuda.DeviceInfo {
	devices, err := cuda.Devices()
	testenv.GPU(t, err)
	return devices[0]
}

func ptxModule(t testing.TB, name string, functions ...serialize.FunctionInfo) *runtime.Module {
	code, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	module, err := cuda.NewModule(serialize.DeviceCode{Format: "ptx", Code: code, Functions: functions}, "")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	return module
}

func TestGPUMemory(t *testing.T) {
	info := firstGPU(t)
	t.Logf("%+v", info)
	gputest.Memory(t, info.Device)
}

func TestGPURunsTVMKernels(t *testing.T) {
	gputest.TVMKernels(t, firstGPU(t).Device, "kernels_cuda.ptx")
}

func TestGPUTables(t *testing.T) {
	gputest.Tables(t, firstGPU(t).Device, ptxModule(t, "shift.ptx", gputest.Shift))
}

func TestGPUEvents(t *testing.T) {
	device := firstGPU(t).Device
	_, stream := gputest.NewStream(t, device)
	a, b := gputest.Upload(t, device, make([]int32, 1<<20)), gputest.Upload(t, device, make([]int32, 1<<20))
	elapsed, err := stream.Time(func() error { return stream.Copy(a, b) })
	require.NoError(t, err)
	require.Greater(t, elapsed, time.Duration(0))
}

func TestGPURefusals(t *testing.T) {
	device := firstGPU(t).Device
	ctx, _ := gputest.NewStream(t, device)
	_, err := gputest.Func(t, ptxModule(t, "shift.ptx", serialize.FunctionInfo{Name: "shift"}), "shift").Call(ctx)
	require.ErrorContains(t, err, "takes arguments of [8 8 8 8 8] bytes")
	_, err = gputest.Func(t, ptxModule(t, "shift.ptx", serialize.FunctionInfo{Name: "absent"}), "absent").Call(ctx)
	require.ErrorContains(t, err, "CUDA_ERROR_NOT_FOUND")

	for text, want := range map[string]string{".target sm_70\nnonsense": "line 3", ".target sm_990\n": "--target cuda:sm_"} {
		code := serialize.DeviceCode{Format: "ptx", Code: []byte(".version 6.0\n" + text), Functions: []serialize.FunctionInfo{{Name: "f"}}}
		module, err := cuda.NewModule(code, "")
		require.NoError(t, err)
		_, err = gputest.Func(t, module, "f").Call(ctx)
		require.ErrorContains(t, err, want)
	}
}

// The second kernel reads what the first wrote, may start early, and takes more than 48 KiB of shared memory.
func TestGPUTensorMapsAndOverlap(t *testing.T) {
	info := firstGPU(t)
	if info.Arch != "sm_90" {
		t.Skip("needs a Hopper GPU")
	}
	var functions []serialize.FunctionInfo
	for _, name := range []string{"tiled", "im2col"} {
		functions = append(functions, serialize.FunctionInfo{Name: name, ArgTypes: []string{"handle", "handle"}, ArgExtraTags: []int32{0, serialize.TensorMapTag}})
	}
	matrix := &launch.TensorMap{DType: ndarray.Int32, Dims: []int64{16, 12}, Strides: []int64{64}, Box: []int{8, 8}, Steps: []int{1, 1}}
	image := &launch.TensorMap{
		DType: ndarray.Int32, Dims: []int64{4, 4, 4, 1}, Strides: []int64{16, 64, 256},
		Box: []int{4, 16}, Steps: []int{1, 1, 1, 1}, Lower: []int{-1, -1}, Upper: []int{-1, -1},
	}
	step := func(kernel string, to, from int, m *launch.TensorMap) launch.Launch {
		return launch.Launch{
			Kernel: kernel, Grid: [3]int64{1, 1, 1}, Block: [3]int{64, 1, 1}, Local: 100 << 10, Overlap: true,
			Args: []launch.Arg{{Base: to}, {Base: from, Map: m}},
		}
	}
	table := gputest.NewTable(t, ptxModule(t, "hopper.ptx", functions...), info.Device,
		step("tiled", launch.BaseScratch, launch.BaseParams, matrix), step("im2col", launch.BaseParams+1, launch.BaseScratch, image))

	ctx, stream := gputest.NewStream(t, info.Device)
	input, scratch, output := gputest.Upload(t, info.Device, make([]int32, 192)),
		gputest.Upload(t, info.Device, make([]int32, 64)), gputest.Upload(t, info.Device, make([]int32, 64))
	for scale := int32(1); scale <= 3; scale++ {
		require.NoError(t, stream.Copy(input, gputest.Upload(t, ndarray.Device{}, gputest.Ramp(192, scale))))
		require.NoError(t, table.Run(ctx, []uintptr{launch.BaseScratch: scratch.Address(), input.Address(), output.Address()}))
		require.NoError(t, stream.Synchronize())
		want := make([]int32, 64)
		for i := range int32(64) {
			if row, column := i/16, i/4%4; row > 0 && column > 0 { // the image moves down and right by a pixel
				inTile := i - 16 - 4
				want[i] = ((2+inTile/8)*16 + 4 + inTile%8) * scale
			}
		}
		require.Equal(t, want, gputest.Download[int32](t, output))
	}
}

func TestGPUClusters(t *testing.T) {
	info := firstGPU(t)
	if info.Arch != "sm_90" {
		t.Skip("needs a Hopper GPU")
	}
	const source = `
__device__ void report(int *y) {
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(y[0]));
  y[1] = blockDim.x;
  if (threadIdx.x == 0) atomicAdd(y + 2, 1);
}
extern "C" __global__ void chosen(int *y) { report(y); }
extern "C" __global__ void __block_size__((64, 1, 1), (2, 1, 1)) required(int *y) { report(y); }`
	tags := []string{"blockIdx.x", "clusterCtaIdx.x", "threadIdx.x"}
	module, err := cuda.NewModule(serialize.DeviceCode{Format: "cubin", Code: cubinOf(t, "sm_90", source), Functions: []serialize.FunctionInfo{
		{Name: "chosen", ArgTypes: []string{"handle"}, LaunchTags: tags},
		{Name: "required", ArgTypes: []string{"handle"}, LaunchTags: append(tags, "tirx.use_required_block_dimension")},
	}}, "")
	require.NoError(t, err)
	defer module.Close()
	for name, cluster := range map[string]int32{"chosen": 16, "required": 2} {
		y := gputest.Upload(t, info.Device, make([]int32, 3))
		gputest.Call(t, module, name, y, 32, cluster, 64)
		require.Equal(t, []int32{cluster, 64, 32}, gputest.Download[int32](t, y), name)
	}
}

func BenchmarkGPU(b *testing.B) {
	gputest.Launches(b, firstGPU(b).Device, ptxModule(b, "shift.ptx", gputest.Shift))
}
