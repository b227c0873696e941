package onnx

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"

	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestNodeCases(t *testing.T) {
	t.Parallel()
	cases := generatedCases(t, "node_tests.py")
	inParallel(t, "interpreted", func(t *testing.T) { interpret(t, cases) })
	inParallel(t, "compiled", func(t *testing.T) { compileAndCheck(t, cases, 6) })
	inParallel(t, "emulated", func(t *testing.T) { emulateAndCheck(t, cases, 24) })
	inParallel(t, "table", func(t *testing.T) { checkOperatorTable(t, cases) })
	inParallel(t, "damaged", func(t *testing.T) { checkDamagedCases(t, cases) })
	inParallel(t, "bound", func(t *testing.T) {
		bound := withShapesBound(t, cases)
		interpret(t, bound)
		checkDamagedCases(t, bound)
		compileAndCheck(t, bound, 12)
	})
	inParallel(t, "symbolic", func(t *testing.T) {
		symbolic := withSymbolicSizes(t, cases)
		interpret(t, symbolic)
		compileAndCheck(t, symbolic, 19)
	})
}

func TestOlderOpsets(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cases := generatedCases(t, "older_opsets.py")
	interpret(t, cases)
}

func TestAttributeSweeps(t *testing.T) {
	t.Parallel()
	cases := generatedCases(t, "sweeps.py")
	requireImported(t, cases)
	inParallel(t, "compiled", func(t *testing.T) { compileAndCheck(t, cases, 4) })
	inParallel(t, "emulated", func(t *testing.T) { emulateAndCheck(t, cases, 13) })
}

func inParallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func TestQuantisedOperators(t *testing.T) {
	cases := generatedCases(t, "quantised.py", "ml_dtypes")
	requireImported(t, cases)
	t.Run("interpreted", func(t *testing.T) { interpret(t, cases) })
	t.Run("compiled", func(t *testing.T) { compileAndCheck(t, cases, 4) })
	t.Run("emulated", func(t *testing.T) { emulateAndCheck(t, cases, 16) })
	t.Run("damaged", func(t *testing.T) { checkDamagedCases(t, cases) })
	t.Run("complete", func(t *testing.T) {
		if *caseFilter != "" || *caseFolder != "" || isShortRun() {
			t.Skip("it needs every case")
		}
		for name := range microsoftOperators {
			if _, isFused := fusedOperators[name]; isFused {
				continue
			}
			isCase := func(c *testCase) bool { return c.operator == microsoftDomain+"."+name }
			_, isRecurrent := quantizedRecurrentOperators[name] // in TestControlFlow
			require.True(t, isRecurrent || slices.ContainsFunc(cases, isCase), name)
		}
	})
}

func TestControlFlow(t *testing.T) {
	t.Parallel()
	cases := generatedCases(t, "control.py")
	requireImported(t, cases)
	inParallel(t, "interpreted", func(t *testing.T) { interpret(t, cases) })
	inParallel(t, "compiled", func(t *testing.T) { compileAndCheck(t, cases, 1) })
	inParallel(t, "emulated", func(t *testing.T) { emulateAndCheck(t, cases, 3) })
	inParallel(t, "damaged", func(t *testing.T) { checkDamagedCases(t, cases) })
}

func TestSizesFromData(t *testing.T) {
	t.Parallel()
	cases := generatedCases(t, "from_data.py", "ml_dtypes")
	requireImported(t, cases)
	inParallel(t, "interpreted", func(t *testing.T) { interpret(t, cases) })
	inParallel(t, "compiled", func(t *testing.T) { compileAndCheck(t, cases, 2) })
	inParallel(t, "emulated", func(t *testing.T) { emulateAndCheck(t, cases, 6) })
}

func TestFusedOperators(t *testing.T) {
	t.Parallel()
	cases := generatedCases(t, "fused.py", "ml_dtypes")
	requireImported(t, cases)
	t.Run("interpreted", func(t *testing.T) { interpret(t, cases) })
	t.Run("compiled", func(t *testing.T) { compileAndCheck(t, cases, 6) })
	t.Run("emulated", func(t *testing.T) { emulateAndCheck(t, cases, 20) })
	t.Run("damaged", func(t *testing.T) { checkDamagedCases(t, cases) })
	t.Run("complete", func(t *testing.T) {
		if *caseFilter != "" || *caseFolder != "" || isShortRun() {
			t.Skip("it needs every case")
		}
		for name := range fusedOperators {
			require.True(t, slices.ContainsFunc(cases, func(c *testCase) bool { return strings.HasPrefix(c.name, name+"_") }), name)
		}
	})
}

func requireImported(t *testing.T, cases []*testCase) {
	t.Helper()
	for _, c := range cases {
		require.NoError(t, c.refusal, c.name)
	}
}

// withShapesBound imports the cases whose results have sizes from data again, with their lists as constants, as most models have them.
func withShapesBound(t *testing.T, cases []*testCase) (bound []*testCase) {
	isOpen := func(y *te.Tensor) bool {
		_, constant := product(y.Shape()).Int()
		return !constant
	}
	for _, original := range cases {
		if original.fn == nil || !slices.ContainsFunc(original.fn.Outputs(), isOpen) {
			continue
		}
		c, lists := *original, []Option{}
		for name, array := range c.sets[0].inputs {
			if len(array.Shape()) <= 1 {
				lists = append(lists, WithConstant(name, array))
			}
		}
		c.importBinding(func(options ...Option) (*te.Func, error) { return ReadFile(c.path, slices.Concat(lists, options)...) })
		require.NoError(t, c.refusal, c.name)
		bound = append(bound, &c)
	}
	return bound
}

// withSymbolicSizes imports the cases again with a symbol for each distinct extent above 1. Some operators need an
// extent to be constant, and say so; most cases must remain.
func withSymbolicSizes(t *testing.T, cases []*testCase) []*testCase {
	t.Helper()
	cases = slices.DeleteFunc(slices.Clone(cases), func(c *testCase) bool {
		// Spelled out, LinearAttention stretches axes such as n4 // 4, which only a constant 1 may do.
		return c.fn == nil || c.isExpanded() && strings.HasPrefix(c.name, "linear_attention")
	})
	var symbolic []*testCase
	for _, original := range cases {
		c := *original
		c.importBinding(func(options ...Option) (*te.Func, error) {
			model := c.decode(t)
			for _, in := range model.Graph.Inputs {
				for axis, dim := range in.Dims {
					if dim.Value > 1 && !original.isBound(in.Name) {
						in.Dims[axis] = proto.Dim{Value: -1, Symbol: fmt.Sprint("n", dim.Value)}
					}
				}
			}
			return convertModel(model, nil, options)
		})
		require.NotErrorIs(t, c.refusal, errInternal, c.name)
		if c.fn != nil {
			symbolic = append(symbolic, &c)
		}
	}
	require.GreaterOrEqual(t, len(symbolic), len(cases)*9/10)
	return symbolic
}
