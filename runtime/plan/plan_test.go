package plan_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/testing/plantest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/runtime/registry"
)

func function(t testing.TB, module *runtime.Module, name string) packed.Func {
	t.Helper()
	f, err := module.Func(name)
	require.NoError(t, err)
	return f
}

func checkChain(t *testing.T, module *runtime.Module, scale float32, turns, n int) {
	t.Helper()
	x, y := plantest.Ramp(t, 3, n), plantest.Ramp(t, 0, n)
	_, err := function(t, module, "chain").Call(x, y)
	require.NoError(t, err)
	require.Equal(t, plantest.WantChain(plantest.Floats(t, x), scale, turns), plantest.Floats(t, y))
}

func saved(t testing.TB, module *runtime.Module) []byte {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, module.SaveToBinary(&out))
	return out.Bytes()
}

func register(t testing.TB, name string, f any) {
	t.Helper()
	require.NoError(t, registry.Override(name, f))
	t.Cleanup(func() { registry.Remove(name) })
}

func TestOneModuleServesEverySize(t *testing.T) {
	module := plantest.Module(t, 2, plantest.Chain(5))
	for _, n := range []int{1027, 0, 1, 100_000, 256, 1027} {
		checkChain(t, module, 2, 5, n)
	}
	for n := range 200 { // more sizes than are remembered
		checkChain(t, module, 2, 5, n%150)
	}
}

func TestHostImportsAReloadedDeviceModule(t *testing.T) {
	host := plantest.Host(t, plantest.Target, 3, plantest.Chain(1))
	defer host.Close()
	_, err := function(t, host, "chain").Call(plantest.Ramp(t, 0, 1), plantest.Ramp(t, 0, 1))
	require.ErrorContains(t, err, `no imported module holds kernel "affine"`)

	path := filepath.Join(t.TempDir(), "kernels.cpu")
	require.NoError(t, plantest.Device(t).SaveToFile(path, ""))
	device, err := runtime.LoadFile(path, "")
	require.NoError(t, err)
	require.NoError(t, host.Import(device))
	checkChain(t, host, 3, 1, 1027)
	source, err := device.Source("")
	require.NoError(t, err)
	assert.Contains(t, source, "void affine(")

	require.NoError(t, device.Close())
	_, err = function(t, host, "chain").Call(plantest.Ramp(t, 0, 1027), plantest.Ramp(t, 0, 1027))
	assert.ErrorIs(t, err, runtime.ErrClosed)
}

func TestAHostSavedAloneTakesItsKernelsLater(t *testing.T) {
	stream := saved(t, plantest.Host(t, plantest.Target, 3, plantest.Chain(2)))
	loaded, err := runtime.LoadBinary("plan", bytes.NewReader(stream))
	require.NoError(t, err)
	defer loaded.Close()
	require.NoError(t, loaded.Import(plantest.Device(t)))
	checkChain(t, loaded, 3, 2, 300)
}

func TestALoadedModuleSavesTheSameBytes(t *testing.T) {
	path := plantest.File(t, 2, plantest.Chain(3), plantest.Gather(), plantest.Outside())
	first, err := os.ReadFile(path)
	require.NoError(t, err)
	loaded, err := runtime.LoadFile(path, "")
	require.NoError(t, err)
	defer loaded.Close()
	checkChain(t, loaded, 2, 3, 1000)
	assert.Equal(t, first, saved(t, loaded))
	assert.ErrorContains(t, loaded.SaveToFile(path, "so"), "can only save to format=trivet")

	stream := bytes.NewReader(slices.Concat(first, first, []byte("rest")))
	for range 2 {
		module, err := runtime.LoadBinary(loaded.Kind(), stream)
		require.NoError(t, err)
		require.NoError(t, module.Close())
	}
	assert.Equal(t, len("rest"), stream.Len())
}

func TestTargetsShareConstantsAndOnlyTheChosenIsRead(t *testing.T) {
	weights := bytes.Repeat([]byte{0, 0, 0, 0x40}, 1<<18) // 2.0
	foreign := bytes.Repeat([]byte("foreign!"), 100)
	host := func(target string, constants ...[]byte) *runtime.Module {
		module, err := plan.New(program.Plan{Target: target, Functions: []program.Function{plantest.Chain(1)}}, constants)
		require.NoError(t, err)
		return module
	}
	portable := host(plantest.Target, weights)
	require.NoError(t, portable.Import(plantest.Device(t)))
	module, err := plan.Bundle(host("cpu:future", slices.Clone(weights), foreign), portable)
	require.NoError(t, err)
	defer module.Close()
	file := saved(t, module)
	assert.Less(t, len(file), len(weights)*3/2)

	file[bytes.Index(file, foreign)] ^= 1
	f, closer, err := plan.Open(container.FromBytes(file), "", "")
	require.NoError(t, err)
	defer closer.Close()
	assert.Equal(t, plantest.Target, f.Target())
	outputs := make([]*ndarray.NDArray, 1)
	require.NoError(t, f.Run(t.Context(), []*ndarray.NDArray{plantest.Ramp(t, 1, 2)}, outputs))
	assert.Equal(t, []float32{5, 3}, plantest.Floats(t, outputs[0]))
	_, err = runtime.LoadBinary("trivet", bytes.NewReader(file))
	assert.ErrorContains(t, err, "checksum")
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	code := plantest.Code(t)
	code.Library, code.Source = code.Library[:64], "" // never run, and short enough to try every byte
	device, err := cpu.NewModule(code)
	require.NoError(t, err)
	host := plantest.Host(t, plantest.Target, 2, plantest.Chain(1))
	require.NoError(t, host.Import(device))
	file := saved(t, host)
	load := func(data []byte) error {
		module, err := runtime.LoadBinary("trivet", bytes.NewReader(data))
		if err == nil {
			err = module.Close()
		}
		return err
	}
	require.NoError(t, load(file))
	for i := range file {
		if i > 0 {
			require.ErrorContains(t, load(file[:i]), "cut short", "cut at %d", i)
		}
		changed := slices.Clone(file)
		changed[i] ^= 1 << (i % 8)
		require.Error(t, load(changed), "byte %d", i)
	}
	_, _, err = plan.Open(container.FromBytes(append(file, 0)), "", "")
	assert.ErrorContains(t, err, "damaged")
}

func TestWrongArgumentsAreNamed(t *testing.T) {
	gather := function(t, plantest.Module(t, 1, plantest.Gather()), "gather")
	x, y, index := plantest.Ramp(t, 0, 3), plantest.Ramp(t, 0, 3), plantest.Array(t, []int64{2, 0, 1}, 3)
	closed, err := ndarray.FromAddress(ndarray.Device{}, 0, nil, ndarray.Float32, 0)
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	for want, args := range map[string][]any{
		`call gather: want 3 arguments, the inputs ["x" "index"] and then the outputs ["y"], got 2`:  {x, index},
		`argument 1: want an array, got an integer (7)`:                                              {x, 7, y},
		`input "index" has dtype float32: want int64[n]`:                                             {x, x, y},
		`input "x" has shape [1 3], of rank 2: want rank 1`:                                          {plantest.Array(t, make([]float32, 3), 1, 3), index, y},
		`input "index" has shape [3]: want int64[n], so axis 0 must be 4, as axis 0 of input "x" is`: {plantest.Ramp(t, 0, 4), index, y},
		`output "y" has shape [2]`:                                                                   {x, index, plantest.Ramp(t, 0, 2)},
		`output "y" shares memory with input "x"`:                                                    {x, index, x},
		`input "x": array is closed`:                                                                 {closed, index, y},
		`call gather: an index of x is out of range`:                                                 {x, plantest.Array(t, []int64{0, 3, 0}, 3), y},
	} {
		_, err := gather.Call(args...)
		assert.ErrorContains(t, err, want)
	}
	_, err = gather.Call(x, index, y)
	require.NoError(t, err, "errors leave the function usable")
	assert.Equal(t, []float32{2, 0, 1}, plantest.Floats(t, y))
}

func TestSizesThatCannotBeServedAreRefused(t *testing.T) {
	code := plantest.Chain(1)
	code.Inputs[0].Shape = append(code.Inputs[0].Shape, program.Size(len(code.Sizes)))
	code.Sizes = append(code.Sizes, program.SizeOp{Code: program.SizeConst}) // x is n by 0, so any n is cheap to pass
	f, err := plan.Find(plantest.Module(t, 1, code), "", "cpu")
	require.NoError(t, err)
	for n, want := range map[int]string{
		plantest.Limit:     "n is too large (with n = 1099511627776)",
		plantest.Limit - 1: "more than this machine's memory",
	} {
		x := plantest.Array(t, []float32{}, n, 0)
		assert.ErrorContains(t, f.Run(t.Context(), []*ndarray.NDArray{x}, make([]*ndarray.NDArray, 1)), want)
	}
}

func TestCodeThatIsNotForThisMachineIsRefused(t *testing.T) {
	for _, c := range []struct{ target, device, want string }{
		{"cpu:future", "", "holds code for [cpu:future], and this"},
		{"cuda:sm_90", "", "this machine has no such device"},
		{"cuda:sm_90", "cpu", "none for cpu: compile it with --target cpu"},
		{"rocm:gfx942", "rocm-emu", `import _ "github.com/trivet/trivet/runtime/rocm/emulator"`},
		{plantest.Target, "cuad:0", `did you mean "cuda"`},
	} {
		_, err := plan.Find(plantest.Host(t, c.target, 1, plantest.Chain(1)), "", c.device)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestExterns(t *testing.T) {
	module := plantest.Module(t, 4, plantest.Outside(), plantest.Calls("tvm.contrib.miopen.conv2d.forward", 1))
	_, err := plan.Find(module, "outside", "")
	require.ErrorIs(t, err, registry.ErrNotFound)
	require.ErrorContains(t, err, plantest.Extern)
	_, err = plan.Find(module, "calls", "")
	require.ErrorContains(t, err, `"tvm.contrib.miopen.conv2d.forward", which is not registered: import _ "github.com/trivet/trivet/contrib/miopen"`)
	targets, err := plan.Describe(module)
	require.NoError(t, err)
	assert.Equal(t, []string{plantest.Extern, "tvm.contrib.miopen.conv2d.forward"}, targets[0].Needs)

	var fail func() error
	var kept *ndarray.NDArray
	register(t, plantest.Extern, func(in, scale *ndarray.NDArray, n int, half float32, text string, out *ndarray.NDArray) error {
		if kept = in; fail != nil {
			return fail()
		}
		assert.Equal(t, []any{[]int{n}, 0, "text"}, []any{in.Shape(), scale.Rank(), text})
		for i, value := range plantest.Floats(t, in) {
			plantest.Floats(t, out)[i] = value*plantest.Floats(t, scale)[0] + half*float32(i)
		}
		return nil
	})
	outside := function(t, module, "outside")
	for _, n := range []int{3, 0, 5000, 3} { // the scratch memory moves between the two runs of 3
		y := plantest.Ramp(t, 0, n)
		_, err = outside.Call(plantest.Ramp(t, 0, n), y)
		require.NoError(t, err)
		for i, value := range plantest.Floats(t, y) {
			require.Equal(t, float32(4*i)+float32(n-1-i)/2, value)
		}
	}

	cause := errors.New("no luck")
	fail = func() error { return cause }
	_, err = outside.Call(plantest.Ramp(t, 0, 3), plantest.Ramp(t, 0, 3))
	assert.ErrorIs(t, err, cause)
	fail = func() error { panic("boom") }
	_, err = outside.Call(plantest.Ramp(t, 0, 3), plantest.Ramp(t, 0, 3))
	assert.EqualError(t, err, "call outside: extern plantest.extern: panic: boom")

	require.NoError(t, module.Close())
	_, err = kept.Bytes()
	assert.ErrorIs(t, err, ndarray.ErrClosed, "an array that an extern keeps does not dangle")
}

func TestProfileAndTime(t *testing.T) {
	f, err := plan.Find(plantest.Module(t, 1, plantest.Chain(1)), "", "")
	require.NoError(t, err)
	inputs := []*ndarray.NDArray{plantest.Ramp(t, 0, 1000)}
	profile, err := f.Profile(t.Context(), inputs, 3)
	require.NoError(t, err)
	require.Len(t, profile, 2)
	assert.Positive(t, profile[1].Time)
	profile[1].Time = 0
	assert.Equal(t, plan.StepProfile{Name: "reverse", Sources: []string{"reversed"}, Flops: 1000, Bytes: 4000}, profile[1])

	outputs := make([]*ndarray.NDArray, 1)
	timing, err := f.Time(t.Context(), inputs, outputs, runtime.TimeOptions{Repeat: 3, Number: 5})
	require.NoError(t, err)
	assert.Len(t, timing.Samples, 3)
	assert.Positive(t, timing.Min())
	assert.Equal(t, float32(1000), plantest.Floats(t, outputs[0])[0])
}

func BenchmarkExternStep(b *testing.B) {
	const steps = 100
	register(b, "plantest.nothing", func(context.Context, *ndarray.NDArray, *ndarray.NDArray) error { return nil })
	calls := function(b, plantest.Module(b, 1, plantest.Calls("plantest.nothing", steps)), "calls")
	args := []packed.Value{packed.Array(plantest.Ramp(b, 0, 8)), packed.Array(plantest.Ramp(b, 0, 8))}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := calls.Invoke(b.Context(), args); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*steps), "ns/step")
}

// BenchmarkExternBetweenKernels includes leaving the task loop and entering it again.
func BenchmarkExternBetweenKernels(b *testing.B) {
	register(b, plantest.Extern, func(context.Context, []packed.Value) (packed.Value, error) { return packed.Value{}, nil })
	module := plantest.Module(b, 1, plantest.Outside(), plantest.Chain(1))
	args := []packed.Value{packed.Array(plantest.Ramp(b, 0, 8)), packed.Array(plantest.Ramp(b, 0, 8))}
	for name, f := range map[string]packed.Func{"with": function(b, module, "outside"), "without": function(b, module, "chain")} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := f.Invoke(context.Background(), args); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
