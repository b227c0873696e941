package machine_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/testing/isatest"
)

const prelude = `
#define KERNEL extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define TX ((int)__builtin_amdgcn_workitem_id_x())
#define BX ((int)__builtin_amdgcn_workgroup_id_x())
#define SYNC() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
template <class T, int n> using vector = T __attribute__((ext_vector_type(n)));
`

// device is a machine with one module loaded.
type device struct {
	*machine.Machine
	module    *machine.Module
	processor string
}

func load(t testing.TB, processor string, code []byte) *device {
	m, err := machine.New(processor)
	require.NoError(t, err)
	module, err := m.Load(code)
	require.NoError(t, err)
	return &device{m, module, processor}
}

// onEach compiles source for each processor, checks the decoder on it, and runs test. With -short it takes one
// processor, by the test's name, since the suite in tests runs all.
func onEach(t *testing.T, source string, test func(*testing.T, *device), flags ...string) {
	onThese(t, isatest.Processors, source, test, flags...)
}

var cdna, rdna = isatest.Processors[:2], isatest.Processors[2:]

func onThese(t *testing.T, processors []string, source string, test func(*testing.T, *device), flags ...string) {
	if testing.Short() {
		processors = processors[len(t.Name())%len(processors):][:1]
	}
	for _, processor := range processors {
		t.Run(processor, func(t *testing.T) {
			code := isatest.Compile(t, processor, source, flags...)
			isatest.Check(t, code)
			test(t, load(t, processor, code))
		})
	}
}

func (d *device) waveSize() int {
	return map[bool]int{true: 32, false: 64}[slices.Contains(rdna, d.processor)]
}

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// launch passes each []byte as a buffer, which it copies back afterwards, and each int as a 64-bit number.
func (d *device) launch(t testing.TB, name string, launch machine.Launch, args ...any) error {
	kernel, err := d.module.Kernel(name)
	require.NoError(t, err)
	for _, arg := range args {
		value, _ := arg.(int)
		if host, ok := arg.([]byte); ok {
			address, err := d.Alloc(len(host))
			require.NoError(t, err)
			memory, err := d.Bytes(address, len(host))
			require.NoError(t, err)
			copy(memory, host)
			defer func() {
				copy(host, memory)
				require.NoError(t, d.Free(address))
			}()
			value = int(address)
		}
		launch.Args = binary.LittleEndian.AppendUint64(launch.Args, uint64(value))
	}
	return kernel.Launch(t.Context(), launch)
}

func linear(groups, items int) machine.Launch {
	return machine.Launch{Grid: [3]int{groups, 1, 1}, Block: [3]int{items, 1, 1}}
}

func (d *device) run(t testing.TB, name string, groups, items int, args ...any) {
	require.NoError(t, d.launch(t, name, linear(groups, items), args...))
}

func tabulate[T any](n int, f func(int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = f(i)
	}
	return values
}
