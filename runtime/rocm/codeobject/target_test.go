package codeobject

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func target(t testing.TB, id string) Target {
	parsed, err := ParseTarget(id)
	require.NoError(t, err)
	return parsed
}

func TestParseTarget(t *testing.T) {
	for id, want := range map[string]string{
		"gfx90a:xnack-:sramecc+":           "gfx90a:sramecc+:xnack-",
		"amdgcn-amd-amdhsa--gfx11-generic": "gfx11-generic",
		"gfx906+xnack+sram-ecc":            "gfx906:sramecc+:xnack+",
		"gfx1300":                          "gfx1300",
	} {
		assert.Equal(t, want, target(t, id).String())
	}
	for _, id := range []string{"", "gfx", "sm_90", "gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx90a:tgsplit+", "gfx90a ", "gfx90a:"} {
		_, err := ParseTarget(id)
		assert.Error(t, err, id)
	}
}

func TestFits(t *testing.T) {
	for _, c := range []struct {
		code, device string
		fits         bool
	}{
		{"gfx90a", "gfx90a:sramecc+:xnack-", true},
		{"gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true},
		{"gfx90a:xnack+", "gfx90a:sramecc+:xnack-", false},
		{"gfx90a:sramecc-", "gfx90a:sramecc+:xnack-", false},
		{"gfx90a:xnack+", "gfx90a", false},
		{"gfx1030", "gfx1035", false},
		{"gfx10-3-generic", "gfx1035", true},
		{"gfx11-generic", "gfx1200", false},
		{"gfx9-generic", "gfx90c:xnack-", true},
		{"gfx9-generic", "gfx90a", false},
		{"gfx9-4-generic:xnack+", "gfx942:xnack-", false},
	} {
		assert.Equal(t, c.fits, target(t, c.code).Fits(target(t, c.device)), "%s on %s", c.code, c.device)
	}
}

func TestBestPrefersTheMostSpecific(t *testing.T) {
	var bundle Bundle
	for _, name := range []string{"a-gfx11-generic-v6", "a-gfx1100-v5", "a-gfx942-v5", "a-gfx942-sramecc_on-xnack_off-v5"} {
		bundle.Entries = append(bundle.Entries, entryOf(fixtureObject(t, name+".hsaco")))
	}
	for device, want := range map[string]string{
		"gfx1100":                "gfx1100",
		"gfx1151":                "gfx11-generic",
		"gfx942:sramecc+:xnack-": "gfx942:sramecc+:xnack-",
		"gfx942:sramecc+:xnack+": "gfx942",
	} {
		assert.Equal(t, want, bundle.Best(target(t, device)).Target.String(), device)
	}
	assert.Nil(t, bundle.Best(target(t, "gfx1030")))
}

func TestProcessorNumbersAreLLVMs(t *testing.T) {
	testenv.Slow(t)
	assembler := testenv.Program(t, "llvm-mc-19", "llvm-mc")
	checked := 0
	for number, name := range processors {
		command := exec.Command(assembler, "-triple=amdgcn-amd-amdhsa", "-mcpu="+name, "--amdhsa-code-object-version=6", "-filetype=obj")
		var complaints strings.Builder
		command.Stderr = &complaints
		output, err := command.Output()
		if strings.Contains(complaints.String(), "not a recognized processor") {
			continue
		}
		require.NoError(t, err, complaints.String())
		file, err := elfview.Parse(output)
		require.NoError(t, err)
		assert.Equal(t, number, uint8(file.Header.Flags), name)
		checked++
	}
	assert.Greater(t, checked, 40)
}
