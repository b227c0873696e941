package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

const (
	// everyAction is in another order than it runs in.
	everyAction = `{settings: {type: half, lens: [8, 64], iterations: 2},
		run_op: {name: softmax, inputs: [{}, {}]},
		precompile_op: {name: softmax, fields: {axis: 1}, inputs: [{}, {}]},
		compile_op: {name: softmax, axis: 1, inputs: [{}, {}]}}`
	productSpec = `{precompile_op: {name: dot, %s inputs: [{lens: [5, 16]}, {lens: [16, 8]}, {lens: [5, 8]}]}}`
)

// The stand-in's events count one millisecond for each kernel.
func TestPrecompilePrintsAsMIGraphXDoes(t *testing.T) {
	testenv.Program(t, "clang-19", "clang")
	hiptest.Install(t, hiptest.Options{})
	assert.Regexp(t, `^gpu::code_object\[code_object=\d+,symbol_name=\w+,global=\d+,local=\d+,\] -> half_type, \{8, 64\}, \{64, 1\}: 1ms

softmax\[axis=1\]: 1ms
gpu::softmax\[axis=1\] -> half_type, \{8, 64\}, \{64, 1\}: 1ms
$`, succeed(t, "precompile", fileWith(t, "softmax.json", everyAction)))

	strided := fileWith(t, "dot.json", `{precompile_op: {name: dot, iterations: 1,
		inputs: [{lens: [20, 30], strides: [61, 2]}, {lens: [30, 21]}, {lens: [20, 21]}]}}`)
	m := decode[command.Measurement](t, succeed(t, "precompile", strided, "--target", "rocm:gfx90a", "--json"))
	assert.Equal(t, "rocm:1", m.Device, "the first device that fits")
	require.Greater(t, len(m.Launches), 1)
	assert.InDelta(t, len(m.Launches), m.MedianMS, 0, "several kernels are timed together")
}

func TestPrecompileReportsRates(t *testing.T) {
	testenv.Program(t, "cc")
	spec := fileWith(t, "dot.json", fmt.Sprintf(productSpec, ""))
	m := decode[command.Measurement](t, succeed(t, "precompile", spec, "--device", "cpu", "--json"))
	assert.EqualValues(t, 2*5*16*8, m.Flops)
	assert.EqualValues(t, 4*(5*16+16*8+5*8), m.Bytes)
	require.NotNil(t, m.Speed)
	assert.GreaterOrEqual(t, m.Runs, 100)
	assert.True(t, 0 < m.MinMS && m.MinMS <= m.MedianMS && m.MedianMS <= m.MaxMS, m.Speed)
	assert.InEpsilon(t, float64(m.Flops)/m.MedianMS/1e6, m.GFLOPS, 1e-9)
	assert.InEpsilon(t, float64(m.Bytes)/m.MedianMS/1e6, m.GBPS, 1e-9)
	assert.Equal(t, []int{40, 40}, []int{m.Check.Elements, m.Check.Of})
	require.Len(t, m.Schedules, 1)
	assert.Contains(t, string(m.Schedules[0].Schedule), "tile_m")
}

func TestPrecompileWithNoDeviceSaysThatNothingWasTimed(t *testing.T) {
	testenv.Program(t, "clang-19", "clang")
	spec := fileWith(t, "dot.json", fmt.Sprintf(productSpec, ""))
	printed := succeed(t, "precompile", spec, "--target", "rocm:gfx902")
	assert.Contains(t, printed, "nothing was timed: this machine has no device for rocm:gfx902")
	assert.Regexp(t, `VGPRs.*LDS.*VGPR spills`, printed)

	text := succeed(t, "precompile", spec, "--device", "rocm-emu:1", "--json")
	assert.NotContains(t, text, "_ms")
	m := decode[command.Measurement](t, text)
	assert.Equal(t, []string{"rocm:gfx90a", "the emulator gives no timings"}, []string{m.Target, m.NotTimed})
	assert.Equal(t, 40, m.Check.Elements)
}

func TestPrecompileRefusals(t *testing.T) {
	testenv.Program(t, "cc")
	for action, want := range map[string]string{
		`name: relu, inputs: [{lens: [0]}, {lens: [0]}]`:              "lowers to no kernel",
		`name: sofmax, inputs: [{lens: [2]}, {lens: [2]}]`:            `"softmax"`,
		`name: relu, inputs: [{lens: [2]}, {lens: [3]}]`:              "gives {type: float, lens: [2]}",
		`name: relu inputs: []`:                                       "line 1, column 29",
		`name: pointwise, fields: {lambda: "[](auto x) {return x;}"}`: "lambda holds C++ text",
	} {
		assert.Contains(t, refuse(t, "precompile", fileWith(t, "spec.json", "{precompile_op: {"+action+"}}"), "--device", "cpu"), want)
	}
	assert.Contains(t, refuse(t, "precompile", testenv.Testdata(t, "onnx", "resnet_tiny", "model.onnx")), "trivet bench times models")
}

func TestAnExhaustiveSearchIsKeptForOtherCommands(t *testing.T) {
	testenv.Program(t, "cc")
	records := filepath.Join(t.TempDir(), "records.json")
	flags := []string{"--target", "cpu:portable", "--tune-records", records}
	exhaustive := fileWith(t, "dot.json", fmt.Sprintf(productSpec, "exhaustive: true,"))
	found := decode[command.Measurement](t, succeed(t, append([]string{"precompile", exhaustive, "--json"}, flags...)...)).Schedules[0]
	require.Greater(t, found.Candidates, 1)
	assert.Equal(t, found.Candidates, found.Tried)

	var progress strings.Builder
	plain := fileWith(t, "dot.json", fmt.Sprintf(productSpec, ""))
	require.Zero(t, execute(t.Context(), append([]string{"compile", plain, "-o", plain + ".trivet"}, flags...), &progress, &progress))
	assert.Contains(t, progress.String(), "cpu:portable: tuned 1 of 1 kernel")
	assert.Contains(t, refuse(t, "compile", plain, "-o", plain+".trivet", "--tune-records", records+"x"), "read tuning records")
}
