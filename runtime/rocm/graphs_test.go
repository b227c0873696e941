package rocm_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/ndarray"
)

// chainOn returns a function that runs one table on a gfx90a, and checks that each kernel ran once in each run.
func chainOn(t *testing.T, device ndarray.Device) func(ctx context.Context, runs int) {
	const kernels = 3
	_, stream := gputest.NewStream(t, device)
	table := gputest.NewTable(t, shiftModule(t, "gfx90a"), device, gputest.Chain(kernels, 1)...)
	array, want := gputest.Upload(t, device, []int64{0}), int64(0)
	return func(ctx context.Context, runs int) {
		for range runs {
			require.NoError(t, table.Run(ndarray.WithStream(ctx, stream), gputest.Bases(0, array, array)))
			require.NoError(t, stream.Synchronize())
			want += kernels
			require.Equal(t, []int64{want}, gputest.Download[int64](t, array))
		}
	}
}

func TestRunsOutliveAFailedCapture(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{})
	run := chainOn(t, standIn90a)
	run(t.Context(), 1)
	streams := standIn.Live()["stream"]

	standIn.InvalidateCaptures(true)
	run(t.Context(), 40)
	calls := standIn.TakeCalls()
	require.Zero(t, calls["hipGraphLaunch"])
	require.Equal(t, 5, calls["hipStreamBeginCapture"], "each failure doubles the wait for the next attempt")
	require.Equal(t, streams, standIn.Live()["stream"], "a spoilt stream is destroyed")

	standIn.InvalidateCaptures(false)
	run(t.Context(), 40)
	require.Positive(t, standIn.TakeCalls()["hipGraphLaunch"])
}
