package onnx

import (
	"flag"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/testing/testenv"
)

var chains = flag.Int("chains", 24, "how many random graphs of operators to draw")

func TestDrawnChains(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	folder := *caseFolder
	if folder == "" {
		folder = t.TempDir()
		runScript(t, "chains.py", nil, folder, strconv.Itoa(testenv.Seed(t)), strconv.Itoa(*chains))
	}
	cases := casesIn(t, folder)
	for _, c := range cases {
		assert.NoError(t, c.refusal, c.name)
	}
	inParallel(t, "interpreted", func(t *testing.T) { interpret(t, sampleOf(cases, 1)) })
	inParallel(t, "compiled", func(t *testing.T) { compileAndCheck(t, cases, 1) })
	inParallel(t, "emulated", func(t *testing.T) { emulateAndCheck(t, cases, 4) })
}
