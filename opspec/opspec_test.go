package opspec

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/trivet/trivet/te"

	"github.com/trivet/trivet/internal/testing/testenv"
)

func read(t *testing.T, text string) *Spec {
	t.Helper()
	spec, err := Read(strings.NewReader(text))
	require.NoError(t, err, text)
	return spec
}

func precompile(action string) string {
	return "{settings: {lens: [2, 3]}, precompile_op: {" + action + "}}"
}

// The fields' order and defaults are those of MIGraphX's operators.
func TestOperatorsPrintAsInMIGraphX(t *testing.T) {
	const image, filter = "{lens: [1, 1, 4, 4]}", "{lens: [1, 1, 1, 1]}"
	for action, want := range map[string]string{
		"name: add, inputs: [{}, {}, {}]":                                     "add",
		"name: leaky_relu, inputs: [{}, {}]":                                  "leaky_relu[alpha=0.01]",
		"name: convert, inputs: [{}, {type: half}]":                           "convert[target_type=1]",
		`name: "gpu::prelayernorm", inputs: [{}, {}]`:                         "gpu::prelayernorm[epsilon=1e-12]",
		"name: argmax, inputs: [{}, {type: int64_t, lens: [1, 3]}]":           "argmax[axis=0,select_last_index=0]",
		"name: reduce_sum, fields: {axes: [1]}, inputs: [{}, {lens: [2, 1]}]": "reduce_sum[axes={1}]",

		"name: convolution, inputs: [" + image + "," + filter + "," + image + "]": "convolution[padding={0, 0},stride={1, 1},dilation={1, 1},group=1,padding_mode=0]",
		"name: pooling, fields: {mode: 1}, inputs: [" + image + "," + image + "]": "pooling[mode=max,padding={0, 0},padding_mode=0,stride={1, 1}," +
			"lengths={1, 1},dilations={1, 1},ceil_mode=0,count_include_pad=0,lp_order=2,dyn_global=0]",
	} {
		assert.Equal(t, want, read(t, precompile(action)).Actions[0].Operator)
	}
}

func TestActionsAndSettings(t *testing.T) {
	spec := read(t, `{
		run_op: {name: softmax, fields: {axis: 0}, inputs: [{}, {strides: [1, 8]}]}, // out of order
		settings: {iterations: 7, type: half_type, lens: [8, 64]},
		"precompile_op": {"name": "relu", "inputs": [{}, {}], "exhaustive": true, "iterations": 3},
		compile_op: {name: layernorm, epsilon: 1e-5, global: 1024, local: 64, inputs: [{}, {}]}}`)
	var got []Action
	for _, a := range spec.Actions {
		require.Equal(t, string(a.Kind), a.Func.Name())
		got = append(got, Action{Kind: a.Kind, Operator: a.Operator, Output: a.Output, Iterations: a.Iterations, Exhaustive: a.Exhaustive})
	}
	require.Equal(t, []Action{
		{Kind: CompileOp, Operator: "layernorm[epsilon=1e-05]", Output: "half_type, {8, 64}, {64, 1}", Iterations: 7},
		{Kind: PrecompileOp, Operator: "relu", Output: "half_type, {8, 64}, {64, 1}", Iterations: 3, Exhaustive: true},
		{Kind: RunOp, Operator: "gpu::softmax[axis=0]", Output: "half_type, {8, 64}, {1, 8}", Iterations: 7},
	}, got)
	require.Equal(t, []string{
		"line 5, column 48: global is ignored: the schedule decides the launch sizes",
		"line 5, column 62: local is ignored: the schedule decides the launch sizes",
	}, spec.Warnings)

	alone := read(t, precompile("name: relu, inputs: [{}, {}]")).Actions[0]
	require.Equal(t, "main", alone.Func.Name())
	require.Equal(t, 100, alone.Iterations)
}

func TestUnknownFieldsAreWarnings(t *testing.T) {
	spec := read(t, "{settings: {lens: [2], iteration: 1},\nrun_op: {name: elu, fields: {alfa: 2}, alpha: 2, inputs: [{}, {stride: [1]}]}}")
	require.Equal(t, []string{
		`line 2, column 64: a shape has no field "stride" (did you mean "strides"?), so it is ignored`,
		`line 2, column 30: elu has no field "alfa" (there are: alpha), so it is ignored`,
		`line 2, column 40: alpha is ignored here: it belongs in fields`,
		`line 1, column 24: settings has no field "iteration" (did you mean "iterations"?), so it is ignored`,
	}, spec.Warnings)
}

var mistakes = map[string]string{
	"":                           "line 1, column 1: expected a value, but the spec ends",
	"{a: 1\n  b: 2}":             `line 2, column 3: expected ',' or '}', found 'b'`,
	"# é\r\n{\"é\": [1,]}":       "line 2, column 9: remove the comma before ']'",
	"{a: gpu::gemm}":             `line 1, column 8: expected ',' or '}', found ':': a name with "::" needs double quotes`,
	"{a: “b”}":                   "plain double quotes",
	"/* no */ {}":                "comments start with # or //",
	"{a: \"b\n\"}":               "line 1, column 5: the string does not end",
	"{a: 1, a: 2}":               `line 1, column 8: the key "a" appears twice`,
	"{a: 1e999}":                 "too large",
	"{} {}":                      "column 4: expected the end of the spec",
	"[]":                         "a spec must be an object, not a list",
	"{settings: {}}":             "the spec has no action",
	"{precompile: {}}":           `unknown action "precompile" (did you mean "precompile_op"?)`,
	"{run_op: {name: relu}}":     "the action has no inputs",
	strings.Repeat("[", 10000):   "nest more than 32 deep",
	strings.Repeat(" ", 1<<20+1): "longer than the limit",
	"{run_op: {name: relu, inputs: [{}, {}]}}": "the shape has no lens",

	`{compile_op: {name: pointwise, lambda: "[](auto x) { return x; }"}}`: "column 32: lambda holds C++ text",
	`{compile_op: {name: reduce_sum, reduction: "op::sum{}"}}`:            "reduction holds C++ text",
	`{compile_op: {name: simple_reduce}}`:                                 "simple_reduce is defined by C++ text",

	precompile("inputs: [{}, {}]"):                                            "no name of an operator",
	precompile("name: sofmax, inputs: [{}, {}]"):                              `unknown operator "sofmax" (did you mean "softmax"?)`,
	precompile("name: add, inputs: [{}, {}]"):                                 "add takes 2 operands and then its output, but inputs has 2 shapes",
	precompile("name: add, inputs: [{}, {lens: [4]}, {}]"):                    "add does not fit its inputs",
	precompile("name: dot, inputs: [{}, {lens: [3, 5]}, {}]"):                 "dot gives {type: float, lens: [2, 5]}, not {type: float, lens: [2, 3]}",
	precompile("name: argmax, inputs: [{}, {lens: [1, 3]}]"):                  "argmax gives {type: int64_t, lens: [1, 3]}",
	precompile("name: relu, inputs: [{type: int8}, {type: flaot}]"):           `unknown type "flaot" (did you mean "float"?)`,
	precompile("name: relu, inputs: [{strides: [1]}, {}]"):                    "2 lens and 1 strides",
	precompile("name: relu, inputs: [{}, {strides: [0, 1]}]"):                 "make its elements overlap",
	precompile("name: relu, inputs: [{lens: [-1]}, {}]"):                      "lens must be at least 0",
	precompile("name: relu, inputs: [{lens: [1.5]}, {}]"):                     "lens takes whole numbers",
	precompile("name: relu, inputs: [{lens: [4294967296, 4294967296]}, {}]"):  "past the limit",
	precompile("name: relu, iterations: 0, inputs: [{}, {}]"):                 "iterations must be at least 1",
	precompile("name: relu, exhaustive: yes, inputs: [{}, {}]"):               "exhaustive must be true or false",
	precompile("name: softmax, fields: {axis: 2}, inputs: [{}, {}]"):          "axis 2 is out of range",
	precompile("name: reduce_max, fields: {axes: [1, -1]}, inputs: [{}, {}]"): "names axis 1 twice",
	precompile("name: pooling, fields: {mode: min}, inputs: [{}, {}]"):        "mode must be one of average, max, lpnorm",
	precompile("name: pad, fields: {pads: [1]}, inputs: [{}, {}]"):            "pads has 1 entries, and needs 4",
}

func TestNullIsAnErrorWhereverItStands(t *testing.T) {
	for _, entries := range []string{
		"fields: {axis: null}, inputs: [{}, {}]", "fields: null, inputs: [{}, {}]", "iterations: null, inputs: [{}, {}]",
		"inputs: [{type: null}, {}]", "inputs: [{lens: [null]}, {}]", "inputs: [null, {}]", "unknown: null, inputs: [{}, {}]",
	} {
		text := precompile("name: softmax, " + entries)
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, fmt.Sprintf("column %d: a spec cannot hold null", 1+strings.Index(text, "null")), text)
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want, "%.100s", text)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const text = "# a comment\n{precompile_op: {name: relu, // another\n inputs: [{lens: [2]},\u00a0{lens: [2]}]}}\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "relu.json")
	for _, saved := range []string{"\ufeff" + text, wide, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), "# caf\xe9\n" + text} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		spec, err := ReadFile(path)
		require.NoError(t, err, saved)
		require.Equal(t, "float_type, {2}, {1}", spec.Actions[0].Output)
	}
	_, err = ReadFile(path + ".absent")
	require.ErrorIs(t, err, os.ErrNotExist)
}

func FuzzRead(f *testing.F) {
	specs, _ := operatorCases(f)
	for _, text := range specs {
		f.Add(text)
	}
	for text := range mistakes {
		f.Add(text[:min(len(text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) { refusedOrRuns(t, text) })
}

func TestAwkwardNumbersAreRefusedOrRun(t *testing.T) {
	testenv.Slow(t)
	specs, _ := operatorCases(t)
	for _, text := range specs {
		for _, at := range regexp.MustCompile(`\b\d+\b`).FindAllStringIndex(text, -1) {
			for _, number := range []string{"0", "-1", "1", "9", "1e12", "[]"} {
				refusedOrRuns(t, text[:at[0]]+number+text[at[1]:])
			}
		}
		refusedOrRuns(t, regexp.MustCompile(`lens: \[.*?\]`).ReplaceAllString(text, "lens: []"))
		for _, element := range elementTypes {
			refusedOrRuns(t, strings.Replace(text, "{lens", "{type: "+element.name+"_type, lens", 1))
		}
	}
}

func refusedOrRuns(t *testing.T, text string) {
	spec, err := Read(strings.NewReader(text))
	if err != nil {
		require.Regexp(t, `^line \d+, column \d+: |^the spec is longer`, err.Error())
		return
	}
	for _, action := range spec.Actions {
		require.NoError(t, action.Func.Err(), text)
		if slices.ContainsFunc(slices.Concat(action.Func.Inputs(), action.Func.Outputs()), isLarge) {
			continue
		}
		inputs, err := action.RandomInputs()
		require.NoError(t, err, text)
		_, err = action.Func.Eval(t.Context(), inputs)
		assert.NoError(t, err, text)
	}
}

func isLarge(t *te.Tensor) bool {
	elements := 1
	for _, length := range lensOf(t) {
		elements *= max(length, 1)
	}
	return elements > 500
}
