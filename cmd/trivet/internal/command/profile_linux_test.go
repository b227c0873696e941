package command

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/opspec"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

func TestEachKernelIsHeldToTheNearerPeak(t *testing.T) {
	profile := newProfile([]plan.StepProfile{
		{Name: "product", Sources: strings.Fields("a b c d e f g h"), Time: 2 * time.Millisecond, Flops: 160e6, Bytes: 2e6},
		{Name: "cached", Sources: []string{"line\nbreak"}, Time: 20 * time.Microsecond, Flops: 1e5, Bytes: 5e5},
		{Name: "streamed", Time: 1980 * time.Microsecond, Bytes: 99e5},
	}, Peak{GFLOPS: 100, Method: "a loop", Copies: []Copy{{1 << 18, 50}, {1 << 20, 10}}})

	var printed strings.Builder
	require.NoError(t, profile.print(&printed))
	var rows []string
	for line := range strings.Lines(printed.String()) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	assert.Equal(t, []string{
		"kernel ms share GFLOP/s GB/s of peak sources",
		"product 2.0000 50.0% 80.0 1.0 80% compute a, b, c, d, e, f, and 2 more",
		`cached 0.0200 0.5% 5.0 25.0 50% memory "line\nbreak"`,
		"streamed 1.9800 49.5% 0.0 5.0 50% memory",
		"3 steps 4.0000",
		"",
		"measured peak: 100 GFLOP/s in a loop",
		"copies: 50 GB/s over 256 KiB, 10 GB/s over 1.0 MiB",
		"",
	}, rows)
}

func compileHere(t *testing.T, fn *te.Func) Compiled {
	testenv.Program(t, "cc")
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}}, fn)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	return Compiled{Module: module}
}

func TestWinogradsStagesKeepTheirSourcesAndCountTheirOwnWork(t *testing.T) {
	const side, channels, tiles = 32, 64, 8 * 8
	ones := func(shape ...int) *ndarray.NDArray {
		return tetest.Fill(ndarray.Float32, shape, func(int) float64 { return 1 })
	}
	x := te.Placeholder("x", ndarray.Float32, te.Dims(1, side, side, channels)...)
	same := ops.ConvOptions{Window: ops.Window{Before: []int{1, 1}, After: []int{1, 1}}}
	sums := ops.Conv(ops.Transpose(x, 0, 3, 1, 2), te.Constant("w", ones(channels, channels, 3, 3)), same).Named("layer")
	f, err := plan.Find(compileHere(t, te.NewFunc("f", []*te.Tensor{x}, ops.Transpose(ops.Map(ops.Relu, sums), 0, 2, 3, 1))).Module, "", "cpu")
	require.NoError(t, err)
	steps, err := f.Profile(t.Context(), []*ndarray.NDArray{ones(1, side, side, channels)}, 1)
	require.NoError(t, err)
	require.Len(t, steps, 3)
	for _, step := range steps {
		assert.Contains(t, step.Sources, "layer", step.Name)
	}
	// F(4, 3) has 36 products for a tile of 16 results. It transforms them back in 10 lines of 13 operations.
	assert.EqualValues(t, 2*36*tiles*channels*channels, steps[1].Flops)
	assert.EqualValues(t, (10*13+16)*tiles*channels, steps[2].Flops)
}

func TestAWrongResultIsNotTimed(t *testing.T) {
	action := func(name string) *opspec.Action {
		spec, err := opspec.Read(strings.NewReader("{settings: {lens: [9]}, precompile_op: {name: " + name + ", inputs: [{}, {}]}}"))
		require.NoError(t, err)
		return spec.Actions[0]
	}
	compiled := compileHere(t, action("abs").Func)
	compiled.Action = action("relu")
	_, err := compiled.Measure(t.Context(), "cpu")
	assert.ErrorContains(t, err, "the result differs from the interpreter's")
}
