package dlpack

import (
	"fmt"
	"os/exec"
	"runtime"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

func Example() {
	a, _ := ndarray.FromSlice([]float32{1, 2, 3}, 3)
	managed, _ := Export(a) // for a C function that takes a DLManagedTensorVersioned*

	b, _ := Import(managed) // or from one that returns it
	defer b.Close()
	fmt.Println(b, b.Overlaps(a))
	// Output: float32[3] [1 2 3] true
}

// The other party is tvm-ffi's library, which takes a tensor, wraps it in its own and hands that back.
func TestThroughAnotherLibrary(t *testing.T) {
	const printPath = "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0], end='')"
	path, err := exec.CommandContext(t.Context(), testenv.Python(t, "tvm_ffi"), "-c", printPath).Output()
	require.NoError(t, err)
	peer, err := dl.Open(string(path) + "/lib/libtvm_ffi.so")
	require.NoError(t, err)

	for suffix, form := range map[string]struct {
		lend  func(*ndarray.NDArray) (unsafe.Pointer, error)
		adopt func(unsafe.Pointer) (*ndarray.NDArray, error)
	}{"Versioned": {Export, Import}, "": {ExportLegacy, ImportLegacy}} {
		var (
			take func(managed unsafe.Pointer, alignment, contiguous int32, object *uintptr) int32
			give func(object uintptr, managed *uintptr) int32
			drop func(object uintptr) int32
		)
		require.NoError(t, peer.Bind(&take, "TVMFFITensorFromDLPack"+suffix))
		require.NoError(t, peer.Bind(&give, "TVMFFITensorToDLPack"+suffix))
		require.NoError(t, peer.Bind(&drop, "TVMFFIObjectDecRef"))

		values := append(make([]int64, 0, 64), 1, 2, 3, 4, 5, 6)
		memory := weak.Make(&values[0])
		sent, err := ndarray.FromSlice(values, 2, 3)
		require.NoError(t, err)
		managed, err := form.lend(sent)
		require.NoError(t, err)
		var object, returned uintptr
		require.Zero(t, take(managed, 8, 1, &object))
		require.Zero(t, give(object, &returned))
		require.Zero(t, drop(object))

		got, err := form.adopt(hostmem.Pointer(returned))
		require.NoError(t, err)
		runtime.GC()
		require.Equal(t, uintptr(unsafe.Pointer(memory.Value())), got.Address(), "no copy, and still alive")
		assert.Equal(t, "int64[2 3]\n[[1 2 3]\n [4 5 6]]", got.String())

		require.NoError(t, got.Close())
		assert.Eventually(t, func() bool {
			runtime.GC()
			return memory.Value() == nil
		}, 10*time.Second, time.Millisecond, "the deleter lets the memory go")
	}
}

// counted returns a float32[2 3] outside Go's heap, and how often it has been freed.
func counted(t *testing.T) (*ndarray.NDArray, *int) {
	t.Helper()
	block, err := hostmem.Alloc(24)
	require.NoError(t, err)
	freed := new(int)
	a, err := ndarray.FromAddress(ndarray.Device{}, block.Address(), func() error {
		*freed++
		return block.Free()
	}, ndarray.Float32, 2, 3)
	require.NoError(t, err)
	return a, freed
}

func TestMemoryOutlivesTheClosedExporter(t *testing.T) {
	a, freed := counted(t)
	managed, err := Export(a)
	require.NoError(t, err)
	require.NoError(t, a.Close())
	_, err = Export(a)
	require.ErrorIs(t, err, ndarray.ErrClosed)

	b, err := Import(managed)
	require.NoError(t, err)
	assert.Zero(t, *freed)
	require.NoError(t, b.Close())
	require.NoError(t, b.Close())
	assert.Equal(t, 1, *freed)
}

func TestImportOwnsWhatItRefusesOrCopies(t *testing.T) {
	for message, change := range map[string]func(*versioned){
		"":                      func(m *versioned) { m.flags = readOnlyFlag },
		"version is 2":          func(m *versioned) { m.major = 2 },
		"not row-major":         func(m *versioned) { *m.tensor.Strides = 6 },
		"float32x4":             func(m *versioned) { m.tensor.DType.Lanes = 4 },
		"device type 8":         func(m *versioned) { m.tensor.Device = dltensor.Device{Type: 8} },
		"opens a Vulkan device": func(m *versioned) { m.tensor.Device = dltensor.Device{Type: dltensor.Vulkan} },
		"over the limit":        func(m *versioned) { m.tensor.Rank = 33 },
		"negative extent":       func(m *versioned) { *m.tensor.Shape = -1 },
		"null or not aligned":   func(m *versioned) { m.tensor.ByteOffset = 1 },
	} {
		a, freed := counted(t)
		managed, err := Export(a)
		require.NoError(t, err)
		require.NoError(t, a.Close())
		change((*versioned)(managed))
		b, err := Import(managed)
		assert.Equal(t, 1, *freed, message)
		if message != "" {
			assert.ErrorContains(t, err, message)
		} else if assert.NoError(t, err) {
			assert.Equal(t, "float32[2 3]\n[[0 0 0]\n [0 0 0]]", b.String())
		}
	}
}
