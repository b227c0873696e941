//go:build linux

package release

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ndarray/ndgonum"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/registry"
	_ "github.com/trivet/trivet/runtime/rocm/emulator"
	"github.com/trivet/trivet/te"
)

var writeGolden = flag.Bool("golden", false, "write the golden files of a new format version")

type arrays = map[string]*ndarray.NDArray

const features, classes = 48, 32

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func waves(rows, columns int) *mat.Dense {
	m := mat.NewDense(rows, columns, nil)
	m.Apply(func(i, j int, _ float64) float64 { return math.Sin(float64(i*i + 3*j)) }, m)
	return m
}

func asFloat32(m *mat.Dense) *ndarray.NDArray {
	return must(must(ndgonum.FromDense(m)).Cast(ndarray.Float32))
}

// dense has a symbolic size, a constant, scratch memory and several steps.
func dense() *te.Func {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"), te.Const(features))
	scores := ops.MatMul(x, te.Constant("w", asFloat32(waves(features, classes))))
	return te.NewFunc("dense", []*te.Tensor{x}, ops.Softmax(scores, 1).Named("y"))
}

func checkDense(t *testing.T, model *trivet.Model) {
	for _, n := range []int{1, 67} {
		var want mat.Dense
		want.Mul(waves(n, features), waves(features, classes))
		for i := range n {
			total := floats.LogSumExp(want.RawRowView(i))
			for j := range classes {
				want.Set(i, j, math.Exp(want.At(i, j)-total))
			}
		}
		got, err := model.Run(t.Context(), arrays{"x": asFloat32(waves(n, features))})
		require.NoError(t, err)
		testenv.CloseArrays(t, asFloat32(&want), got["y"], testenv.Model)
	}
}

// lookup has a guard and an index that is checked at run time.
func lookup() *te.Func {
	table := te.Compute("table", te.Dims(10, 4), func(i, j te.Expr) te.Expr {
		return i.Cast(ndarray.Float32).Add(j.Cast(ndarray.Float32).Mul(te.Const(0.25)))
	}).Materialize()
	ids := te.Placeholder("ids", ndarray.Int64, te.Size("n"))
	rows := te.Compute("rows", te.Shape{ids.Dim(0), te.Const(4)}, func(i, j te.Expr) te.Expr { return table.At(ids.At(i), j) })
	return te.NewFunc("lookup", []*te.Tensor{ids}, rows.Require(ids.Dim(0).Le(te.Const(100)), "too many ids"))
}

func checkLookup(t *testing.T, model *trivet.Model) {
	run := func(ids ...int64) (arrays, error) {
		return model.Run(t.Context(), arrays{"ids": must(ndarray.FromSlice(ids, len(ids)))})
	}
	_, err := run(3, 10)
	assert.ErrorContains(t, err, "out of range")
	_, err = run(make([]int64, 101)...)
	assert.ErrorContains(t, err, "too many ids")
	got, err := run(9)
	require.NoError(t, err)
	assert.Equal(t, []float32{9, 9.25, 9.5, 9.75}, must(ndarray.Data[float32](got["rows"])))
}

// outside calls an extern with every kind of argument.
func outside() *te.Func {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"))
	y := te.Extern("golden.copy", ndarray.Float32, x.Shape(), x, x.Dim(0), te.Const(0.5), te.Text("text"))
	return te.NewFunc("outside", []*te.Tensor{x}, y.Named("y"))
}

func checkOutside(t *testing.T, model *trivet.Model) {
	x := must(ndarray.FromSlice([]float32{1, 2, 3}, 3))
	got, err := model.Run(t.Context(), arrays{"x": x})
	require.NoError(t, err)
	testenv.CloseArrays(t, x, got["y"], testenv.Exact)
}

func init() {
	registry.MustRegister("golden.copy", func(ctx context.Context, x *ndarray.NDArray, n int, half float64, text string, y *ndarray.NDArray) error {
		if n != x.Len() || half != 0.5 || text != "text" {
			return fmt.Errorf("got %v, %v and %q", n, half, text)
		}
		return ndarray.Copy(ctx, y, x)
	})
}

// counts multiplies bytes, which the CPU variants of version 2 have instructions for.
func counts() *te.Func {
	wide := func(e te.Expr) te.Expr { return e.Cast(ndarray.Int32) }
	x := te.Placeholder("x", ndarray.Uint8, te.Size("n"), te.Const(features))
	w := te.Constant("w", must(must(ndgonum.FromDense(codes(features, classes, -128))).Cast(ndarray.Int8)))
	return te.NewFunc("counts", []*te.Tensor{x}, ops.MatMul(ops.Map(wide, x), ops.Map(wide, w)).Named("y"))
}

func codes(rows, columns int, lowest float64) *mat.Dense {
	m := waves(rows, columns)
	m.Apply(func(_, _ int, wave float64) float64 { return lowest + math.Round(127.5*(wave+1)) }, m)
	return m
}

func checkCounts(t *testing.T, model *trivet.Model) {
	const n = 35
	var want mat.Dense
	want.Mul(codes(n, features, 0), codes(features, classes, -128))
	got, err := model.Run(t.Context(), arrays{"x": must(must(ndgonum.FromDense(codes(n, features, 0))).Cast(ndarray.Uint8))})
	require.NoError(t, err)
	testenv.CloseArrays(t, must(must(ndgonum.FromDense(&want)).Cast(ndarray.Int32)), got["y"], testenv.Exact)
}

// goldenFunctions are those of model.trivet, from the version that first had each.
var goldenFunctions = []struct {
	since int
	build func() *te.Func
	check func(*testing.T, *trivet.Model)
}{
	{1, dense, checkDense},
	{1, lookup, checkLookup},
	{1, outside, checkOutside},
	{2, counts, checkCounts},
}

// versionOf returns the format version that a file is marked with.
func versionOf(t *testing.T, path string) int {
	return int(binary.LittleEndian.Uint32(read(t, path)[len(container.Magic):]))
}

// forEachVersion gives test the folder of each format version that there has been.
func forEachVersion(t *testing.T, test func(t *testing.T, folder string)) {
	if *writeGolden {
		writeVersion(t)
	}
	for version := 1; version <= container.Version; version++ {
		name := fmt.Sprint("v", version)
		t.Run(name, func(t *testing.T) { test(t, testenv.Testdata(t, name)) })
	}
}

func writeVersion(t *testing.T) {
	*writeGolden = false
	folder := testenv.Testdata(t, fmt.Sprint("v", container.Version))
	require.NoError(t, os.Mkdir(folder, 0o777), "a version's files are written once")
	var functions []*te.Func
	for _, f := range goldenFunctions {
		functions = append(functions, f.build())
	}
	options := compiler.Options{Targets: []string{"cpu", "cpu:dotprod", "cpu:neon", "rocm:gfx942", "cuda:sm_90"}}
	built, err := compiler.Build(t.Context(), options, functions...)
	require.NoError(t, err)
	require.NoError(t, built.SaveToFile(filepath.Join(folder, "model.trivet"), ""))
	writeControl(t, folder)
	writeDecoder(t, folder)

	built, err = compiler.Build(t.Context(), compiler.Options{Targets: []string{"vulkan"}}, functions...)
	require.NoError(t, err)
	require.NoError(t, built.SaveToFile(filepath.Join(folder, "vulkan.trivet"), ""))

	options = compiler.Options{Targets: []string{"cpu:avx2"}, Tuning: compiler.Tuning{Budget: time.Minute, Records: filepath.Join(folder, "tuning.json")}}
	parts, err := compiler.BuildParts(t.Context(), options, dense())
	require.NoError(t, err)
	require.NoError(t, parts[0].Host.SaveToFile(filepath.Join(folder, "host.trivet"), ""))
	require.NoError(t, parts[0].Devices[0].SaveToFile(filepath.Join(folder, "kernels.cpu"), ""))
}

// forEachDevice gives test each device that the golden files have code for.
func forEachDevice(t *testing.T, test func(t *testing.T, device string)) {
	for _, device := range []string{"cpu", "rocm-emu", "cuda:0"} {
		t.Run(device, func(t *testing.T) {
			if device == "cuda:0" {
				devices, err := cuda.Devices()
				if testenv.GPU(t, err); len(devices) == 0 || !strings.HasPrefix(devices[0].Arch, "sm_90") {
					t.Skip("needs a Hopper GPU")
				}
			}
			test(t, device)
		})
	}
}

func checkGolden(t *testing.T, path, device string) {
	for _, f := range goldenFunctions {
		if f.since > versionOf(t, path) {
			continue
		}
		model, err := trivet.Open(path, trivet.WithFunction(f.build().Name()), trivet.WithDevice(device))
		require.NoError(t, err)
		f.check(t, model)
		require.NoError(t, model.Close())
	}
}

func TestGoldenModulesRun(t *testing.T) {
	forEachVersion(t, func(t *testing.T, folder string) {
		forEachDevice(t, func(t *testing.T, device string) { checkGolden(t, filepath.Join(folder, "model.trivet"), device) })
		if versionOf(t, filepath.Join(folder, "model.trivet")) > 1 { // the first release had no Vulkan
			t.Run("vulkan", func(t *testing.T) { checkGolden(t, filepath.Join(folder, "vulkan.trivet"), testenv.Vulkan(t).String()) })
		}
	})
}

func TestOnlyModulesThatNeedVersion2HaveIt(t *testing.T) {
	testenv.Program(t, "cc")
	for f, version := range map[*te.Func]int{dense(): 1, counts(): 2, collatz(): 2} {
		built, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu"}}, f)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "model.trivet")
		require.NoError(t, built.SaveToFile(path, ""))
		require.NoError(t, built.Close())
		assert.Equal(t, version, versionOf(t, path), f.Name())
	}
	built, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"vulkan:wave8"}}, dense())
	require.NoError(t, err)
	defer built.Close()
	path := filepath.Join(t.TempDir(), "vulkan.trivet")
	require.NoError(t, built.SaveToFile(path, ""))
	assert.Equal(t, 2, versionOf(t, path), "for Vulkan")
}

func TestGoldenModulesSurviveASave(t *testing.T) {
	forEachVersion(t, func(t *testing.T, folder string) {
		loaded, err := runtime.LoadFile(filepath.Join(folder, "model.trivet"), "")
		require.NoError(t, err)
		defer loaded.Close()
		assert.Contains(t, must(loaded.Source("")), "__global__")
		var saved bytes.Buffer
		require.NoError(t, loaded.SaveToBinary(&saved))
		assert.Equal(t, filepath.Base(folder), fmt.Sprint("v", saved.Bytes()[len(container.Magic)]))
		model, err := trivet.Load(saved.Bytes(), trivet.WithFunction("dense"), trivet.WithDevice("cpu"))
		require.NoError(t, err)
		defer model.Close()
		checkDense(t, model)
	})
}

func needAVX2(t *testing.T) {
	if !slices.Contains(cpu.Targets(), "cpu:avx2") {
		t.Skip("needs a processor with AVX2")
	}
}

func TestGoldenPartsRunTogether(t *testing.T) {
	needAVX2(t)
	forEachVersion(t, func(t *testing.T, folder string) {
		host, err := runtime.LoadFile(filepath.Join(folder, "host.trivet"), "")
		require.NoError(t, err)
		defer host.Close()
		kernels, err := runtime.LoadFile(filepath.Join(folder, "kernels.cpu"), "")
		require.NoError(t, err)
		require.NoError(t, host.Import(kernels))
		checkDense(t, must(trivet.FromModule(host)))
	})
}

// A later compiler may make other kernels, which old records say nothing of. It must still read and keep them.
func TestGoldenTuningRecordsAreReadAndKept(t *testing.T) {
	needAVX2(t)
	testenv.Program(t, "cc")
	forEachVersion(t, func(t *testing.T, folder string) {
		old, records := string(read(t, filepath.Join(folder, "tuning.json"))), filepath.Join(t.TempDir(), "tuning.json")
		write(t, records, old)
		options := compiler.Options{Targets: []string{"cpu:avx2"}, Tuning: compiler.Tuning{Records: records}}
		built, err := compiler.Build(t.Context(), options, dense())
		require.NoError(t, err)
		defer built.Close()
		checkDense(t, must(trivet.FromModule(built)))
		assert.Equal(t, old, string(read(t, records)))
	})
}
