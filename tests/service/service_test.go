package service

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/rocm"
	_ "github.com/trivet/trivet/runtime/rocm/emulator" // the device rocm-emu
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
)

type arrays = map[string]*ndarray.NDArray

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// targetFor returns what to compile for a device, and skips the test if this machine lacks that.
func targetFor(t *testing.T, name string) string {
	t.Helper()
	device := must(ndarray.ParseDevice(name))
	devices, err := must(launch.DriverFor(device.Kind)).Devices()
	testenv.GPU(t, err)
	return devices[device.ID].Target
}

// save compiles fn for a device, and returns the module's path.
func save(t *testing.T, device string, fn *te.Func) string {
	t.Helper()
	target := targetFor(t, device)
	for _, toolchain := range compiler.Toolchains(t.Context()) {
		if toolchain.Err != nil && strings.HasPrefix(target, toolchain.Kind) {
			testenv.Missing(t, "%v", toolchain.Err)
		}
	}
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{target}}, fn)
	require.NoError(t, err)
	defer module.Close()
	path := filepath.Join(t.TempDir(), "model.trivet")
	require.NoError(t, module.SaveToFile(path, ""))
	return path
}

func open(t *testing.T, device string, fn *te.Func) *trivet.Model {
	t.Helper()
	model, err := trivet.Open(save(t, device, fn), trivet.WithDevice(device))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

func forEachDevice(t *testing.T, test func(t *testing.T, device string)) {
	for _, device := range []string{"cpu", "rocm-emu", "rocm:0", "cuda:0"} {
		t.Run(device, func(t *testing.T) { test(t, device) })
	}
}

func fixture(t *testing.T, elem ...string) string {
	return testenv.Testdata(t, "onnx", "bert_tiny", filepath.Join(elem...))
}

func arraysIn(t *testing.T, folder string) arrays {
	found := arrays{}
	for _, path := range must(filepath.Glob(fixture(t, folder, "*.npy"))) {
		found[strings.TrimSuffix(filepath.Base(path), ".npy")] = must(serialize.LoadArray(path))
	}
	return found
}

// Each caller takes its own rows of one of the fixture's two batches, so neighbours differ in values and sizes.
func TestAThousandCallersOfAnEncoderGetONNXRuntimesAnswers(t *testing.T) {
	testenv.Slow(t)
	var inputs, outputs []arrays
	for _, suffix := range []string{"", "_2"} {
		inputs = append(inputs, arraysIn(t, "inputs"+suffix))
		outputs = append(outputs, arraysIn(t, "outputs"+suffix))
	}
	forEachDevice(t, func(t *testing.T, device string) {
		model, count := open(t, device, must(onnx.ReadFile(fixture(t, "model.onnx")))), 1000
		if device == "rocm-emu" {
			count = 6
		}
		var callers sync.WaitGroup
		for caller := range count {
			callers.Go(func() {
				if caller%3 == 0 { // its thread ends with it, so the model meets ever new ones
					runtime.LockOSThread()
				}
				batch := inputs[caller%2]["input_ids"].Dim(0)
				start := caller / 2 % batch
				end := start + 1 + caller/7%(batch-start)
				own := arrays{}
				for name, input := range inputs[caller%2] {
					own[name] = must(input.Slice(start, end))
				}
				got, err := model.Run(t.Context(), own)
				for name, want := range outputs[caller%2] {
					if assert.NoError(t, err) {
						assert.NoError(t, testenv.CompareArrays(must(want.Slice(start, end)), got[name], testenv.Model))
					}
				}
			})
		}
		callers.Wait()
	})
}

// The scratch memory grows with the square of the length, which the caller chooses: to 500 GiB here.
func TestAModelSurvivesRunningOutOfMemory(t *testing.T) {
	const tables = 32
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float64, n)
	y := te.Compute("y", te.Shape{n}, func(i te.Expr) te.Expr {
		sum := te.Const(0)
		for k := range tables {
			table := te.Compute("table", te.Shape{n, n}, func(i, j te.Expr) te.Expr { return x.At(i).Mul(x.At(j)).Add(te.Const(k)) })
			sum = sum.Add(table.Materialize().At(i, i))
		}
		return sum.Sub(te.Const(tables * (tables - 1) / 2)).Div(te.Const(tables))
	})
	fn := te.NewFunc("squares", []*te.Tensor{x}, y)
	forEachDevice(t, func(t *testing.T, device string) {
		model := open(t, device, fn)
		for range 3 {
			_, err := model.Run(t.Context(), arrays{"x": must(ndarray.New(ndarray.Float64, 46_000))})
			require.ErrorContains(t, err, "scratch memory (with n = 46000)")
			got, err := model.Run(t.Context(), arrays{"x": must(ndarray.FromSlice([]float64{1, 2, 3}, 3))})
			require.NoError(t, err)
			require.Equal(t, []float64{1, 4, 9}, must(ndarray.Data[float64](got["y"])))
		}
	})
}

func TestWritingToAnOutputChangesNothingElse(t *testing.T) {
	x, weights := te.Placeholder("x", ndarray.Float32, te.Const(2)), []float32{5, 6}
	w := te.Constant("w", must(ndarray.FromSlice(slices.Clone(weights), 2)))
	sum := ops.Map(te.Expr.Add, x, w)
	fn := te.NewFunc("aliases", []*te.Tensor{x}, w.Named("weights"), x.Named("same"), sum.Named("sum"), sum.Named("again"))
	forEachDevice(t, func(t *testing.T, device string) {
		model, input := open(t, device, fn), must(ndarray.FromSlice([]float32{1, 2}, 2))
		for range 2 {
			got, err := model.Run(t.Context(), arrays{"x": input})
			require.NoError(t, err)
			for name, want := range map[string][]float32{"weights": weights, "same": {1, 2}, "sum": {6, 8}, "again": {6, 8}} {
				values := must(ndarray.Data[float32](got[name]))
				require.Equal(t, want, values, name)
				clear(values)
			}
		}
	})
}

// One model's output is the next one's input on the device, and the ends are pinned.
func TestModelsChainOnTheCallersStream(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Const(3))
	double := te.NewFunc("double", []*te.Tensor{x}, ops.Map(te.Expr.Add, x, x).Named("y"))
	forEachDevice(t, func(t *testing.T, device string) {
		model := open(t, device, double)
		var stream rocm.Stream
		var pinned *ndarray.NDArray
		switch on := model.Device(); on.Kind {
		case ndarray.CPU:
			_, err := cuda.NewStream(on)
			assert.ErrorContains(t, err, "cpu")
			_, err = rocm.NewPinned(on, ndarray.Float32, 3)
			assert.ErrorContains(t, err, "cpu")
			return
		case ndarray.CUDA:
			stream, pinned = must(cuda.NewStream(on)), must(cuda.NewPinned(on, ndarray.Float32, 3))
		default:
			stream, pinned = must(rocm.NewStream(on)), must(rocm.NewPinned(on, ndarray.Float32, 3))
		}
		first, second := must(ndarray.NewOn(model.Device(), ndarray.Float32, 3)), must(ndarray.NewOn(model.Device(), ndarray.Float32, 3))
		ctx, values := ndarray.WithStream(t.Context(), stream), must(ndarray.Data[float32](pinned))
		copy(values, []float32{1, 2, 3})
		require.NoError(t, stream.Copy(first, pinned))
		require.NoError(t, model.RunInto(ctx, arrays{"x": first}, arrays{"y": second}))
		require.NoError(t, model.RunInto(ctx, arrays{"x": second}, arrays{"y": pinned}))
		assert.Equal(t, []float32{4, 8, 12}, values)
		assert.NoError(t, errors.Join(stream.Close(), pinned.Close(), first.Close(), second.Close()))
	})
}

func TestATokenOutOfRangeIsAnErrorThatTheNextRunDoesNotSee(t *testing.T) {
	forEachDevice(t, func(t *testing.T, device string) {
		model := open(t, device, must(onnx.ReadFile(fixture(t, "model.onnx"))))
		inputs := arraysIn(t, "inputs")
		ids := must(ndarray.Data[int64](inputs["input_ids"]))
		right := ids[5]
		for _, wrong := range []int64{1 << 20, math.MinInt64, 1<<32 + right} {
			ids[5] = wrong
			_, err := model.Run(t.Context(), inputs)
			require.ErrorContains(t, err, "out of range", "token %d", wrong)
		}
		ids[5] = right
		got, err := model.Run(t.Context(), inputs)
		require.NoError(t, err)
		testenv.CloseArrays(t, must(serialize.LoadArray(fixture(t, "outputs", "pooler_output.npy"))), got["pooler_output"], testenv.Model)
	})
}

// Neither table depends on its row, so fusing it would leave no index to check.
func TestAnIndexThatChangesNothingIsStillChecked(t *testing.T) {
	forEachDevice(t, func(t *testing.T, device string) {
		for _, rows := range []int64{1, 3} {
			x, ids := te.Placeholder("x", ndarray.Float32, te.Const(2)), te.Placeholder("ids", ndarray.Int64, te.Size("n"))
			table := te.Compute("table", te.Shape{te.Const(rows), te.Const(2)}, func(_, j te.Expr) te.Expr { return x.At(j) })
			model := open(t, device, te.NewFunc("same", []*te.Tensor{x, ids}, ops.Gather(table.Named("rows"), ids, 0).Named("y")))
			run := func(id int64) (arrays, error) {
				return model.Run(t.Context(), arrays{"x": must(ndarray.FromSlice([]float32{5, 6}, 2)), "ids": must(ndarray.FromSlice([]int64{0, id}, 2))})
			}
			_, err := run(rows)
			require.ErrorContains(t, err, "out of range")
			got, err := run(rows - 1)
			require.NoError(t, err)
			assert.Equal(t, []float32{5, 6, 5, 6}, must(ndarray.Data[float32](got["y"])))
		}
	})
}

// Left alone, this run would take hours.
func TestCancellingStopsGeneratedCode(t *testing.T) {
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float32, n)
	y := te.Compute("y", te.Shape{n}, func(i te.Expr) te.Expr {
		return te.Sum(te.Shape{n}, func(k te.Expr) te.Expr { return x.At(i).Add(x.At(k)).Exp() })
	})
	model := open(t, "cpu", te.NewFunc("pairs", []*te.Tensor{x}, y))
	inputs := arrays{"x": must(ndarray.New(ndarray.Float32, 8<<20))}
	const patience = 50 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	start := time.Now()
	_, err := model.Run(ctx, inputs)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	t.Logf("it stopped %v after the deadline", time.Since(start)-patience)
}
