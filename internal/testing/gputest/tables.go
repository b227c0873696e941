package gputest

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/serialize"
)

// Shift describes the kernel that Tables and Launches need, written for blocks of 64 threads:
//
//	shift(int64 *y, int64 *x, int64 k, int64 n, int32 *status)
//
// It sets y[i] = x[i] + k for i < n, and writes 1 to status if any x[i] is negative.
var Shift = serialize.FunctionInfo{
	Name:       "shift",
	ArgTypes:   []string{"handle", "handle", "int64", "int64", "handle"},
	LaunchTags: []string{"blockIdx.x", "threadIdx.x"},
}

const (
	baseInput = launch.BaseParams + iota
	baseOutput
)

// NewTable returns a table that is closed when the test ends.
func NewTable(t testing.TB, module *runtime.Module, device ndarray.Device, launches ...launch.Launch) launch.Table {
	t.Helper()
	library, ok := module.Node().(launch.Library)
	require.True(t, ok)
	require.NoError(t, library.Load(device))
	table, err := library.NewTable(device, launches)
	require.NoError(t, err)
	closeAfter(t, table)
	return table
}

// Chain returns steps launches that together add steps to n elements. Its bases are those of Bases.
func Chain(steps, n int) []launch.Launch {
	launches := make([]launch.Launch, steps)
	for i := range launches {
		from := baseOutput
		if i == 0 {
			from = baseInput
		}
		launches[i] = launch.Launch{
			Kernel: Shift.Name, Grid: [3]int64{int64(n+63) / 64, 1, 1}, Block: [3]int{64, 1, 1},
			Args: []launch.Arg{{Base: baseOutput}, {Base: from}, {Value: 1}, {Value: uint64(n)}, {Base: launch.BaseStatus}},
		}
	}
	return launches
}

// Bases returns the bases of a run with one input and one output.
func Bases(status uintptr, input, output *ndarray.NDArray) []uintptr {
	return []uintptr{launch.BaseStatus: status, baseInput: input.Address(), baseOutput: output.Address()}
}

// Tables tests the executor with a module that holds Shift, and closes the module.
func Tables(t *testing.T, device ndarray.Device, module *runtime.Module) {
	t.Run("addresses come and go", func(t *testing.T) {
		ctx, stream := NewStream(t, device)
		_, status, err := stream.Status()
		require.NoError(t, err)
		table := NewTable(t, module, device, Chain(3, 2)...)
		var inputs []*ndarray.NDArray
		for i := range int64(12) {
			inputs = append(inputs, Upload(t, device, []int64{i, 100 * i}))
		}
		output := Upload(t, device, []int64{0, 0})
		for _, i := range []int64{0, 0, 1, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 11, 1, 0, 1, 0} {
			require.NoError(t, table.Run(ctx, Bases(status, inputs[i], output)))
			require.NoError(t, stream.Synchronize())
			require.Equal(t, []int64{i + 3, 100*i + 3}, Download[int64](t, output))
		}
	})
	t.Run("status word", func(t *testing.T) {
		ctx, stream := NewStream(t, device)
		word, status, err := stream.Status()
		require.NoError(t, err)
		table := NewTable(t, module, device, Chain(2, 1)...)
		input, output := Upload(t, device, []int64{0}), Upload(t, device, []int64{0})
		for _, value := range []int64{5, -9, 5, -9} {
			*word = 0
			require.NoError(t, stream.Copy(input, Upload(t, ndarray.Device{}, []int64{value})))
			require.NoError(t, table.Run(ctx, Bases(status, input, output)))
			require.NoError(t, stream.Synchronize())
			require.Equal(t, value < 0, *word == 1)
		}
	})
	t.Run("many goroutines", func(t *testing.T) {
		var group errgroup.Group
		for caller := range int64(12) {
			ctx, stream := NewStream(t, device)
			table := NewTable(t, module, device, Chain(2, 70)...)
			group.Go(func() error { return runRounds(ctx, stream, table, caller) })
		}
		require.NoError(t, group.Wait())
	})
	t.Run("closed module", func(t *testing.T) {
		ctx, _ := NewStream(t, device)
		table := NewTable(t, module, device, Chain(2, 1)...)
		array := Upload(t, device, []int64{0})
		for range 2 {
			require.NoError(t, table.Run(ctx, Bases(0, array, array)))
		}
		require.NoError(t, module.Close())
		require.Equal(t, []int64{4}, Download[int64](t, array))
		require.ErrorIs(t, table.Run(ctx, Bases(0, array, array)), runtime.ErrClosed)
	})
}

// runRounds allocates and frees while other goroutines capture, and invites a change of thread between calls.
func runRounds(ctx context.Context, stream *gpudevice.Stream, table launch.Table, caller int64) error {
	for round := range int64(3) {
		array, err := ndarray.NewOn(stream.Device(), ndarray.Int64, 70)
		if err != nil {
			return err
		}
		values := slices.Repeat([]int64{100*caller + round}, 70)
		host, _ := ndarray.FromSlice(values, 70)
		run := func() error { return table.Run(ctx, Bases(0, array, array)) }
		for _, step := range []func() error{
			func() error { return stream.Copy(array, host) }, run, run, run,
			func() error { return stream.Copy(host, array) }, stream.Synchronize, array.Close,
		} {
			goruntime.Gosched()
			if err := step(); err != nil {
				return err
			}
		}
		if want := slices.Repeat([]int64{100*caller + round + 6}, 70); !slices.Equal(values, want) {
			return fmt.Errorf("caller %d got %v, want %v", caller, values, want)
		}
	}
	return nil
}

// Launches measures the costs of launching and copying, with a module that holds Shift.
func Launches(b *testing.B, device ndarray.Device, module *runtime.Module) {
	ctx, stream := NewStream(b, device)
	array := Upload(b, device, make([]int64, 64))
	measure := func(name string, bytes int, queue func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(bytes))
			for b.Loop() {
				if err := queue(); err != nil {
					b.Fatal(err)
				}
				if err := stream.Synchronize(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	shift := Func(b, module, Shift.Name)
	args := []packed.Value{packed.Array(array), packed.Array(array), packed.Int(1), packed.Int(64), {}, packed.Int(1), packed.Int(64)}
	measure("kernel", 0, func() error {
		_, err := shift.Invoke(ctx, args)
		return err
	})
	for _, steps := range []int{2, 100} {
		table, bases := NewTable(b, module, device, Chain(steps, 64)...), Bases(0, array, array)
		measure(fmt.Sprintf("table of %d", steps), 0, func() error { return table.Run(ctx, bases) })
	}
	for _, n := range []int{3 * 224 * 224, 32 * 3 * 224 * 224} {
		host, remote := Upload(b, ndarray.Device{}, Ramp[int32](n, 1)), Upload(b, device, make([]int32, n))
		pinned, err := pinnedLike(device, n)
		require.NoError(b, err)
		closeAfter(b, pinned)
		measure(fmt.Sprintf("upload %d direct", 4*n), 4*n, func() error { return ndarray.Copy(ctx, remote, host) })
		measure(fmt.Sprintf("upload %d staged", 4*n), 4*n, func() error { return stream.Copy(remote, host) })
		measure(fmt.Sprintf("upload %d pinned", 4*n), 4*n, func() error { return stream.Copy(remote, pinned) })
	}
}
