// Package plantest makes small modules by hand for the runtime's tests.
package plantest

import (
	"encoding/binary"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/testing/cctest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/plan"
)

// Target is what the kernels are compiled for.
const Target = "cpu:portable"

// Extern is the function that "outside" calls.
const Extern = "plantest.extern"

var libraries sync.Map // compilers to library

// Code compiles the kernels with the first of compilers that is installed, or with cc.
func Code(t testing.TB, compilers ...string) cpu.Code {
	t.Helper()
	key := strings.Join(compilers, " ")
	cached, _ := libraries.Load(key)
	library, ok := cached.([]byte)
	if !ok {
		library = cctest.Library(t, kernels, compilers...)
		libraries.Store(key, library)
	}
	return cpu.Code{Target: Target, Library: library, Kernels: []string{"affine", "reverse", "gather", "spin"}, Source: kernels, AnySystem: true}
}

// Device returns the module that holds the kernels.
func Device(t testing.TB) *runtime.Module {
	t.Helper()
	module, err := cpu.NewModule(Code(t))
	require.NoError(t, err)
	return module
}

// Host returns a host module without its kernels. Its constant 0 is scale.
func Host(t testing.TB, target string, scale float32, functions ...program.Function) *runtime.Module {
	t.Helper()
	constant := binary.LittleEndian.AppendUint32(nil, math.Float32bits(scale))
	host, err := plan.New(program.Plan{Target: target, Functions: functions}, [][]byte{constant})
	require.NoError(t, err)
	return host
}

// Module returns a module that is ready to run or save, and is closed when the test ends.
func Module(t testing.TB, scale float32, functions ...program.Function) *runtime.Module {
	t.Helper()
	host := Host(t, Target, scale, functions...)
	require.NoError(t, host.Import(Device(t)))
	module, err := plan.Bundle(host)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	return module
}

// File returns the path of a saved Module.
func File(t testing.TB, scale float32, functions ...program.Function) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.trivet")
	require.NoError(t, Module(t, scale, functions...).SaveToFile(path, ""))
	return path
}

// Ramp returns the float32 array start, start+1, and so on.
func Ramp(t testing.TB, start, n int) *ndarray.NDArray {
	t.Helper()
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(start + i)
	}
	return Array(t, values, n)
}

// Array is ndarray.FromSlice.
func Array[T ndarray.Element](t testing.TB, values []T, shape ...int) *ndarray.NDArray {
	t.Helper()
	a, err := ndarray.FromSlice(values, shape...)
	require.NoError(t, err)
	return a
}

// Floats is ndarray.Data.
func Floats(t testing.TB, a *ndarray.NDArray) []float32 {
	t.Helper()
	values, err := ndarray.Data[float32](a)
	require.NoError(t, err)
	return values
}
