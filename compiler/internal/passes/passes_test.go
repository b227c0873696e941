package passes_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
)

var draws = flag.Int("draws", 12, "how many functions of each family the property test draws")

func TestEachPassKeepsTheResults(t *testing.T) {
	first := testenv.Seed(t)
	for _, family := range tetest.Families() {
		for seed := first; seed < first+testenv.Draws(*draws); seed++ {
			t.Run(fmt.Sprint(family, "_", seed), func(t *testing.T) {
				t.Parallel()
				drawn := tetest.Draw(family, seed)
				written := tetest.Node(drawn.Func)
				checked, err := passes.Check(written)
				require.NoError(t, err, written)
				fused := passes.Fuse(checked)
				laidOut := passes.Layout(fused)
				stages := []struct {
					name      string
					fn        *ir.Func
					tolerance testenv.Tolerance
				}{
					{"check", checked, testenv.Exact},
					{"fuse", fused, drawn.Tolerance},
					{"unread", passes.DropUnread(fused), drawn.Tolerance},
					{"twins", passes.Twins(fused), drawn.Tolerance},
					{"pools", passes.SeparatePools(fused), drawn.Tolerance},
					{"layout", laidOut, drawn.Tolerance},
					{"factor", passes.FactorRows(laidOut), drawn.Tolerance},
					{"narrow", passes.Narrow(laidOut, ndarray.Float16), testenv.BFloat16},
					{"narrow around weights", passes.NarrowAroundWeights(laidOut, ndarray.Float16), testenv.BFloat16},
				}
				for _, inputs := range drawn.Inputs {
					want, err := interp.Eval(t.Context(), written, inputs, written.Outputs)
					require.NoError(t, err, written)
					for _, stage := range stages {
						got, err := interp.Eval(t.Context(), stage.fn, inputs, stage.fn.Outputs)
						require.NoError(t, err, "after %s:\n%v", stage.name, stage.fn)
						for i := range want {
							require.NoError(t, testenv.CompareArrays(want[i], got[i], stage.tolerance), "%v\nafter %s:\n%v", written, stage.name, stage.fn)
						}
					}
				}
			})
		}
	}
}
