package compiler

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/tune"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/runtime/rocm"
	"github.com/trivet/trivet/te"
)

// twinLayers has two layers that differ only in their weights.
func twinLayers() *te.Func {
	layer := func(x *te.Tensor, period int) *te.Tensor {
		w := tetest.Fill(ndarray.Float32, []int{32, 24}, func(i int) float64 { return float64(i%period - 3) })
		return ops.Map(ops.Relu, ops.MatMul(x, te.Constant("w", w)))
	}
	shape := te.Shape{te.Size("n"), te.Const(32)}
	x, other := te.Placeholder("x", ndarray.Float32, shape...), te.Placeholder("other", ndarray.Float32, shape...)
	return te.NewFunc("twins", []*te.Tensor{x, other}, layer(x, 7).Named("first"), layer(other, 5).Named("second")).Typical(map[string]int{"n": 20})
}

// buildTuned returns the bytes of the module and the schedules chosen, after checking it on a device unless that is "".
func buildTuned(t *testing.T, target, device string, tuning Tuning) (saved []byte, choices []Choice) {
	t.Helper()
	targetNamed(t, target)
	tuning.Report = func(c Choice) { choices = append(choices, c) }
	fn := twinLayers()
	module, err := Build(t.Context(), Options{Targets: []string{target}, Tuning: tuning}, fn)
	require.NoError(t, err)
	defer func() { require.NoError(t, module.Close()) }()
	isatest.CheckModule(t, module)
	if device != "" {
		x := tetest.Fill(ndarray.Float32, []int{13, 32}, func(i int) float64 { return float64(i%11) / 4 })
		want, err := fn.Eval(t.Context(), tetest.Arrays{"x": x, "other": x})
		require.NoError(t, err)
		f, err := plan.Find(module, "", device)
		require.NoError(t, err)
		got := make([]*ndarray.NDArray, 2)
		require.NoError(t, f.Run(t.Context(), []*ndarray.NDArray{x, x}, got))
		testenv.CloseArrays(t, want["first"], got[0], testenv.Exact)
		testenv.CloseArrays(t, want["second"], got[1], testenv.Exact)
	}
	path := filepath.Join(t.TempDir(), "tuned.trivet")
	require.NoError(t, module.SaveToFile(path, ""))
	saved, err = os.ReadFile(path)
	require.NoError(t, err)
	return saved, choices
}

func TestTuningOnTheCPU(t *testing.T) {
	path, progress := filepath.Join(t.TempDir(), "records.json"), [2]int{}
	tuned, choices := buildTuned(t, "cpu:portable", "cpu", Tuning{Records: path, Budget: time.Hour, Progress: func(done, total int) { progress = [2]int{done, total} }})
	require.Len(t, choices, 1, "the layers share a kernel")
	c := choices[0]
	require.Greater(t, c.Candidates, 1)
	assert.Empty(t, c.Problems)
	assert.Equal(t, [2]int{c.Candidates, c.Candidates}, progress)
	assert.Equal(t, c.Candidates, c.Tried)
	assert.NotEmpty(t, c.Device)
	assert.True(t, 0 < c.Time && c.Time <= c.Untuned, "%v, and %v untuned", c.Time, c.Untuned)

	again, _ := buildTuned(t, "cpu:portable", "", Tuning{Records: path, Budget: time.Hour, Progress: func(int, int) { t.Error("nothing is left to search") }})
	assert.True(t, bytes.Equal(tuned, again), "the same records give the same module")
}

func TestRecordsOfAGPUAreFollowedWithoutIt(t *testing.T) {
	testenv.Slow(t)
	const name = "rocm:gfx90a"
	target, path := targetNamed(t, name), filepath.Join(t.TempDir(), "records.json")
	if !t.Run("an interrupted search", func(t *testing.T) {
		standIn := hiptest.Install(t, hiptest.Options{})
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		_, err := Build(ctx, Options{Targets: []string{name}, Tuning: Tuning{Records: path, Budget: time.Hour, Progress: func(done, _ int) {
			if done == 2 {
				interrupt()
			}
		}}}, twinLayers())
		require.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, standIn.Live()["memory"]+standIn.Live()["module"])
	}) {
		return
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("the search was skipped")
	}
	require.NoError(t, err)

	// The stand-in's clock finds all candidates equal, so this makes another the winner.
	u := &tuner{tasks: map[taskKey]*tune.Task{}}
	tasks, err := u.gather(t.Context(), &build{funcs: []*ir.Func{tetest.Node(twinLayers())}, outcomes: map[outcomeKey]*ir.Func{}}, target, ndarray.Device{})
	require.NoError(t, err)
	usual, other := tasks[0].Candidates[0].String(), tasks[0].Candidates[1].String()
	require.Contains(t, string(text), usual)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(text, []byte(usual), []byte(other)), 0o600))

	untuned, _ := buildTuned(t, name, "", Tuning{})
	tuned, choices := buildTuned(t, name, "rocm-emu:1", Tuning{Records: path})
	assert.False(t, bytes.Equal(untuned, tuned))
	assert.Equal(t, other, choices[0].Schedule)
	assert.Equal(t, "Stand-in 1", choices[0].Device)
	assert.Equal(t, 2, choices[0].Tried)
}

func TestKernelsAreTunedAtSizesThatCanRun(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Size("batch"), te.Size("length"), te.Const(8))
	bits := func(shape ...int) *te.Tensor {
		return te.Constant("bits", tetest.Fill(ndarray.Float32, shape, func(i int) float64 { return float64(i % 2) }))
	}
	positions := bits(20, 8) // fewer than the usual typical length
	placed := te.Compute("placed", x.Shape(), func(b, i, j te.Expr) te.Expr { return x.At(b, i, j).Add(positions.At(i, j)) })
	tried := 0
	module, err := Build(t.Context(), Options{Targets: []string{targetNamed(t, "cpu:portable").Name}, Tuning: Tuning{Budget: time.Hour, Report: func(c Choice) {
		assert.Empty(t, c.Problems)
		tried += c.Tried
	}}}, te.NewFunc("f", []*te.Tensor{x}, ops.MatMul(placed, bits(8, 4))).Typical(map[string]int{"batch": 2}))
	require.NoError(t, err)
	require.NoError(t, module.Close())
	assert.Positive(t, tried)
}

func TestADecoderIsTunedWithAMaskAsLongAsItsTokens(t *testing.T) {
	fn, err := onnx.ReadFile(testenv.Testdata(t, "onnx", "decoders", "llama_optimum", "model.onnx"))
	require.NoError(t, err)
	funcs, err := nodesOf([]*te.Func{fn})
	require.NoError(t, err)
	checked, err := passes.Check(funcs[0])
	require.NoError(t, err)
	for _, g := range checked.Guards {
		assert.NotZero(t, checked.Estimate(g.Holds), g.Message)
	}
}

func TestASearchRepeatsNoWarning(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(512, 512)...)
	paths := te.Compute("paths", x.Shape(), func(i, j te.Expr) te.Expr {
		return te.Max(te.Dims(512), func(k te.Expr) te.Expr { return x.At(i, k).Add(x.At(k, j)) })
	})
	var warnings []string
	options := Options{Targets: []string{"vulkan:wave32"}, Tuning: Tuning{Budget: time.Nanosecond}, Warn: func(message string) { warnings = append(warnings, message) }}
	_, err := BuildParts(t.Context(), options, te.NewFunc("f", []*te.Tensor{x}, paths))
	require.NoError(t, err)
	assert.Len(t, warnings, 1)
}

func TestTheEmulatorIsNeverTunedOn(t *testing.T) {
	if _, err := rocm.Devices(); err == nil {
		t.Skip("needs a machine with no AMD GPU")
	}
	_, choices := buildTuned(t, "rocm:gfx90a", "", Tuning{Budget: time.Hour})
	assert.Zero(t, choices[0].Tried)
	assert.ErrorContains(t, errors.Join(choices[0].Problems...), "no device here would run this target")
}

func TestTheRigRefusesWrongResults(t *testing.T) {
	const length = 100
	x := te.Placeholder("x", ndarray.Float32, te.Const(length))
	rig, err := tune.NewRig(t.Context(), tetest.Node(te.NewFunc("f", []*te.Tensor{x}, ops.Map(te.Expr.Neg, x))), ndarray.Device{}, 1e-4)
	require.NoError(t, err)
	defer func() { require.NoError(t, rig.Close()) }()

	var spoil func(y []float32)
	written := 0
	registry.MustRegister(t.Name(), func(x, y *ndarray.NDArray) {
		from, _ := ndarray.Data[float32](x)
		to, _ := ndarray.Data[float32](y)
		for i := range written {
			to[i] = -from[i]
		}
		spoil(to)
	})
	defer registry.Remove(t.Name())
	module, err := Build(t.Context(), Options{Targets: []string{targetNamed(t, "cpu:portable").Name}},
		te.NewFunc("f", []*te.Tensor{x}, te.Extern(t.Name(), x.DType(), x.Shape(), x)))
	require.NoError(t, err)
	defer module.Close()
	f, err := plan.Find(module, "", "cpu")
	require.NoError(t, err)

	written, spoil = length, func([]float32) {}
	require.NoError(t, rig.Check(t.Context(), f))
	written = length - 1
	assert.ErrorContains(t, rig.Check(t.Context(), f), "element 99 is NaN", "what an earlier candidate wrote is gone")
	written, spoil = length, func(y []float32) { y[40] += 0.001 }
	assert.ErrorContains(t, rig.Check(t.Context(), f), "its result is wrong: element 40")
	spoil = func(y []float32) { unsafe.Slice(&y[0], length+1)[length] = 0 }
	assert.ErrorContains(t, rig.Check(t.Context(), f), "writes outside its output")
}
