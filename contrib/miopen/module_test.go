//go:build cgo && linux

package miopen

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/contrib/internal/conv/convtest"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
)

func forAMD(t testing.TB) compiler.Options {
	testenv.Program(t, "clang-19")
	return compiler.Options{Targets: []string{"rocm:gfx942", "rocm:gfx90a"}}
}

// savedVariable tells a second process where the first saved its module.
const savedVariable = "TRIVET_TEST_SAVED_MODULE"

func TestSavedModuleRunsInANewProcess(t *testing.T) {
	if dir := os.Getenv(savedVariable); dir != "" {
		runSaved(t, dir)
		return
	}
	c, dir := convtest.Named(convtest.Cases(t), "grouped"), t.TempDir()
	biases := []float32{-4, -3, -2, -1, 0, 1, 2, 3, 4}
	array, err := ndarray.FromSlice(biases, len(biases))
	require.NoError(t, err)
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"), te.Const(c.X[1]), te.Size("h"), te.Size("w"))
	sums, bias := Conv2DForward(x, te.Constant("w", c.Array(t, "w", ndarray.Float32)), Options(c.Options)), te.Constant("bias", array)
	y := te.Compute("y", sums.Shape(), func(n, k, i, j te.Expr) te.Expr {
		return sums.At(n, k, i, j).Add(bias.At(k)).Max(te.Const(0))
	})
	module, err := compiler.Build(t.Context(), forAMD(t), te.NewFunc("layer", []*te.Tensor{x}, y))
	require.NoError(t, err)
	defer module.Close()
	require.NoError(t, module.SaveToFile(filepath.Join(dir, "layer.trivet"), ""))
	require.NoError(t, serialize.SaveArray(filepath.Join(dir, "x.npy"), c.Array(t, "x", ndarray.Float32)))

	second := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	second.Env = append(os.Environ(), savedVariable+"="+dir)
	output, err := second.CombinedOutput()
	require.NoError(t, err, "%s", output)

	want, err := c.Array(t, "y", ndarray.Float64).Cast(ndarray.Float32) // a copy
	require.NoError(t, err)
	values, err := ndarray.Data[float32](want)
	require.NoError(t, err)
	for i := range values {
		values[i] = max(values[i]+biases[i/(want.Dim(2)*want.Dim(3))%len(biases)], 0)
	}
	got, err := serialize.LoadArray(filepath.Join(dir, "y.npy"))
	require.NoError(t, err)
	testenv.CloseArrays(t, want, got, testenv.Float32)
}

func runSaved(t *testing.T, dir string) {
	hip := hiptest.Install(t, hiptest.Options{})
	inputs, err := serialize.LoadArrays(filepath.Join(dir, "x.npy"))
	require.NoError(t, err)
	open := func() (*trivet.Model, error) {
		return trivet.Open(filepath.Join(dir, "layer.trivet"), trivet.WithDevice("rocm:1"))
	}

	t.Setenv(library.Variable, filepath.Join(dir, "absent.so"))
	_, err = open()
	require.ErrorContains(t, err, "load MIOpen: it is not installed, or TRIVET_MIOPEN must give its path")

	const forward = "tvm.contrib.miopen.conv2d.forward"
	own := registry.Lookup(forward)
	require.NoError(t, registry.Override(forward, func() {}))
	model, err := open()
	require.NoError(t, err, "a function that overrides MIOpen's needs no library")
	require.NoError(t, model.Close())
	require.NoError(t, registry.Override(forward, own))

	s := installOver(t, hip)
	model, err = open()
	require.NoError(t, err)
	for range 3 {
		outputs, err := model.Run(t.Context(), inputs)
		require.NoError(t, err)
		require.NoError(t, serialize.SaveArray(filepath.Join(dir, "y.npy"), outputs["y"]))
	}
	assert.Equal(t, 1, s.count("Searches"))
	require.NoError(t, model.Close())
	assert.Zero(t, s.count("Handles"))
}

func TestResNet(t *testing.T) {
	s := install(t)
	convtest.ResNet(t, Library(), forAMD(t).Targets[0])
	assert.Positive(t, s.count("Searches"))
}

// BenchmarkStep gives all that a model adds to each call of the library, which here returns at once.
func BenchmarkStep(b *testing.B) {
	const steps = 1000
	s := install(b)
	x := te.Placeholder("x", ndarray.Float32, te.Dims(1, 1, 1, 1)...)
	y := x
	for range steps {
		y = Conv2DForward(y, x, Options{})
	}
	model := convtest.Model(b, forAMD(b), te.NewFunc("chain", []*te.Tensor{x}, y))
	array, err := ndarray.New(ndarray.Float32, 1, 1, 1, 1)
	require.NoError(b, err)
	inputs := map[string]*ndarray.NDArray{"x": array}
	outputs, err := model.Run(b.Context(), inputs)
	require.NoError(b, err)
	s.variable("Idle").Store(1)
	defer s.variable("Idle").Store(0)
	best := time.Hour
	for b.Loop() {
		start := time.Now()
		require.NoError(b, model.RunInto(b.Context(), inputs, outputs))
		best = min(best, time.Since(start))
	}
	b.ReportMetric(float64(best.Nanoseconds())/steps, "best-ns/step")
}
