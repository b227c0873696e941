package tests

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

var draws = flag.Int("draws", 3, "how many functions of each family each backend gets")

// interpreted returns the subject whose calls must give what the interpreter does.
func interpreted(t *testing.T, fn *te.Func, tolerance testenv.Tolerance, inputs ...tetest.Arrays) subject {
	s := subject{fn: fn}
	for _, arrays := range inputs {
		want, err := fn.Eval(t.Context(), arrays)
		require.NoError(t, err, fn)
		s.calls = append(s.calls, trial.Call{Inputs: arrays, Want: want, Tolerance: tolerance})
	}
	return s
}

// firstSeed gives each backend other functions: they share most of the compiler, so together they cover more of it.
func (b backend) firstSeed(t *testing.T) int {
	const seedsEach = 1000
	return testenv.Seed(t) + seedsEach*slices.Index(slices.Concat(backends, extensions), b)
}

func (b backend) draw(t *testing.T, families []string, count int, atLeast testenv.Tolerance) (subjects []subject) {
	first := b.firstSeed(t)
	for _, family := range families {
		for seed := first; seed < first+count; seed++ {
			drawn := tetest.Draw(family, seed)
			subjects = append(subjects, interpreted(t, drawn.Func, max(drawn.Tolerance, atLeast), drawn.Inputs...))
		}
	}
	return subjects
}

func TestDrawnFunctions(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) {
		b.checkAll(t, compiler.Options{}, b.draw(t, shareOf(b, append(tetest.Families(), tetest.Flows)), testenv.Draws(*draws), 0)...)
	})
}

func TestDrawnQuantisedFunctions(t *testing.T) {
	forEach(t, someOf(t, extensions), func(t *testing.T, b backend) {
		b.checkAll(t, compiler.Options{}, b.draw(t, []string{"quantised"}, testenv.Draws(2**draws), 0)...)
	})
}
