package vulkan

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

func TestMemory(t *testing.T) { gputest.Memory(t, testenv.Vulkan(t)) }

func TestCopierIsValid(t *testing.T) { testenv.ValidateSPIRV(t, "the copier", copierShader().Words) }

// The sizes straddle those at which a copy takes a kernel, a second buffer, and a block of its own.
func TestLargeCopies(t *testing.T) {
	device := testenv.Vulkan(t)
	for _, bytes := range []int{minKernelCopy, bounceSize + 4, 2 * bounceSize, arrayBlock/2 + copierBlock + 20} {
		values := gputest.Ramp[int32](bytes/4, 3)
		array := gputest.Upload(t, device, values)
		for _, skipped := range []int{0, 1, 4} {
			part, err := array.Slice(skipped, len(values))
			require.NoError(t, err)
			twin, err := part.To(t.Context(), device)
			require.NoError(t, err)
			require.True(t, slices.Equal(values[skipped:], gputest.Download[int32](t, twin)), "%d bytes from element %d", bytes, skipped)
			require.NoError(t, twin.Close())
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	const size = 256 << 20
	device, host := testenv.Vulkan(b), ndarray.Device{}
	for _, way := range [][2]ndarray.Device{{device, device}, {device, host}, {host, device}} {
		b.Run(way[1].Kind.String()+" to "+way[0].Kind.String(), func(b *testing.B) {
			dst, src := gputest.Upload(b, way[0], make([]uint8, size)), gputest.Upload(b, way[1], make([]uint8, size))
			b.SetBytes(size)
			for b.Loop() {
				require.NoError(b, ndarray.Copy(b.Context(), dst, src))
			}
		})
	}
}

//go:embed testdata/shift.spv
var shiftCode []byte

func shiftShader() Shader {
	words := make([]uint32, len(shiftCode)/4)
	_, _ = binary.Decode(shiftCode, binary.LittleEndian, words) // the sizes agree
	return Shader{Name: gputest.Shift.Name, Flags: uint32(vkabi.Variant{Wave: 8}.Flags()), Words: words}
}

func shiftModule(t testing.TB, shader Shader) *runtime.Module {
	module, err := NewModule([]serialize.FunctionInfo{gputest.Shift}, []Shader{shader})
	require.NoError(t, err)
	t.Cleanup(func() { _ = module.Close() }) // some tests spoil its device
	return module
}

func TestTables(t *testing.T) { gputest.Tables(t, testenv.Vulkan(t), shiftModule(t, shiftShader())) }

func BenchmarkLaunches(b *testing.B) {
	gputest.Launches(b, testenv.Vulkan(b), shiftModule(b, shiftShader()))
}

// private makes the test's Vulkan devices its own, and returns the first, after change has had its way with it.
func private(t *testing.T, change func(*driver, *adapter)) ndarray.Device {
	device, d := testenv.Vulkan(t), new(driver)
	t.Cleanup(gpudevice.Register(ndarray.Vulkan, d))
	_, err := Devices()
	require.NoError(t, err)
	change(d, d.adapters[0])
	return device
}

func TestALongGridIsFolded(t *testing.T) {
	device := private(t, func(_ *driver, a *adapter) { a.limits().maxComputeWorkGroupCount[0] = 7 })
	module := shiftModule(t, shiftShader())
	for _, blocks := range []int{7, 8, 50} {
		n := 64*blocks - 3
		values, status := gputest.Upload(t, device, make([]int64, n+1)), gputest.Upload(t, device, []int32{0})
		gputest.Call(t, module, "shift", values, values, 5, n, status, blocks, 64)
		require.Equal(t, append(slices.Repeat([]int64{5}, n), 0), gputest.Download[int64](t, values))
	}
	_, err := gputest.Func(t, module, "shift").Call(0, 0, 0, 0, 0, 1, 32)
	require.ErrorContains(t, err, "compiled for one row of blocks of 64")
}

// Nobody waits for this stream, and the run is longer than a stream may get ahead.
func TestTimeCoversGraphsAndSingleLaunches(t *testing.T) {
	device := testenv.Vulkan(t)
	const steps, runs = 3, 2 * maxUnfinished
	table := gputest.NewTable(t, shiftModule(t, shiftShader()), device, gputest.Chain(steps, 1)...)
	ctx, stream := gputest.NewStream(t, device)
	_, status, err := stream.Status()
	require.NoError(t, err)
	values := gputest.Upload(t, device, []int64{0})
	start := time.Now()
	elapsed, err := stream.Time(func() (err error) {
		for range runs {
			bases := gputest.Bases(status, values, values)
			err = errors.Join(err, table.Run(ctx, bases), table.Run(launch.WithoutGraphs(ctx), bases))
		}
		return err
	})
	require.NoError(t, err)
	require.Positive(t, elapsed)
	require.Less(t, elapsed, time.Since(start))
	require.Equal(t, []int64{2 * steps * runs}, gputest.Download[int64](t, values))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
