package hostmem

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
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
	_, err = ReadAll(rand.NewChaCha8([32]byte{}), 0) // it never ends
	assert.ErrorContains(t, err, "process's limit")
}

func TestTheSystemSaysHowMuchMemoryThereIs(t *testing.T) {
	assert.NoError(t, Check(64*mib))
	_, err := Alloc(1 << 46)
	assert.ErrorContains(t, err, "more than this machine's memory")
}
