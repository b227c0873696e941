//go:build linux

package dl_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func answering(t *testing.T, answer int, flags ...string) []byte {
	path := filepath.Join(t.TempDir(), "answer.so")
	cc := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), append(flags, "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-o", path)...)
	cc.Stdin = strings.NewReader(fmt.Sprintf("long answer(long x) { return x + %d; }", answer))
	output, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", output)
	image, err := os.ReadFile(path)
	require.NoError(t, err)
	return image
}

func ask(t *testing.T, image []byte) int {
	library, err := dl.OpenBytes(image)
	if !assert.NoError(t, err) {
		return -1
	}
	defer func() { assert.NoError(t, library.Close()) }()
	address, err := library.Symbol("answer")
	if !assert.NoError(t, err) {
		return -1
	}
	return int(dl.Call(address, 100)) - 100
}

// The loader knows a library by its path, and the paths of memory files repeat.
func TestNoLibraryGetsAnothersCode(t *testing.T) {
	images := [][]byte{answering(t, 0), answering(t, 1)}
	assert.Equal(t, 2, ask(t, answering(t, 2, "-Wl,-z,nodelete")))
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for range 100 {
				assert.Equal(t, worker%2, ask(t, images[worker%2]))
			}
		})
	}
	group.Wait()
}

func TestFailuresSayWhy(t *testing.T) {
	_, err := dl.Open("libfirst-absent.so", "libsecond-absent.so")
	assert.Regexp(t, "libfirst-absent.*libsecond-absent", err)
	_, err = dl.OpenBytes([]byte("not a library"))
	assert.ErrorContains(t, err, "load native code")
}
