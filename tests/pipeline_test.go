package tests

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

func addPipeline(schedule func(*te.Tensor) *te.Tensor) *te.Func {
	a, b := input("A", n), input("B")
	c := schedule(te.Compute("C", a.Shape(), func(i te.Expr) te.Expr { return a.At(i).Add(b.At()) }))
	d := schedule(te.Compute("D", a.Shape(), func(i te.Expr) te.Expr { return c.At(i).Add(te.Const(1)) }))
	return te.NewFunc("myadd", []*te.Tensor{a, b}, d)
}

// inBlocks is the schedule of TVM's test, and the like for a CPU.
func inBlocks(t *te.Tensor) *te.Tensor {
	return t.Schedule(te.GPU, func(s *te.Schedule) {
		block, thread := s.Split(s.Axis(0), 256)
		s.Bind(block, te.BlockX)
		s.Bind(thread, te.ThreadX)
	}).Schedule(te.CPU, func(s *te.Schedule) {
		task, lanes := s.Split(s.Axis(0), 256)
		s.Parallel(task)
		s.Vectorize(lanes)
	})
}

// sourceMarks is something that each text of a vendor's device module must hold.
var sourceMarks = map[string]map[string]string{
	"cpu":  {"c": "void "},
	"rocm": {"hip": "__attribute__((global", "llvm": "amdgpu_kernel", "asm": "s_endpgm"},
	"cuda": {"cu": "__global__"},
}

// reloads are the two ways to save a device module and load it again through the registry.
var reloads = map[string]func(t *testing.T, device *runtime.Module, format string) (loader string, arguments []any){
	"file": func(t *testing.T, device *runtime.Module, format string) (string, []any) {
		path := filepath.Join(t.TempDir(), "myadd."+format)
		require.NoError(t, device.SaveToFile(path, format))
		return "module.loadfile_" + format, []any{path, format}
	},
	"stream": func(t *testing.T, device *runtime.Module, _ string) (string, []any) {
		var stream bytes.Buffer
		require.NoError(t, device.SaveToBinary(&stream))
		return "module.loadbinary_" + device.Kind(), []any{&stream}
	},
}

// TestAddPipeline follows TVM's test of that name: the host and device modules are built apart, and the second is
// saved, loaded and imported into the first.
func TestAddPipeline(t *testing.T) { roundTrip(t, addPipeline((*te.Tensor).Materialize), 0) }

func TestAddPipelineScheduledByHand(t *testing.T) { roundTrip(t, addPipeline(inBlocks), 2) }

func roundTrip(t *testing.T, pipeline *te.Func, byHand int) {
	const length = 1027
	a := tetest.Fill(ndarray.Float32, dims(length), func(i int) float64 { return float64(i) / 4 })
	scalar := f32(nil, 0.125)
	want := tetest.Fill(ndarray.Float32, dims(length), func(i int) float64 { return float64(i)/4 + 1.125 })

	forEach(t, backends, func(t *testing.T, b backend) {
		for name, reload := range reloads {
			t.Run(name, func(t *testing.T) {
				part := b.build(t, compiler.Options{}, pipeline)
				require.Len(t, part.Devices, 1)
				device := part.Devices[0]
				require.Len(t, device.FuncNames(), 2, "C and D are a kernel each")
				require.Equal(t, byHand, countScheduled(device))
				for format, mark := range sourceMarks[b.vendor()] {
					text, err := device.Source(format)
					require.NoError(t, err)
					for _, wanted := range append(device.FuncNames(), mark) {
						require.Contains(t, text, wanted, format)
					}
				}

				loader, arguments := reload(t, device, b.format())
				loadModule, err := registry.Get(loader)
				require.NoError(t, err)
				result, err := loadModule.Call(arguments...)
				require.NoError(t, err)
				loaded, ok := result.Any().(*runtime.Module)
				require.True(t, ok)
				require.ElementsMatch(t, device.FuncNames(), loaded.FuncNames())
				require.NoError(t, device.Close())
				require.NoError(t, part.Host.Import(loaded))

				switch b.device {
				case "":
				case qemu:
					path := filepath.Join(t.TempDir(), "myadd.trivet")
					require.NoError(t, part.Host.SaveToFile(path, ""))
					call := trial.Call{Function: "myadd", Inputs: trial.Arrays{"A": a, "B": scalar}, Want: trial.Arrays{"D": want}}
					require.Equal(t, []string{""}, b.run(t, path, []trial.Call{call}))
				default:
					myadd, err := part.Host.Func("myadd")
					require.NoError(t, err)
					d := b.upload(t, f32(dims(length), make([]float64, length)...))
					_, err = myadd.Call(b.upload(t, a), b.upload(t, scalar), d)
					require.NoError(t, err)
					got, err := d.To(t.Context(), ndarray.Device{})
					require.NoError(t, err)
					testenv.CloseArrays(t, want, got, testenv.Exact)
				}
			})
		}
	})
}

func (b backend) upload(t *testing.T, array *ndarray.NDArray) *ndarray.NDArray {
	device, err := ndarray.ParseDevice(b.device)
	require.NoError(t, err)
	uploaded, err := array.To(t.Context(), device)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, uploaded.Close()) })
	return uploaded
}
