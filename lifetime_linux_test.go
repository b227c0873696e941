package trivet_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/plantest"
	"github.com/trivet/trivet/runtime"
)

// footprint is what the process holds once the garbage is gone.
type footprint struct{ kiB, descriptors, mappings, libraries int }

// loadedCode matches a mapping that can be run, and has no file or name.
var loadedCode = regexp.MustCompile(`(?m) r-xp 0+ 00:00 0 *$`)

func measure(t testing.TB) footprint {
	goruntime.GC()
	debug.FreeOSMemory()
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	maps := read(t, "/proc/self/maps")
	return footprint{status(t, "VmRSS"), len(descriptors), bytes.Count(maps, []byte("\n")), len(loadedCode.FindAll(maps, -1))}
}

func TestAThousandOpensOfTwoModelsAtOnePathLeakNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("a leak shows only after many opens")
	}
	files := [][]byte{read(t, plantest.File(t, 0, plantest.Chain(turns))), read(t, plantest.File(t, 1, plantest.Chain(turns)))}
	path := filepath.Join(t.TempDir(), "model.trivet")
	cycle := func(count int) {
		for i := range count {
			require.NoError(t, os.WriteFile(path, files[i%2], 0o666))
			model, err := trivet.Open(path)
			require.NoError(t, err)
			require.True(t, checkChain(t, model, float32(i%2), i, 20_000))
			require.NoError(t, model.Close())
		}
	}
	cycle(50)
	before := measure(t)
	cycle(1000)
	after := measure(t)
	t.Logf("before %+v, after %+v", before, after)
	assert.LessOrEqual(t, after.descriptors, before.descriptors)
	assert.LessOrEqual(t, after.libraries, before.libraries)
	assert.Less(t, after.mappings, before.mappings+100, "new threads and Go's heap add a few")
	assert.Less(t, after.kiB, before.kiB+32<<10, "the scratch memory alone would be 160 MiB")
}

func TestTheFileIsNotNeededOnceOpen(t *testing.T) {
	path, other := plantest.File(t, 2, plantest.Chain(turns)), read(t, plantest.File(t, 5, plantest.Chain(turns)))
	model := open(t, path)
	for _, harm := range []func() error{
		func() error { return os.WriteFile(path, other, 0o666) },
		func() error { return os.Truncate(path, 0) },
		func() error { return os.Remove(path) },
	} {
		require.NoError(t, harm())
		checkChain(t, model, 2, 0, 1000)
	}
}

func TestAFunctionOutlivesItsModuleAndBothAreFreedWhenDropped(t *testing.T) {
	path := plantest.File(t, 2, plantest.Chain(turns))
	before := measure(t)
	func() {
		module, err := runtime.LoadFile(path, "")
		require.NoError(t, err)
		chain, err := module.Func("chain")
		require.NoError(t, err)
		for range 3 {
			x, y := plantest.Ramp(t, 0, 5000), plantest.Ramp(t, 0, 5000)
			_, err = chain.Call(x, y)
			require.NoError(t, err)
			require.Equal(t, plantest.WantChain(plantest.Floats(t, x), 2, turns), plantest.Floats(t, y))
			require.Greater(t, measure(t).libraries, before.libraries)
		}
		goruntime.KeepAlive(chain)
	}()
	assert.Eventually(t, func() bool {
		now := measure(t)
		return now.libraries <= before.libraries && now.descriptors <= before.descriptors
	}, time.Minute, 10*time.Millisecond)
}

func TestRunsThatMeetACloseAreWholeOrRefused(t *testing.T) {
	path := plantest.File(t, 0, plantest.Spin(5))
	for range 30 {
		model := open(t, path)
		var callers, running sync.WaitGroup
		for range 4 {
			running.Add(1)
			callers.Go(func() {
				started := sync.OnceFunc(running.Done)
				for {
					inputs, outputs, counts := spinning(t, 3, 20_000)
					err := model.RunInto(t.Context(), inputs, outputs)
					if started(); errors.Is(err, runtime.ErrClosed) {
						assert.Equal(t, []int64{0, 0, 0}, counts)
						return
					}
					assert.NoError(t, err)
					assert.Equal(t, []int64{5, 5, 5}, counts)
				}
			})
		}
		running.Wait()
		require.NoError(t, model.Close())
		callers.Wait()
	}
}
