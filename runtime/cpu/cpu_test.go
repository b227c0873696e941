package cpu_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/plantest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/plan"
)

func Example() {
	cpu.SetThreads(4) // for all models together
	defer cpu.SetThreads(0)

	targets := cpu.Targets()
	fmt.Println(targets[len(targets)-1])
	// Output: cpu:portable
}

func find(t *testing.T, code cpu.Code) (*plan.Function, error) {
	device, err := cpu.NewModule(code)
	if err != nil {
		return nil, err
	}
	host := plantest.Host(t, plantest.Target, 2, plantest.Chain(9))
	t.Cleanup(func() { assert.NoError(t, host.Close()) })
	require.NoError(t, host.Import(device))
	return plan.Find(host, "", "cpu")
}

func TestCodeFromEitherCompilerRunsOnAnyNumberOfThreads(t *testing.T) {
	defer cpu.SetThreads(0)
	for name, compilers := range map[string][]string{"cc": nil, "clang": {"clang-19", "clang"}} {
		t.Run(name, func(t *testing.T) {
			f, err := find(t, plantest.Code(t, compilers...))
			require.NoError(t, err)
			for _, threads := range []int{1, 2, 7} {
				cpu.SetThreads(threads)
				x, outputs := plantest.Ramp(t, 0, 10_000+threads), make([]*ndarray.NDArray, 1)
				require.NoError(t, f.Run(t.Context(), []*ndarray.NDArray{x}, outputs))
				require.Equal(t, plantest.WantChain(plantest.Floats(t, x), 2, 9), plantest.Floats(t, outputs[0]))
			}
		})
	}
}

func TestCodeThatCannotRunHereIsRefusedBeforeItLoads(t *testing.T) {
	const machineOffset = 18
	foreign := map[string]uint16{"amd64": 183, "arm64": 62}[goruntime.GOARCH]
	for want, spoil := range map[string]func(*cpu.Code){
		"and this processor is " + goruntime.GOARCH: func(c *cpu.Code) { binary.LittleEndian.PutUint16(c.Library[machineOffset:], foreign) },
		"ELF machine 243":               func(c *cpu.Code) { binary.LittleEndian.PutUint16(c.Library[machineOffset:], 243) },
		"must be an ELF shared library": func(c *cpu.Code) { c.Library = []byte("MZ") },
		`cannot hold "cpu:sve"`:         func(c *cpu.Code) { c.Target = "cpu:sve" },
		"undefined symbol: absent":      func(c *cpu.Code) { c.Kernels = append(c.Kernels, "absent") },
	} {
		code := plantest.Code(t)
		code.Library = slices.Clone(code.Library)
		spoil(&code)
		_, err := find(t, code)
		assert.ErrorContains(t, err, want)
	}
}

func TestAKernelIsNotAFunction(t *testing.T) {
	_, err := plantest.Device(t).Func("affine")
	assert.ErrorContains(t, err, "import its module into the host module")
}

func FuzzLoad(f *testing.F) {
	code := plantest.Code(f)
	code.Library, code.Source = code.Library[:64], "text"
	module, err := cpu.NewModule(code)
	require.NoError(f, err)
	var seed bytes.Buffer
	require.NoError(f, module.SaveToBinary(&seed))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if module, err := runtime.LoadBinary("cpu", bytes.NewReader(data)); err == nil {
			var saved bytes.Buffer
			require.NoError(t, module.SaveToBinary(&saved))
			require.True(t, bytes.HasPrefix(data, saved.Bytes()))
		}
	})
}
