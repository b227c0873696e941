package rocm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/runtime"
)

func TestKernelsOfSeveralModulesAreOneGraph(t *testing.T) {
	standIn := hiptest.Install(t, hiptest.Options{})
	ctx, stream := gputest.NewStream(t, standIn90a)
	_, status, err := stream.Status()
	require.NoError(t, err)
	other, chain := shiftModule(t, "gfx90a"), gputest.Chain(3, 1)
	chain[1].Library = other.Node().(launch.Library)
	table, array := gputest.NewTable(t, shiftModule(t, "gfx90a"), standIn90a, chain...), gputest.Upload(t, standIn90a, []int64{0})
	for range 3 {
		standIn.TakeCalls()
		require.NoError(t, table.Run(ctx, gputest.Bases(status, array, array)))
	}
	require.Equal(t, map[string]int{"hipGraphLaunch": 1}, standIn.TakeCalls())
	require.NoError(t, stream.Synchronize())
	require.Equal(t, []int64{9}, gputest.Download[int64](t, array))

	require.NoError(t, other.Close())
	require.ErrorIs(t, table.Run(ctx, gputest.Bases(status, array, array)), runtime.ErrClosed)
}
