package rocm_test

import (
	goruntime "runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/hip"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/rocm"
)

// The other tests rely on the stand-in to notice these.
func TestStandInCatchesTheWrongThreadAndDevice(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{})
	driver := &hip.Driver{Library: standIn.Path}
	_, err := driver.Devices()
	require.NoError(t, err)
	second, err := driver.Open(1)
	require.NoError(t, err)
	capturer := second.(gpudevice.Capturer)

	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	previous, err := second.Enter()
	require.NoError(t, err)
	defer second.Leave(previous)
	stream, err := second.NewStream()
	require.NoError(t, err)
	require.NoError(t, capturer.BeginCapture(stream))

	var elsewhere errgroup.Group
	elsewhere.Go(func() error {
		goruntime.LockOSThread()
		defer goruntime.UnlockOSThread()
		assert.Error(t, second.Synchronize(stream))
		previous, err := second.Enter()
		defer second.Leave(previous)
		_, failure := capturer.EndCapture(stream)
		assert.Error(t, failure)
		return err
	})
	require.NoError(t, elsewhere.Wait())
	require.Equal(t, []string{
		"hipStreamSynchronize: the stream is device 1's, and this thread's device is 0",
		"hipStreamEndCapture: this thread did not begin the capture",
	}, standIn.TakeMisuses())
}

func TestEachDeviceLoadsItsOwnCodeOnce(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{})
	module := gputest.LoadFile(t, fixturePath(t, "host-ccob.so"), "hsaco")
	vadd := gputest.Func(t, module, "vadd")
	require.Empty(t, standIn.TakeCalls(), "loading touches no driver")

	var group errgroup.Group
	var results []*ndarray.NDArray
	start := make(chan struct{})
	for i := range 64 {
		x := gputest.Upload(t, ndarray.Device{Kind: ndarray.ROCm, ID: i % 2}, []float32{1, 2})
		results = append(results, x)
		group.Go(func() error {
			<-start
			_, err := vadd.Call(x, x, x, float32(i), 2, 1, 64)
			return err
		})
	}
	close(start)
	require.NoError(t, group.Wait())
	for i, x := range results {
		require.Equal(t, []float32{2 + float32(i), 4 + float32(i)}, gputest.Download[float32](t, x))
	}
	require.Equal(t, 2, standIn.TakeCalls()["hipModuleLoadData"], "the bundle with fill was not needed")

	moved, err := results[1].To(t.Context(), standIn942)
	require.NoError(t, err)
	defer moved.Close()
	require.Equal(t, []float32{3, 5}, gputest.Download[float32](t, moved))
}

func TestUnfitDevicesSpoilNoOther(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{Archs: []string{"gfx1035", "", "gfx90a:sramecc+:xnack-"}})
	vadd := gputest.Func(t, gputest.LoadFile(t, fixturePath(t, "plain.hipfb"), ""), "vadd")
	integrated := gputest.Upload(t, ndarray.Device{Kind: ndarray.ROCm}, []float32{1})
	_, err := vadd.Call(integrated, integrated, integrated, 0.0, 1, 1, 64)
	require.EqualError(t, err, "call vadd: the module holds code for [gfx1100 gfx90a:xnack+ gfx90a:xnack-], "+
		"and none of it runs on rocm:0 (Stand-in 0, gfx1035): compile it with --target rocm:gfx1035")
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.5")
	_, err = vadd.Call(integrated, integrated, integrated, 0.0, 1, 1, 64)
	require.ErrorContains(t, err, "HSA_OVERRIDE_GFX_VERSION=10.3.5 is set")
	require.Zero(t, standIn.TakeCalls()["hipModuleLoadData"])

	_, err = rocm.NewStream(ndarray.Device{Kind: ndarray.ROCm, ID: 1})
	require.ErrorContains(t, err, "open rocm:1: hipGetDeviceProperties")

	x := gputest.Upload(t, ndarray.Device{Kind: ndarray.ROCm, ID: 2}, []float32{1})
	_, err = vadd.Call(x, x, x, 0.5, 1, 1, 64)
	require.NoError(t, err)
	require.Equal(t, []float32{2.5}, gputest.Download[float32](t, x))

	driver, err := launch.DriverFor(ndarray.ROCm)
	require.NoError(t, err)
	targets := []string{"rocm:gfx942", "rocm:gfx90a", "rocm:gfx90a:xnack-", "rocm:gfx90a:xnack+"}
	best, err := driver.Pick(2, targets)
	require.NoError(t, err)
	require.Equal(t, 2, best)
	for id, want := range map[int]string{0: "--target rocm:gfx1035", 1: "hipGetDeviceProperties", 3: "the last is rocm:2"} {
		_, err = driver.Pick(id, targets)
		require.ErrorContains(t, err, want)
	}
}

func TestUnusableRuntimes(t *testing.T) {
	hiptest.Install(t, hiptest.Options{Archs: []string{}})
	_, err := rocm.Devices()
	require.ErrorContains(t, err, "HIP 6.2 finds no AMD GPU")
	hiptest.Install(t, hiptest.Options{Major: 4})
	_, err = rocm.Devices()
	require.ErrorContains(t, err, "version 4.2")
}

func TestReplayIsOneLaunchAndOneWait(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{})
	ctx, stream := gputest.NewStream(t, standIn90a)
	table := gputest.NewTable(t, shiftModule(t, "gfx90a"), standIn90a, gputest.Chain(5, 1)...)
	run := func(array *ndarray.NDArray) {
		_, status, err := stream.Status()
		require.NoError(t, err)
		require.NoError(t, table.Run(ctx, gputest.Bases(status, array, array)))
		require.NoError(t, stream.Synchronize())
	}
	array := gputest.Upload(t, standIn90a, []int64{0})
	run(array)
	require.Zero(t, standIn.TakeCalls()["hipGraphInstantiate"], "addresses seen once are not worth a graph")
	run(array)
	standIn.TakeCalls()
	run(array)
	require.Equal(t, map[string]int{"hipGraphLaunch": 1, "hipStreamSynchronize": 1}, standIn.TakeCalls())
	require.Equal(t, []int64{15}, gputest.Download[int64](t, array))

	for range 20 {
		other := gputest.Upload(t, standIn90a, []int64{0})
		run(other)
		run(other)
	}
	require.Equal(t, 8, standIn.Live()["executable"])
}

func TestEventsTimeTheStream(t *testing.T) {
	hiptest.Install(t, hiptest.Options{})
	shift := gputest.Func(t, shiftModule(t, "gfx90a"), "shift")
	args := []packed.Value{{}, {}, packed.Int(0), packed.Int(0), {}, packed.Int(1), packed.Int(64)}
	timing, err := runtime.Time(t.Context(), shift, args, runtime.TimeOptions{Device: standIn90a, Repeat: 2})
	require.NoError(t, err)
	require.Equal(t, []time.Duration{time.Millisecond, time.Millisecond}, timing.Samples, "the stand-in's clock counts kernels")

	_, err = runtime.Time(t.Context(), shift, args, runtime.TimeOptions{Device: emulated90a})
	require.ErrorContains(t, err, "gives no timings")
}

func TestDroppedResourcesAreFreed(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{})
	func() {
		stream, err := rocm.NewStream(standIn90a)
		require.NoError(t, err)
		x, err := ndarray.NewOn(standIn90a, ndarray.Float32, 1)
		require.NoError(t, err)
		require.NoError(t, stream.Copy(x, gputest.Upload(t, ndarray.Device{}, []float32{1})))
		module, err := runtime.LoadFile(fixturePath(t, "ccob2.hipfb"), "")
		require.NoError(t, err)
		gputest.Call(t, module, "vadd", ndarray.WithStream(t.Context(), stream), x, x, x, 0.0, 1, 1, 64)
	}()
	require.Eventually(t, func() bool {
		goruntime.GC()
		return len(standIn.Live()) == 0
	}, 20*time.Second, 10*time.Millisecond)
}
