//go:build linux

package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestAClangThatIsTooOldIsPassedOver(t *testing.T) {
	clang := testenv.Program(t, "clang-19")
	// rocmWith makes ROCm's own clang a script, which changes the arguments of a real one.
	rocmWith := func(change string) {
		root := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Join(root, "llvm", "bin"), 0o700))
		script := fmt.Sprintf("#!/bin/bash\n[ \"$1\" = --version ] && exec echo AMD clang\nexec %q %s\n", clang, change)
		require.NoError(t, os.WriteFile(filepath.Join(root, "llvm", "bin", "clang"), []byte(script), 0o700))
		t.Setenv("ROCM_PATH", root)
	}
	isROCms := func(name string) bool {
		version, err := Version(t.Context(), named(t, name))
		require.NoError(t, err)
		return version == "AMD clang"
	}

	rocmWith(`"${@/gfx1201/gfx9999}"`)
	assert.True(t, isROCms("rocm:gfx90a"))
	assert.False(t, isROCms("rocm:gfx1201"), "it does not know the processor")

	rocmWith(`-D__builtin_amdgcn_exp2f=unknown "$@"`)
	assert.False(t, isROCms("rocm:gfx90a"), "it does not know the code")

	_, err := Version(t.Context(), named(t, "rocm:gfx1100:xnack+"))
	assert.ErrorContains(t, err, "(AMD clang) does not know this processor or its features")
	assert.ErrorContains(t, err, "install a newer clang")
}

func TestNVRTCSaysWhichReleaseIsNeeded(t *testing.T) {
	t.Setenv("TRIVET_NVRTC", "old")
	loadedNVRTC.byPath["old"] = &nvrtc{name: "NVRTC 12.1", archs: []string{"sm_70", "sm_90"}}
	for name, want := range map[string]string{"sm_100": "12.8 or later", "sm_120": "12.8 or later", "sm_121": "12.9 or later", "sm_110": "13 or later"} {
		_, err := Version(t.Context(), named(t, "cuda:"+name))
		assert.ErrorContains(t, err, fmt.Sprintf("NVRTC 12.1 cannot compile for %s, which needs NVRTC %s", name, want))
	}
	_, err := Version(t.Context(), named(t, "cuda:sm_90"))
	assert.NoError(t, err)
}

func TestEveryProcessorOfTheInstalledToolchainsIsATarget(t *testing.T) {
	t.Run("NVRTC", func(t *testing.T) {
		library, err := nvrtcAt(testenv.NVRTC(t))
		require.NoError(t, err)
		require.Contains(t, library.archs, "sm_90")
		for _, arch := range library.archs {
			named(t, "cuda:"+arch)
		}
	})
	t.Run("clang", func(t *testing.T) {
		listing, err := command{testenv.Program(t, "clang-19")}.run(t.Context(), "", "-target", "amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus")
		require.NoError(t, err)
		require.Contains(t, listing, "gfx942")
		for _, word := range strings.Fields(listing) {
			tooOld := strings.HasPrefix(word, "gfx6") || strings.HasPrefix(word, "gfx7")
			withdrawn := slices.Contains([]string{"gfx940", "gfx941"}, word)
			if strings.HasPrefix(word, "gfx") && !tooOld && !withdrawn {
				_, err := target.Parse([]string{"rocm:" + word}, nil)
				assert.NoError(t, err)
			}
		}
	})
}
