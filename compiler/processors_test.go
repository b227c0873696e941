package compiler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The limits are those of the table of compute capabilities in NVIDIA's programming guide.
func TestKernelsFitEveryGPUThatTakesThem(t *testing.T) {
	limitsKiB := map[string]int{"sm_70": 96, "sm_75": 64, "sm_80": 163, "sm_86": 99, "sm_87": 163, "sm_89": 99, "sm_120": 99}
	for _, name := range []string{"cuda:sm_70", "cuda:sm_80", "cuda:sm_87"} {
		targets, err := target.Parse([]string{name}, nil)
		require.NoError(t, err)
		most := mostSharedMemory(t, targets[0])
		require.Positive(t, most)
		for arch, limit := range limitsKiB {
			gputest.InstallRecorder(t, ndarray.CUDA, arch)
			driver, err := launch.DriverFor(ndarray.CUDA)
			require.NoError(t, err)
			if _, err := driver.Pick(0, []string{name}); err == nil {
				assert.LessOrEqual(t, most, limit<<10, "%s on %s", name, arch)
			}
		}
	}
}

// mostSharedMemory returns the most bytes that a block has, among all the schedules of a large product.
func mostSharedMemory(t *testing.T, to target.Target) (most int) {
	a, b := te.Placeholder("a", ndarray.Float16, te.Dims(1024, 1536)...), te.Placeholder("b", ndarray.Float16, te.Dims(1536, 1024)...)
	fn, err := (*ir.Handle)(te.NewFunc("f", []*te.Tensor{a, b}, ops.MatMul(a, b))).Func()
	require.NoError(t, err)
	j := new(build).newJob(to)
	lowerer, product := j.backend.lowerer(fn), fn.Outputs[0]
	for _, s := range lowerer.Schedules(product) {
		if s.TileM < 128 || s.Split > 1 { // these need no more than the rest
			continue
		}
		for _, kernel := range lowerer.Lower(product, s) {
			if kernel.Local != nil {
				most = max(most, int(kernel.Local.Max))
			}
		}
	}
	return most
}

func TestOldNewAndGenericProcessorsCompile(t *testing.T) {
	a, b := te.Placeholder("a", ndarray.Float32, te.Dims(32, 64)...), te.Placeholder("b", ndarray.Float32, te.Dims(64, 32)...)
	f := te.NewFunc("f", []*te.Tensor{a, b}, ops.Softmax(ops.MatMul(a, b), 1))
	for _, name := range []string{"rocm:gfx803", "rocm:gfx11-generic", "cuda:sm_110"} {
		t.Run(name+"_compile_only", func(t *testing.T) {
			module, err := Build(t.Context(), Options{Targets: []string{targetNamed(t, name).Name}, Precision: "f16"}, f)
			require.NoError(t, err)
			require.NoError(t, module.Close())
		})
	}
}
