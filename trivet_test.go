package trivet_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/plantest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

type arrays = map[string]*ndarray.NDArray

// turns is the number of steps that reverse, in each chain that these tests make.
const turns = 3

func open(t testing.TB, path string, options ...trivet.Option) *trivet.Model {
	t.Helper()
	model, err := trivet.Open(path, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// checkChain may be called from any goroutine.
func checkChain(t testing.TB, model *trivet.Model, scale float32, start, n int) bool {
	t.Helper()
	x := plantest.Ramp(t, start, n)
	outputs, err := model.Run(t.Context(), arrays{"x": x})
	return assert.NoError(t, err) && assert.Equal(t, plantest.WantChain(plantest.Floats(t, x), scale, turns), plantest.Floats(t, outputs["y"]))
}

func TestEveryWayIn(t *testing.T) {
	path := plantest.File(t, 2, plantest.Chain(turns))
	for name, open := range map[string]func() (*trivet.Model, error){
		"Open": func() (*trivet.Model, error) {
			return trivet.Open(path, trivet.WithDevice("cpu"), trivet.WithThreads(1), nil)
		},
		"Load": func() (*trivet.Model, error) {
			data := read(t, path)
			defer clear(data)
			return trivet.Load(data)
		},
		"OpenFS":     func() (*trivet.Model, error) { return trivet.OpenFS(fstest.MapFS{"m": {Data: read(t, path)}}, "m") },
		"FromModule": func() (*trivet.Model, error) { return trivet.FromModule(plantest.Module(t, 2, plantest.Chain(turns))) },
	} {
		t.Run(name, func(t *testing.T) {
			model, err := open()
			require.NoError(t, err)
			checkChain(t, model, 2, 0, 1027)
			require.NoError(t, model.Close())
			require.NoError(t, model.Close())
			_, err = model.Run(t.Context(), arrays{"x": plantest.Ramp(t, 0, 1)})
			assert.ErrorIs(t, err, runtime.ErrClosed)
			assert.Equal(t, "float32[n]", model.Inputs()[0].Type())
			assert.Equal(t, []string{"y", "cpu", plantest.Target}, []string{model.Outputs()[0].Name, model.Device().String(), model.Target()})
		})
	}
}

func TestWhatCannotBeOpenedIsNamed(t *testing.T) {
	path := plantest.File(t, 2, plantest.Chain(turns), plantest.Gather())
	cut := filepath.Join(t.TempDir(), "cut.trivet")
	require.NoError(t, os.WriteFile(cut, read(t, path)[:3000], 0o666))
	chain := trivet.WithFunction("chain")
	for _, c := range []struct {
		path    string
		options []trivet.Option
		want    string
	}{
		{"absent.trivet", nil, "open absent.trivet: " + syscall.ENOENT.Error()},
		{t.TempDir(), nil, "is a directory"},
		{"testdata/onnx/resnet_tiny/model.onnx", nil, "trivet compile makes a module from a model"},
		{cut, nil, "cut short or damaged: it has 3000 of"},
		{path, nil, `has the functions ["chain" "gather"]: name one`},
		{path, []trivet.Option{trivet.WithFunction("gathre")}, `did you mean "gather"`},
		{path, []trivet.Option{chain, trivet.WithThreads(-1)}, "-1 threads"},
		{path, []trivet.Option{chain, trivet.WithDevice("gpu")}, "want cpu, rocm:N, cuda:N, vulkan:N or rocm-emu"},
		{path, []trivet.Option{chain, trivet.WithDevice("cuda:0")}, "compile it with --target cuda"},
	} {
		model, err := trivet.Open(c.path, c.options...)
		assert.ErrorContains(t, err, c.want)
		assert.NoError(t, model.Close(), "a Close deferred before the error is checked")
	}
	module, err := runtime.LoadFile("absent.trivet", "")
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.NoError(t, module.Close())
}

func TestWrongNamesAreNamed(t *testing.T) {
	model := open(t, plantest.File(t, 2, plantest.Gather()))
	x, index, y := plantest.Ramp(t, 0, 2), plantest.Array(t, []int64{1, 0}, 2), plantest.Ramp(t, 0, 2)
	for want, c := range map[string]struct{ inputs, outputs arrays }{
		`input "index" is missing: want int64[n]`:          {arrays{"x": x}, arrays{"y": y}},
		`input "x" is missing`:                             {arrays{"x": nil, "index": index}, arrays{"y": y}},
		`there is no input "indx" (did you mean "index"?)`: {arrays{"x": x, "indx": index}, arrays{"y": y}},
		`there is no input "more"`:                         {arrays{"x": x, "index": index, "more": x}, arrays{"y": y}},
		`output "y" is missing`:                            {arrays{"x": x, "index": index}, nil},
	} {
		assert.ErrorContains(t, model.RunInto(t.Context(), c.inputs, c.outputs), want)
	}
	require.NoError(t, model.RunInto(t.Context(), arrays{"x": x, "index": index}, arrays{"y": y}))
	assert.Equal(t, []float32{1, 0}, plantest.Floats(t, y))
}

func TestRunIntoAllocatesTheSameAtAnySize(t *testing.T) {
	const most = 8
	for _, steps := range []int{1, 101} {
		model := open(t, plantest.File(t, 2, plantest.Chain(steps)), trivet.WithThreads(2))
		inputs, outputs := arrays{"x": plantest.Ramp(t, 0, 1000*steps)}, arrays{"y": plantest.Ramp(t, 0, 1000*steps)}
		allocations := testing.AllocsPerRun(20, func() { require.NoError(t, model.RunInto(t.Context(), inputs, outputs)) })
		t.Logf("%d steps: %v allocations", steps, allocations)
		assert.LessOrEqual(t, int(allocations), most)
	}
}
