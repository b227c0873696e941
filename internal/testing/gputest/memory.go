package gputest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
)

// Memory tests arrays, copies and running out of memory.
func Memory(t *testing.T, device ndarray.Device) {
	t.Run("copies", func(t *testing.T) {
		array := Upload(t, device, Ramp[int32](1027, 3))
		twin, err := array.To(t.Context(), device)
		require.NoError(t, err)
		defer twin.Close()
		tail, err := twin.Slice(1025, 1027)
		require.NoError(t, err)
		require.Equal(t, []int32{3075, 3078}, Download[int32](t, tail))
	})
	t.Run("queued copies", func(t *testing.T) {
		_, stream := NewStream(t, device)
		for _, n := range []int{0, 1, 20_000, 900_001, 5} { // one staging block, another, and chunks
			host := Upload(t, ndarray.Device{}, Ramp[int32](n, 7))
			pinned, err := pinnedLike(device, n)
			require.NoError(t, err)
			first, second := Upload(t, device, make([]int32, n)), Upload(t, device, make([]int32, n))
			back := Upload(t, ndarray.Device{}, make([]int32, n))
			for _, pair := range [][2]*ndarray.NDArray{{first, host}, {pinned, first}, {second, pinned}, {first, second}, {back, first}} {
				require.NoError(t, stream.Copy(pair[0], pair[1]))
			}
			require.NoError(t, stream.Synchronize())
			require.True(t, slices.Equal(Ramp[int32](n, 7), Download[int32](t, back)), "%d elements", n)
			require.NoError(t, pinned.Close())
		}
	})
	t.Run("out of memory", func(t *testing.T) {
		_, err := ndarray.NewOn(device, ndarray.Uint8, 1<<44)
		require.ErrorIs(t, err, gpudevice.ErrOutOfMemory)
		require.Equal(t, []int32{4}, Download[int32](t, Upload(t, device, []int32{4})))
	})
	t.Run("closed stream", func(t *testing.T) {
		ctx, stream := NewStream(t, device)
		require.NoError(t, stream.Close())
		_, err := Upload(t, device, []int32{1}).To(ctx, ndarray.Device{})
		require.ErrorContains(t, err, "stream is closed")
	})
	t.Run("no such device", func(t *testing.T) {
		for _, id := range []int{-1, 99} {
			_, err := ndarray.NewOn(ndarray.Device{Kind: device.Kind, ID: id}, ndarray.Uint8, 1)
			require.ErrorContains(t, err, "out of range")
		}
	})
}

func pinnedLike(id ndarray.Device, n int) (*ndarray.NDArray, error) {
	device, err := gpudevice.Open(id)
	if err != nil {
		return nil, err
	}
	return device.NewPinned(ndarray.Int32, n)
}
