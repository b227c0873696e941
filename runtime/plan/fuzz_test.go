package plan_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/safepack"
	"github.com/trivet/trivet/internal/testing/plantest"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
)

func FuzzLoad(f *testing.F) {
	f.Add(saved(f, plantest.Host(f, plantest.Target, 2, plantest.Chain(2), plantest.Outside())))
	f.Fuzz(func(t *testing.T, data []byte) {
		if module, err := runtime.LoadBinary("trivet", bytes.NewReader(data)); err == nil {
			require.NotEmpty(t, saved(t, module))
			require.NoError(t, module.Close())
		}
	})
}

// FuzzPlan reaches what checksums keep FuzzLoad from: a plan that is wrong in a file that is whole.
func FuzzPlan(f *testing.F) {
	for _, function := range []program.Function{plantest.Chain(1), plantest.Gather(), plantest.Outside()} {
		seed, err := safepack.Marshal(program.Plan{Target: plantest.Target, Functions: []program.Function{function}})
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoded program.Plan
		if safepack.Unmarshal(data, &decoded) != nil {
			return
		}
		module, err := plan.New(decoded, [][]byte{{0}})
		if err != nil {
			return
		}
		defer module.Close()
		targets, err := plan.Describe(module)
		require.NoError(t, err)
		require.Len(t, targets[0].Functions, len(decoded.Functions))
		_, err = module.Source("")
		require.NoError(t, err)
	})
}
