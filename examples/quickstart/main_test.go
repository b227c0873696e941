package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestQuickstart(t *testing.T) {
	testenv.Program(t, "cc")
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Regexp(t, `(?s)compiled conv2d \+ bias \+ ReLU for cpu.*matches plain Go.*GFLOP/s`, out.String())
}

func TestTheCheckNoticesAWrongResult(t *testing.T) {
	p, err := newProblem()
	require.NoError(t, err)
	_, err = p.check(p.image)
	assert.ErrorContains(t, err, "off by")
}
