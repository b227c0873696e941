package hostmem

import (
	"bytes"
	"io"
	"math"
	"runtime"
	"sync"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

func limitTo(t *testing.T, bytes uint64) {
	old := installed
	installed = func() uint64 { return bytes }
	t.Cleanup(func() { installed = old })
}

func TestWhatIsHeldLeavesLessRoom(t *testing.T) {
	limitTo(t, 256*mib)
	block, err := Alloc(100 * mib)
	require.NoError(t, err)
	data, err := Make(100 * mib)
	require.NoError(t, err)
	_, err = Make(100 * mib)
	assert.ErrorContains(t, err, "more than is left")
	_, err = Alloc(100 * mib)
	assert.ErrorContains(t, err, "more than is left")
	runtime.KeepAlive(data)

	assert.NoError(t, Check(100*mib), "garbage does not count")
	require.NoError(t, block.Free())
	assert.NoError(t, Check(200*mib))
	_, err = Make(-1)
	assert.Error(t, err)
}

func TestTwoCallersNeverGetTheSameRoom(t *testing.T) {
	limitTo(t, 256*mib)
	granted := make(chan Block, 16)
	var callers sync.WaitGroup
	for range cap(granted) {
		callers.Go(func() {
			if block, err := Alloc(150 * mib); err == nil {
				granted <- block
			}
		})
	}
	callers.Wait()
	require.Len(t, granted, 1)
	require.NoError(t, (<-granted).Free())
}

func TestReadingStopsWhenThereIsNoRoom(t *testing.T) {
	limitTo(t, 128*mib)
	want := bytes.Repeat([]byte("abc"), 1000)
	for _, expected := range []int{0, 2488, len(want), 2 * len(want)} {
		got, err := ReadAll(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(want))), expected)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := ReadAll(iotest.ErrReader(io.ErrUnexpectedEOF), 0)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	_, err = ReadFile("/dev/zero")
	assert.ErrorContains(t, err, "process's limit")
}

func TestTheLeastLimitOfTheControlGroupsCounts(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  uint64
	}{
		"none":      {nil, math.MaxInt},
		"container": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "100\n"}, 100},
		"systemd": {map[string]string{
			"proc/self/cgroup": "0::/system.slice/a.service\n",
			"sys/fs/cgroup/system.slice/a.service/memory.max": "max\n",
			"sys/fs/cgroup/system.slice/memory.max":           "200\n",
			"sys/fs/cgroup/user.slice/memory.max":             "1\n",
		}, 200},
		"version 1": {map[string]string{
			"proc/self/cgroup": "5:cpu:/other\n4:memory:/a/b\n0::/\n",
			"sys/fs/cgroup/memory/a/b/memory.limit_in_bytes": "300\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":     "9223372036854771712\n",
		}, 300},
		"version 1 container": {map[string]string{"proc/self/cgroup": "4:memory:/docker/1f\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "400\n"}, 400},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, groupLimit(root), name)
	}
}
