package opspec

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

// operatorCases returns the specs of testdata/operators.txt, and what each computes in Python.
func operatorCases(t testing.TB) (specs, expressions []string) {
	text, err := os.ReadFile("testdata/operators.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if action, expression, ok := strings.Cut(line, " => "); ok {
			specs = append(specs, "{settings: {lens: [3, 4, 5]}, precompile_op: {"+action+"}}")
			expressions = append(expressions, expression)
		}
	}
	return specs, expressions
}

func TestEveryOperatorHasACase(t *testing.T) {
	specs, _ := operatorCases(t)
	untested := maps.Clone(operators())
	for _, name := range regexp.MustCompile(`name: (?:"gpu::)?(\w+)`).FindAllStringSubmatch(strings.Join(specs, ""), -1) {
		delete(untested, name[1])
	}
	require.Empty(t, slices.Sorted(maps.Keys(untested)))
}

func TestOperatorsAgreeWithNumPyAndONNXRuntime(t *testing.T) {
	python := testenv.Python(t, "numpy", "onnx", "onnxruntime")
	specs, expressions := operatorCases(t)
	operands, got := map[string]*ndarray.NDArray{}, make([]*ndarray.NDArray, len(specs))
	for i, text := range specs {
		spec, err := Read(strings.NewReader(text))
		require.NoError(t, err, text)
		require.Empty(t, spec.Warnings, text)
		inputs, err := spec.Actions[0].RandomInputs()
		require.NoError(t, err, text)
		outputs, err := spec.Actions[0].Func.Eval(t.Context(), inputs)
		require.NoError(t, err, text)
		require.NotContains(t, outputs["y"].String(), "NaN", "random inputs keep to the domain: %s", text)
		for name, array := range inputs {
			operands[fmt.Sprint(i, ".", name)] = array
		}
		got[i] = outputs["y"]
	}

	in, out := filepath.Join(t.TempDir(), "in.npz"), filepath.Join(t.TempDir(), "out.npz")
	require.NoError(t, serialize.SaveArrays(in, operands))
	oracle := exec.CommandContext(t.Context(), python, "testdata/oracle.py", in, out)
	oracle.Stdin = strings.NewReader(strings.Join(expressions, ""))
	printed, err := oracle.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	want, err := serialize.LoadArrays(out)
	require.NoError(t, err)
	for i, text := range specs {
		assert.NoError(t, testenv.CompareArrays(want[strconv.Itoa(i)], got[i], testenv.Float32), text)
	}
}
