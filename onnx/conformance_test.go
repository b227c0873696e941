package onnx

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

func TestNodeCases(t *testing.T) {
	cases := generatedCases(t, "node_tests.py")
	t.Run("interpreted", func(t *testing.T) { interpret(t, cases) })
	t.Run("table", func(t *testing.T) { checkOperatorTable(t, cases) })
	t.Run("symbolic", func(t *testing.T) { interpret(t, withSymbolicSizes(t, cases)) })
}

func TestOlderOpsets(t *testing.T) {
	cases := generatedCases(t, "older_opsets.py")
	t.Run("interpreted", func(t *testing.T) { interpret(t, cases) })
}

// withSymbolicSizes imports the cases again with a symbol for each distinct extent above 1. Some operators need an
// extent to be constant, and say so; most cases must remain.
func withSymbolicSizes(t *testing.T, cases []*testCase) []*testCase {
	t.Helper()
	cases = slices.DeleteFunc(slices.Clone(cases), func(c *testCase) bool { return c.fn == nil })
	var symbolic []*testCase
	for _, original := range cases {
		c := *original
		c.importBinding(func(options ...Option) (*te.Func, error) {
			data, err := os.ReadFile(c.path)
			require.NoError(t, err)
			model, err := proto.DecodeModel(data)
			require.NoError(t, err)
			for _, in := range model.Graph.Inputs {
				for axis, dim := range in.Dims {
					if dim.Value > 1 && slices.ContainsFunc(original.fn.Inputs(), func(x *te.Tensor) bool { return x.Name() == in.Name }) {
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
