package cuda

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/testing/testenv"
)

// The driver must be told what TVM 0.27's runtime tells it.
func TestClustersReachTheDriver(t *testing.T) {
	testenv.Linux(t)
	path := filepath.Join(t.TempDir(), "libstandin.so")
	output, err := exec.Command(testenv.Program(t, "gcc", "clang"), "-I"+headerFolder(t), "-shared", "-fPIC", "-o", path, "testdata/standin.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	library, err := dl.Open(path)
	require.NoError(t, err)
	b := gpudevice.Binder{Library: library}
	last := b.Need("standinLast")
	c := &primaryContext{
		api:     &api{setAttribute: b.Need("cuFuncSetAttribute"), launchExtended: b.Need("cuLaunchKernelEx")},
		kernels: map[gpudevice.KernelHandle]*kernelState{0: {}},
	}
	require.NoError(t, b.Err())

	for _, step := range []struct {
		launch gpudevice.Launch
		want   string
	}{
		{gpudevice.Launch{Cluster: [3]int{4, 2, 1}}, "grid 16 4 1, block 64 2 1, cluster 8, large 0"},
		{gpudevice.Launch{RequiredBlock: true}, "grid 16 4 1, block 1 1 1, cluster 0, large 0"},
		{gpudevice.Launch{RequiredBlock: true, Cluster: [3]int{4, 2, 1}}, "grid 4 2 1, block 1 1 1, cluster 0, large 0"},
		{gpudevice.Launch{RequiredBlock: true, Cluster: [3]int{3, 1, 1}}, "does not divide"},
		{gpudevice.Launch{RequiredBlock: true, Cluster: [3]int{2, 1, 1}, PreferredCluster: [3]int{4, 1, 1}}, "cannot prefer"},
		{gpudevice.Launch{Cluster: [3]int{4, 4, 1}}, "grid 16 4 1, block 64 2 1, cluster 16, large 1"},
	} {
		step.launch.Grid, step.launch.Block = [3]int{16, 4, 1}, [3]int{64, 2, 1}
		if err := c.Launch(t.Context(), &step.launch, 0); err != nil {
			assert.ErrorContains(t, err, step.want)
		} else {
			assert.Equal(t, step.want, last.Text(0))
		}
	}
}
