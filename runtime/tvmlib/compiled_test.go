package tvmlib_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	_ "github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
	_ "github.com/trivet/trivet/runtime/rocm/emulator"
)

// These tests call the libraries of testdata/build.py.

const calleeName = "tvmlib.test.callee"

func load(t testing.TB, path string) *runtime.Module {
	t.Helper()
	module, err := runtime.LoadFile(path, "")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, module.Close()) })
	return module
}

// loadKept loads a library that is kept in testdata.
func loadKept(t testing.TB, name string) *runtime.Module {
	t.Helper()
	if goruntime.GOOS != "linux" || goruntime.GOARCH != "amd64" {
		t.Skip("the library is for Linux on x86-64")
	}
	return load(t, filepath.Join("testdata", name))
}

func function(t testing.TB, module *runtime.Module, name string) packed.Func {
	t.Helper()
	f, err := module.Func(name)
	require.NoError(t, err)
	return f
}

func register(t *testing.T, name string, f any) {
	t.Helper()
	require.NoError(t, registry.Override(name, f))
	t.Cleanup(func() { registry.Remove(name) })
}

var seed atomic.Uint64

// floats returns an array of small whole numbers, whose sums are exact, and its elements.
func floats(t testing.TB, shape ...int) (*ndarray.NDArray, []float32) {
	t.Helper()
	a, err := ndarray.New(ndarray.Float32, shape...)
	require.NoError(t, err)
	data, err := ndarray.Data[float32](a)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(seed.Add(1), 1))
	for i := range data {
		data[i] = float32(random.IntN(19) - 9)
	}
	return a, data
}

// misaligned is floats, one element past an aligned address.
func misaligned(t testing.TB, n int) (*ndarray.NDArray, []float32) {
	t.Helper()
	whole, data := floats(t, n+1)
	a, err := whole.Slice(1, n+1)
	require.NoError(t, err)
	return a, data[1:]
}

func sum(a, b []float32) []float32 {
	c := make([]float32, len(a))
	for i := range c {
		c[i] = a[i] + b[i]
	}
	return c
}

func TestLibrariesThatTVMCompilesNow(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for TVM to compile")
	}
	dir := t.TempDir()
	testenv.Program(t, "ld.lld-19", "ld.lld")
	build := exec.CommandContext(t.Context(), testenv.Python(t, "tvm"), "testdata/build.py", dir, "llvm", "c", "rocm")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)

	t.Run("llvm", func(t *testing.T) { testCPULibrary(t, load(t, filepath.Join(dir, "llvm.so"))) })
	t.Run("c", func(t *testing.T) {
		module := load(t, filepath.Join(dir, "c.so"))
		testAdd(t, function(t, module, "__tvm_main__"))
		testWrongArguments(t, function(t, module, "add"))
	})
	t.Run("rocm on the emulator", func(t *testing.T) {
		testGPULibrary(t, load(t, filepath.Join(dir, "rocm.so")), ndarray.Device{Kind: ndarray.ROCmEmulator})
	})
}

func TestLibrariesOfOlderReleases(t *testing.T) {
	for _, release := range []string{"v0.19.0", "v0.21.0"} {
		t.Run(release, func(t *testing.T) { testCPULibrary(t, loadKept(t, release+"/llvm.so")) })
	}
	t.Run("v0.19.0 c", func(t *testing.T) { testAdd(t, function(t, loadKept(t, "v0.19.0/c.so"), "__tvm_main__")) })
}

func TestCUDALibrary(t *testing.T) {
	module, device := loadKept(t, "v0.27.0/cuda.so"), ndarray.Device{Kind: ndarray.CUDA}
	require.Len(t, module.Imports(), 1)
	assert.Equal(t, "cuda", module.Imports()[0].Kind())
	probe, err := ndarray.NewOn(device, ndarray.Uint8)
	testenv.GPU(t, err)
	require.NoError(t, probe.Close())
	testGPULibrary(t, module, device)
}

func testCPULibrary(t *testing.T, module *runtime.Module) {
	assert.Equal(t, []string{"add", "call_out", "dense", "positive"}, module.FuncNames())
	t.Run("add", func(t *testing.T) { testAdd(t, function(t, module, "add")) })
	t.Run("wrong arguments", func(t *testing.T) { testWrongArguments(t, function(t, module, "add")) })
	t.Run("many goroutines", func(t *testing.T) { testDense(t, function(t, module, "dense")) })
	t.Run("calls Go", func(t *testing.T) { testCallOut(t, module) })
	t.Run("bool", func(t *testing.T) {
		a, err := ndarray.FromSlice([]float32{1, -1, 2}, 3)
		require.NoError(t, err)
		mask, err := ndarray.New(ndarray.Bool, 3)
		require.NoError(t, err)
		_, err = function(t, module, "positive").Call(a, mask)
		require.NoError(t, err)
		assert.Equal(t, "bool[3] [true false true]", mask.String())
	})
}

func testAdd(t *testing.T, add packed.Func) {
	for _, n := range []int{0, 1, 1000} {
		a, as := floats(t, n)
		b, bs := misaligned(t, n)
		c, cs := misaligned(t, n)
		_, err := add.Call(a, b, c)
		require.NoError(t, err)
		require.Equal(t, sum(as, bs), cs)

		_, err = add.Call(c, c, a)
		require.NoError(t, err)
		require.Equal(t, sum(cs, cs), as)
	}
}

func testWrongArguments(t *testing.T, add packed.Func) {
	a, _ := floats(t, 4)
	short, _ := floats(t, 3)
	matrix, _ := floats(t, 2, 2)
	integers, err := a.Cast(ndarray.Int32)
	require.NoError(t, err)
	head, _ := a.Slice(0, 3)
	tail, _ := a.Slice(1, 4)
	for pattern, args := range map[string][]any{
		`shape\[0\]`:            {a, short, a},
		`ndim`:                  {a, a, matrix},
		`dtype`:                 {integers, a, a},
		`num_args|3 arguments`:  {},
		`pointer|Tensor`:        {a, "text", a},
		`nil|NULL|Tensor`:       {a, nil, a},
		`function cannot be`:    {a, a, func() {}},
		`overlaps part of anot`: {head, short, tail},
	} {
		_, err := add.Call(args...)
		require.Error(t, err, pattern)
		assert.Regexp(t, "(?s)^call add: .*("+pattern+")", err.Error())
	}
}

// testDense has right and wrong calls of many sizes in flight at once. Each must get its own result or error.
func testDense(t *testing.T, dense packed.Func) {
	const inner, columns = 48, 32
	flat, ws := misaligned(t, inner*columns) // shared, so a copy back to it would be a race
	w, err := flat.Reshape(inner, columns)
	require.NoError(t, err)
	var group errgroup.Group
	for rows := 1; rows <= 300; rows++ {
		x, xs := floats(t, rows, inner)
		y, ys := floats(t, rows, columns)
		want := blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: make([]float32, len(ys))}
		blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, blas32.General{Rows: rows, Cols: inner, Stride: inner, Data: xs},
			blas32.General{Rows: inner, Cols: columns, Stride: columns, Data: ws}, 0, want)
		for i, value := range want.Data {
			want.Data[i] = max(value, 0)
		}
		check := func() error {
			if _, err := dense.Call(x, w, x); err == nil {
				return errors.New("a wrong shape was accepted")
			}
			if _, err := dense.Call(x, w, y); err != nil || !slices.Equal(want.Data, ys) {
				return errors.Join(err, fmt.Errorf("wrong result for %d rows", rows))
			}
			return nil
		}
		if rows < 10 {
			require.NoError(t, check(), "alone, with threads to spare")
		} else {
			group.Go(check)
		}
	}
	require.NoError(t, group.Wait())
}

func testCallOut(t *testing.T, module *runtime.Module) {
	callOut, add := function(t, module, "call_out"), function(t, module, "add")
	a, as := floats(t, 5)
	c, cs := floats(t, 5)
	_, err := callOut.Call(a, c)
	require.ErrorIs(t, err, registry.ErrNotFound)

	var kept *ndarray.NDArray
	register(t, calleeName, func(ctx context.Context, in, out *ndarray.NDArray, f float64, i int, s string) error {
		assert.Equal(t, []any{2.5, 7, "from the library"}, []any{f, i, s})
		assert.Equal(t, []uintptr{a.Address(), c.Address()}, []uintptr{in.Address(), out.Address()}, "no copy either way")
		kept = in
		_, err := add.Call(ctx, in, in, out)
		return err
	})
	_, err = callOut.Call(a, c)
	require.NoError(t, err)
	assert.Equal(t, sum(as, as), cs)
	_, err = kept.Bytes()
	assert.ErrorIs(t, err, ndarray.ErrClosed)

	failure := errors.New("no luck")
	register(t, calleeName, func(...any) error { return failure })
	_, err = callOut.Call(a, c)
	assert.ErrorIs(t, err, failure)

	register(t, calleeName, func(...any) { panic("a bug") })
	_, err = callOut.Call(a, c)
	assert.ErrorContains(t, err, "panic: a bug")
}

func testGPULibrary(t *testing.T, module *runtime.Module, device ndarray.Device) {
	reversedSum := function(t, module, "reversed_sum")
	upload := func(host *ndarray.NDArray) *ndarray.NDArray {
		a, err := host.To(t.Context(), device)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, a.Close()) })
		return a
	}
	var group errgroup.Group
	for n := 1; n < 1500; n += 97 {
		hostA, as := floats(t, n)
		hostB, bs := floats(t, n)
		padded, _ := floats(t, n+1)
		a, b := upload(hostA), upload(hostB)
		c, err := upload(padded).Slice(n%2, n%2+n) // half of the outputs are misaligned
		require.NoError(t, err)
		want := sum(as, bs)
		slices.Reverse(want)
		group.Go(func() error {
			if _, err := reversedSum.Call(a, b, c); err != nil {
				return err
			}
			if err := ndarray.Copy(t.Context(), hostA, c); err != nil {
				return err
			}
			return testenv.Compare(want, as, testenv.Exact)
		})
	}
	require.NoError(t, group.Wait())

	host, _ := floats(t, 4)
	_, err := reversedSum.Call(host, host, host)
	assert.ErrorContains(t, err, "device_type")
}

func BenchmarkCall(b *testing.B) {
	add := function(b, loadKept(b, "v0.21.0/llvm.so"), "add")
	a, _ := floats(b, 1)
	c, _ := floats(b, 1)
	args := []packed.Value{packed.Array(a), packed.Array(a), packed.Array(c)}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := add.Invoke(b.Context(), args); err != nil {
			b.Fatal(err)
		}
	}
}
