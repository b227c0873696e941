package compiler

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/runtime/rocm"
	_ "github.com/trivet/trivet/runtime/rocm/emulator"
	"github.com/trivet/trivet/te"
)

var gpuDraws = flag.Int("gpu-draws", 2, "problems to draw for each family of kernels and each target")

func TestDrawnSchedulesOnTheCPU(t *testing.T) {
	for _, name := range cpu.Targets() {
		checkDraws(t, name, "cpu", 2)
	}
}

func TestDrawnSchedulesOnAMD(t *testing.T) {
	devices, err := rocm.Devices()
	testenv.GPU(t, err)
	checkDraws(t, "rocm:"+devices[0].Arch, "rocm:0", 3)
}

func TestDrawnSchedulesOnTheEmulator(t *testing.T) {
	for id, processor := range isatest.Processors {
		checkDraws(t, "rocm:"+processor, fmt.Sprint("rocm-emu:", id), 1)
	}
}

// The emulator runs only processors with matrix cores, but they can run the schedules of those without.
func TestPlainSchedulesOnTheEmulator(t *testing.T) {
	plain := targetNamed(t, "rocm:gfx90c")
	plain.Name, plain.GPU.Arch = "rocm:gfx90a", "gfx90a"
	eachDraw(t, "plain", func(t *testing.T, d *draw) { d.check(t, plain, "rocm-emu:1") })
	narrow := targetNamed(t, "rocm:gfx1030")
	narrow.Name, narrow.GPU.Arch = "rocm:gfx1100", "gfx1100"
	eachDraw(t, "plain32", func(t *testing.T, d *draw) { d.check(t, narrow, "rocm-emu:2") })
}

func TestDrawnSchedulesOnNVIDIA(t *testing.T) {
	devices, err := cuda.Devices()
	testenv.GPU(t, err)
	checkDraws(t, "cuda:"+devices[0].Arch, "cuda:0", 3)
}

// With few compute units, small problems get a kernel for each range of sizes, and blocks that take many tiles.
func TestMisjudgedSizesOnNVIDIA(t *testing.T) {
	devices, err := cuda.Devices()
	testenv.GPU(t, err)
	small := targetNamed(t, "cuda:"+devices[0].Arch)
	small.GPU.Units = 2
	eachDraw(t, "small", func(t *testing.T, d *draw) {
		d.scale, d.misjudged = 3, true
		d.check(t, small, "cuda:0")
	})
}

// Hopper runs the instructions of earlier GPUs too, so it can check their schedules.
func TestEarlierSchedulesOnHopper(t *testing.T) {
	devices, err := cuda.Devices()
	testenv.GPU(t, err)
	if devices[0].Arch != "sm_90" {
		t.Skip("needs a Hopper GPU")
	}
	for _, name := range []string{"cuda:sm_89", "cuda:sm_80", "cuda:sm_75"} {
		earlier := targetNamed(t, name)
		earlier.Name, earlier.GPU.Arch = "cuda:sm_90", "sm_90a"
		eachDraw(t, name, func(t *testing.T, d *draw) { d.check(t, earlier, "cuda:0") })
	}
}

func TestDrawnSchedulesCompileWithoutAGPU(t *testing.T) {
	names := []string{"cuda:sm_90", "cuda:sm_80", "cuda:sm_90", "rocm:gfx1030", "cuda:sm_90", "cuda:sm_75"}
	eachDraw(t, "compile_only", func(t *testing.T, d *draw) {
		d.scale = 2
		d.build(t, targetNamed(t, names[d.IntN(len(names))]), d.family(d))
	})
}

func targetNamed(t *testing.T, name string) target.Target {
	t.Helper()
	targets, err := target.Parse([]string{name}, nil)
	require.NoError(t, err)
	if _, err := toolchain.Version(t.Context(), targets[0]); err != nil {
		testenv.Missing(t, "%v", err)
	}
	return targets[0]
}

func checkDraws(t *testing.T, name, device string, scale int) {
	eachDraw(t, name, func(t *testing.T, d *draw) {
		d.scale = scale
		d.check(t, targetNamed(t, name), device)
	})
}

func eachDraw(t *testing.T, label string, test func(*testing.T, *draw)) {
	first := testenv.Seed(t)
	for name, family := range families {
		for i := first; i < first+testenv.Draws(*gpuDraws); i++ {
			title := fmt.Sprintf("%s/%s/%d", label, name, i)
			if !testenv.Sampled(title, 4) {
				continue
			}
			t.Run(title, func(t *testing.T) {
				t.Parallel()
				test(t, &draw{Rand: seeded(title), family: family, scale: 1, sizes: map[string]int{}})
			})
		}
	}
}

// drawSchedule first draws a kind of schedule, so that a kind with few members is not missed.
func drawSchedule(random *rand.Rand, candidates []schedule.Schedule) schedule.Schedule {
	var kinds [5][]schedule.Schedule
	for _, s := range candidates {
		kind := map[bool]int{true: 2}[s.TMA] + map[bool]int{true: 1}[s.Split > 1]
		if s.RowThreads > 0 && s.TileN > 0 { // a few rows times narrow weights
			kind = len(kinds) - 1
		}
		kinds[kind] = append(kinds[kind], s)
	}
	for {
		if kind := kinds[random.IntN(len(kinds))]; len(kind) > 0 {
			return kind[random.IntN(len(kind))]
		}
	}
}

// build compiles a function with a schedule drawn for each tensor.
func (d *draw) build(t *testing.T, to target.Target, y *te.Tensor) (*te.Func, *runtime.Module) {
	t.Helper()
	f := te.NewFunc("f", d.inputs, y).Typical(d.typical())
	fn, err := (*ir.Handle)(f).Func()
	require.NoError(t, err)
	if to.Kind == target.CPU {
		d.precision = ""
	}
	b := &build{Options: Options{Precision: d.precision}, outcomes: map[outcomeKey]*ir.Func{}}
	fn, err = b.transform(t.Context(), to, fn, false)
	require.NoError(t, err)
	t.Logf("precision %q, sizes %v\n%v", d.precision, d.sizes, fn)

	b.choose = func(l lowering) schedule.Schedule {
		s := drawSchedule(d.Rand, l.candidates)
		t.Logf("%s: %+v", l.tensor.Name, s)
		return s
	}
	j := b.newJob(to)
	require.NoError(t, b.lower(t.Context(), j, fn))
	j.units = j.backend.units(j.assembly.Kernels)
	for i := 0; d.edit != nil && i < len(j.units); i++ {
		j.units[i].source = d.edit(j.units[i].source)
	}
	part, err := b.finish(t.Context(), j)
	require.NoError(t, err)
	for _, device := range part.Devices {
		require.NoError(t, part.Host.Import(device))
	}
	t.Cleanup(func() { require.NoError(t, part.Host.Close()) })
	return f, part.Host
}

// check compares a drawn problem with the interpreter, and looks at the bytes around each array afterwards.
func (d *draw) check(t *testing.T, to target.Target, device string) {
	f, module := d.build(t, to, d.family(d))
	if strings.HasPrefix(device, "rocm-emu") { // a machine with a real GPU need not have LLVM's tools
		isatest.CheckModule(t, module)
	}
	byName := map[string]*ndarray.NDArray{}
	for i, input := range d.inputs {
		byName[input.Name()] = d.arrays[i]
	}
	wanted, err := f.Eval(t.Context(), byName)
	require.NoError(t, err)
	want := wanted[f.Outputs()[0].Name()]

	function, err := plan.Find(module, "f", device)
	require.NoError(t, err)
	inputs := ir.Map(d.arrays, func(a *ndarray.NDArray) *ndarray.NDArray {
		guarded := guardedOn(t, function.Device(), a)
		require.NoError(t, ndarray.Copy(t.Context(), guarded, a))
		return guarded
	})
	output := guardedOn(t, function.Device(), want)
	require.NoError(t, function.Run(t.Context(), inputs, []*ndarray.NDArray{output}))
	got, err := output.To(t.Context(), ndarray.Device{})
	require.NoError(t, err)
	testenv.CloseArrays(t, want, got, d.tolerance())
}

// guardedOn returns an array shaped like another and full of NaN, between bytes that must not change.
func guardedOn(t *testing.T, device ndarray.Device, like *ndarray.NDArray) *ndarray.NDArray {
	t.Helper()
	const guard = 4096
	poison := bytes.Repeat([]byte{0xff}, like.ByteSize()+2*guard)
	filled, err := ndarray.FromSlice(poison, len(poison))
	require.NoError(t, err)
	whole, err := filled.To(t.Context(), device)
	require.NoError(t, err)
	view, err := whole.View(guard, like.DType(), like.Shape()...)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, ndarray.Copy(context.Background(), filled, whole))
		around := slices.Concat(poison[:guard], poison[len(poison)-guard:])
		require.Equal(t, 2*guard, bytes.Count(around, []byte{0xff}), "bytes outside an array were written")
		require.NoError(t, view.Close())
		require.NoError(t, whole.Close())
	})
	return view
}

func (d *draw) tolerance() testenv.Tolerance {
	switch {
	case d.dtype == ndarray.Int32:
		return testenv.Exact
	case d.precision == "bf16" || d.cpuPrecision == "bf16" || d.dtype == ndarray.BFloat16:
		return testenv.BFloat16
	case d.precision == "f16" || d.precision == "tf32" || d.dtype == ndarray.Float16:
		return testenv.Float16
	case d.dtype.IsInt():
		return testenv.Exact
	case d.dtype == ndarray.Float64:
		return testenv.Float64
	}
	return testenv.Float32
}
