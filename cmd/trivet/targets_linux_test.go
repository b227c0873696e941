package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestAnUnknownGPUSpoilsNoOther(t *testing.T) {
	testenv.Program(t, "clang-19")
	hiptest.Install(t, hiptest.Options{Archs: []string{"gfx9999", "", "gfx90a:sramecc+:xnack-"}})
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "9.0.10")
	const unknown, override = "cannot compile for gfx9999", "HSA_OVERRIDE_GFX_VERSION=9.0.10 is set"
	spec, module := fileWith(t, "softmax.json", softmaxSpec), filepath.Join(t.TempDir(), "softmax.trivet")

	var stdout, stderr strings.Builder
	require.Zero(t, execute(t.Context(), []string{"compile", spec, "-o", module, "--target", "rocm"}, &stdout, &stderr), &stderr)
	assert.Contains(t, stderr.String(), "rocm:0 is left out: this release of Trivet "+unknown)
	assert.Contains(t, stderr.String(), "rocm:2 is taken for rocm:gfx90a: "+override)
	succeed(t, "run", module, "--random")

	listing := succeed(t, "devices")
	assert.Regexp(t, "rocm:0 .*"+unknown, listing)
	assert.Regexp(t, "rocm:2 .*"+override, listing)
	for _, file := range []string{module, spec} {
		message := refuse(t, "run", file, "--random", "--device", "rocm:0")
		assert.Contains(t, message, unknown)
		assert.NotContains(t, message, "--target")
	}

	hiptest.Install(t, hiptest.Options{Archs: []string{"gfx9999"}})
	assert.Regexp(t, "found no GPU here to compile for .*"+unknown+".*"+override, refuse(t, "compile", spec, "-o", module, "--target", "rocm"))
}

func TestAGPUThatClangDoesNotKnowSpoilsNoOther(t *testing.T) {
	testenv.Program(t, "clang-19")
	hiptest.Install(t, hiptest.Options{Archs: []string{"gfx1310", "gfx90a:sramecc+:xnack-"}})
	args := []string{"compile", fileWith(t, "softmax.json", softmaxSpec), "-o", filepath.Join(t.TempDir(), "softmax.trivet"), "--target"}
	var stdout, stderr strings.Builder
	if execute(t.Context(), append(args, "rocm:gfx1310"), &stdout, &stderr) == 0 {
		t.Skip("a clang here knows gfx1310")
	}
	require.Zero(t, execute(t.Context(), append(args, "rocm"), &stdout, &stderr), &stderr)
	assert.Contains(t, stderr.String(), "rocm:0 is left out: no toolchain here knows it")
}

func TestTheEmulatorNamesItsOwnTarget(t *testing.T) {
	module := filepath.Join(t.TempDir(), "softmax.trivet")
	succeed(t, "compile", fileWith(t, "softmax.json", softmaxSpec), "-o", module, "--target", "cpu:portable")
	assert.Contains(t, refuse(t, "run", module, "--random", "--device", "rocm-emu:1"), "--target rocm:gfx90a")
}
