package tvmlib_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/tvmstream"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/tvmlib"
)

// compile builds testdata/handwritten.c, with a read-only table of imported addresses as hardened builds have.
func compile(t testing.TB, flags ...string) string {
	t.Helper()
	testenv.Linux(t)
	path := filepath.Join(t.TempDir(), "my kernels.so")
	flags = append(flags, "-shared", "-fPIC", "-Wl,-z,relro,-z,now", "-o", path, "testdata/handwritten.c")
	output, err := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), flags...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

func compileWithBlob(t testing.TB, symbol, blobPath string) string {
	t.Helper()
	return compile(t, fmt.Sprintf("-DBLOB=%q", symbol), fmt.Sprintf("-DBLOB_FILE=%q", blobPath))
}

func contentsOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func resultOf(t *testing.T, f packed.Func, args ...any) any {
	t.Helper()
	result, err := f.Call(args...)
	require.NoError(t, err)
	return result.Any()
}

func TestValuesCrossBothWays(t *testing.T) {
	module := load(t, compile(t))
	echo, forward := function(t, module, "__tvm_main__"), function(t, module, "forward")
	register(t, calleeName, func(v packed.Value) packed.Value { return v })
	for _, scalar := range []any{int64(-1 << 40), 0.1, ndarray.BFloat16, ndarray.Bool, ndarray.Device{Kind: ndarray.CUDA, ID: 3}} {
		assert.Equal(t, scalar, resultOf(t, forward, calleeName, scalar))
	}
	for _, text := range []any{"", "ünïcode", []byte("a\x00b")} {
		assert.Equal(t, text, resultOf(t, echo, text))
	}
	assert.Equal(t, int64(1), resultOf(t, echo, true))

	a, _ := floats(t, 1)
	for message, args := range map[string][]any{"cannot hold a NUL": {"a\x00b"}, "nothing owns": {a}} {
		_, err := echo.Call(args...)
		assert.ErrorContains(t, err, message)
	}
	_, err := forward.Call(calleeName, "text")
	assert.ErrorContains(t, err, "the result of "+calleeName)
}

func TestOnlyMisalignedArraysAreCopied(t *testing.T) {
	addressOf := function(t, load(t, compile(t)), "address_of")
	a, _ := floats(t, 100)
	assert.EqualValues(t, a.Address(), resultOf(t, addressOf, a))
	b, _ := misaligned(t, 100)
	assert.Zero(t, resultOf(t, addressOf, b).(int64)%128)
}

func TestWorkspaceIsTakenBack(t *testing.T) {
	leak := function(t, load(t, compile(t)), "leak_workspace")
	first := resultOf(t, leak, 1000)
	assert.Zero(t, first.(int64)%128)
	assert.Equal(t, first, resultOf(t, leak, 900))
	_, err := leak.Call(-1)
	assert.ErrorContains(t, err, "workspace")
}

func TestBarriers(t *testing.T) {
	rotate := function(t, load(t, compile(t)), "rotate")
	values, err := ndarray.FromSlice([]int32{0, 1, 2, 3, 4, 5, 6}, 7)
	require.NoError(t, err)
	resultOf(t, rotate, values, -1)
	assert.Equal(t, "int32[7] [1 2 3 4 5 6 0]", values.String())
	for failing := range 7 {
		_, err = rotate.Call(values, failing)
		assert.EqualError(t, err, "call rotate: a task gave up")
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = rotate.Call(cancelled, values, -1)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestBoolOfAnEarlyFFIRelease(t *testing.T) {
	mask, err := ndarray.New(ndarray.Bool, 2)
	require.NoError(t, err)
	resultOf(t, function(t, load(t, compile(t, "-DEARLY_FFI")), "set_first"), mask)
	assert.Equal(t, "bool[2] [true false]", mask.String())
}

func TestEachLoadIsItsOwn(t *testing.T) {
	path := compile(t)
	first := load(t, path)
	countFirst := function(t, first, "count_calls")
	assert.EqualValues(t, 1, resultOf(t, countFirst))
	require.NoError(t, os.Truncate(path, 0))
	assert.EqualValues(t, 2, resultOf(t, countFirst))

	var stream bytes.Buffer
	require.NoError(t, first.SaveToFile(path, ""))
	require.NoError(t, load(t, path).SaveToBinary(&stream))
	second, err := runtime.LoadBinary(first.Kind(), &stream)
	require.NoError(t, err)
	defer second.Close()
	assert.EqualValues(t, 1, resultOf(t, function(t, second, "count_calls")))

	require.NoError(t, first.Close())
	_, err = countFirst.Call()
	assert.ErrorIs(t, err, runtime.ErrClosed)
}

func TestWhatNeedsTVMsRuntimeIsRefusedByName(t *testing.T) {
	for _, symbol := range []string{"TVMBackendRegisterSystemLibSymbol", "_ZN3tvm7runtime8Registry3GetEv"} {
		_, err := runtime.LoadFile(compile(t, "-DNEEDS="+symbol), "")
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, symbol)
	}
	_, err := runtime.LoadFile(testenv.Testdata(t, "amdgpu", "host-plain.so"), "")
	assert.ErrorContains(t, err, "none of TVM's symbols")
	_, err = tvmlib.Load([]byte("MZ"))
	assert.ErrorContains(t, err, "want a Linux shared library")
}

type moduleTree struct {
	Kind    string
	Imports []moduleTree
}

func treeOf(module *runtime.Module) moduleTree {
	tree := moduleTree{Kind: module.Kind(), Imports: []moduleTree{}}
	for _, imported := range module.Imports() {
		tree.Imports = append(tree.Imports, treeOf(imported))
	}
	return tree
}

var releases = []string{"v0.6.1", "v0.19.0", "v0.22.0", "v0.26.0"}

func TestBlobsThatTVMWrote(t *testing.T) {
	for _, release := range releases {
		var expected struct {
			Blobs []struct {
				File, Symbol string
				Tree         moduleTree
			}
		}
		require.NoError(t, json.Unmarshal(contentsOf(t, testenv.Testdata(t, "tvm", release, "expected.json")), &expected))
		require.NotEmpty(t, expected.Blobs)
		for _, blob := range expected.Blobs {
			module := load(t, compileWithBlob(t, blob.Symbol, testenv.Testdata(t, "tvm", release, blob.File)))
			assert.Equal(t, blob.Tree, treeOf(module), release)
			for _, imported := range module.Imports() {
				var stream bytes.Buffer
				require.NoError(t, imported.SaveToBinary(&stream))
				name := map[string]string{"hip": "kernels.bin", "cuda": "kernels_cuda.bin"}[imported.Kind()]
				assert.Equal(t, contentsOf(t, testenv.Testdata(t, "tvm", release, name)), stream.Bytes(), release)
			}
		}
	}
}

// blobOf encodes strings, numbers and vectors after their total size.
func blobOf(values ...any) []byte {
	var body bytes.Buffer
	w := tvmstream.NewWriter(&body)
	for _, value := range values {
		switch value := value.(type) {
		case string:
			w.Text(value)
		case int:
			w.Count(value)
		case []int:
			tvmstream.WriteVector(w, value, w.Count)
		}
	}
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(body.Len())), body.Bytes())
}

func TestBadBlobs(t *testing.T) {
	for _, bad := range []struct {
		message string
		blob    []byte
	}{
		{"a GraphExecutorFactory module runs only", blobOf(3, "GraphExecutorFactory", "{}", 0, 0)},
		{"a relax.VMExecutable module runs only", blobOf([]int{0, 1, 1}, []int{1}, "relax.VMExecutable", "", "_lib")},
		{`unknown module kind "metal"`, blobOf([]int{0, 1, 1}, []int{1}, "_lib", "metal", "")},
		{"cycle", blobOf([]int{0, 1}, []int{0}, "_lib")},
		{"does not match", blobOf([]int{0, 1}, []int{7}, "_lib")},
		{"does not match", blobOf([]int{0, 9, 0}, []int{}, "_lib", "_lib")},
		{"does not match", blobOf([]int{0}, []int{})},
		{"cut short", blobOf(1 << 40)},
		{"past the end of the file", binary.LittleEndian.AppendUint64(nil, 1<<40)},
	} {
		path := filepath.Join(t.TempDir(), "blob")
		require.NoError(t, os.WriteFile(path, bad.blob, 0o600))
		_, err := runtime.LoadFile(compileWithBlob(t, "__tvm_dev_mblob", path), "")
		assert.ErrorContains(t, err, bad.message)
	}
}
