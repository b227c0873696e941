package target

import (
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/isatest"
)

func TestNamesBecomeCanonical(t *testing.T) {
	installed := func(Kind) ([]string, error) { return []string{"gfx90a", "gfx1100", "gfx90a"}, nil }
	targets, err := Parse([]string{" CUDA:sm_90a", "cuda:sm_90", "rocm:gfx942:xnack-:sramecc+", "rocm", "cpu:neon"}, installed)
	require.NoError(t, err)
	var got []string
	for _, target := range targets {
		got = append(got, target.Name)
	}
	assert.Equal(t, []string{"cuda:sm_90", "rocm:gfx942:sramecc+:xnack-", "rocm:gfx90a", "rocm:gfx1100", "cpu:neon"}, got)
	assert.Equal(t, 64, targets[2].GPU.Wave)
	assert.Equal(t, 32, targets[3].GPU.Wave)
}

func TestNativeIsOneOfTheDefaults(t *testing.T) {
	all, err := Parse(nil, nil)
	require.NoError(t, err)
	native, err := Parse([]string{"cpu:native"}, nil)
	require.NoError(t, err)
	assert.Contains(t, all, native[0])
}

func TestOneNameAddsTheOtherArchitecture(t *testing.T) {
	archsOf := func(names ...string) map[string]string {
		targets, err := Parse(names, nil)
		require.NoError(t, err)
		archs := map[string]string{}
		for _, target := range targets {
			archs[target.Name] = target.CPU.Arch
		}
		return archs
	}
	assert.Equal(t, archsOf("cpu:"+runtime.GOARCH), archsOf())
	assert.Equal(t, map[string]string{"cpu:dotprod": "arm64", "cpu:neon": "arm64"}, archsOf("cpu:arm64"))
	assert.Equal(t, "amd64", archsOf("cpu:amd64")["cpu:portable"])
	assert.Equal(t, archsOf("cpu:amd64", "cpu:arm64"), archsOf("cpu", "cpu:all"))
	_, err := Parse([]string{"cpu:portable", "cpu:all"}, nil)
	assert.Equal(t, runtime.GOARCH == "arm64", err != nil, "cpu:portable alone is this machine's: %v", err)
}

func TestRefusalsShowTheWayOut(t *testing.T) {
	noDriver := func(Kind) ([]string, error) { return nil, errors.New("no driver") }
	for name, want := range map[string]string{
		"gfx942": `"rocm:gfx942"`, "sm_90": `"cuda:sm_90"`, "metal": `"cpu"`, "cpu:sse": "avx2", "cuda:90": "sm_90",
		"rocm:gfx94": "gfx942", "rocm:gfx942:xnack": "+ or -", "rocm:gfx942:xnack+:xnack-": "twice", "cuda": `"cuda:sm_90"`,
	} {
		_, err := Parse([]string{name}, noDriver)
		assert.ErrorContains(t, err, want, name)
	}
}

func TestOnlyKnownTargetsAreSuggested(t *testing.T) {
	for name, want := range map[string]string{"gfx999": "gfx1153", "sm_91": "sm_110", "gfx942:xnack": "+ or -"} {
		_, err := Parse([]string{name}, nil)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "write")
	}
}

func TestFragmentsCoverTheirMatricesEvenly(t *testing.T) {
	covers := func(f Fragment, height, width, copies int) {
		seen := map[Step]int{}
		for lane := range f.Lanes() {
			for element := range f.Elements() {
				row, column := f.At(lane, element)
				seen[Step{row, column}]++
				require.True(t, row < height && column < width && seen[Step{row, column}] <= copies)
			}
		}
		require.Len(t, seen, height*width)
	}
	for copies, instructions := range map[int][]Matrix{
		1: slices.Concat(turingInstructions, mmaWithFloat8, cdna2Instructions, gfx942Instructions, rdna4Instructions), 2: rdna3Instructions,
	} {
		for _, m := range instructions {
			covers(m.A, m.M, m.K, copies)
			covers(m.B, m.N, m.K, copies)
			covers(m.C, m.M, m.N, 1)
		}
	}
}

// The instructions are given B first, so what they call A is B here, and their result is transposed.
func TestWMMAFragmentsAreTheCalculators(t *testing.T) {
	for processor, instructions := range map[string][]Matrix{"gfx1100": rdna3Instructions, "gfx1201": rdna4Instructions} {
		for _, m := range instructions {
			layout := isatest.WMMALayout(t, processor, 8*m.Types.A.Size())
			for name, fragment := range map[rune]Fragment{'A': m.B, 'B': m.A, 'D': m.C} {
				require.Len(t, layout[name], fragment.Lanes())
				for lane, elements := range layout[name] {
					require.Len(t, elements, fragment.Elements())
					for e, want := range elements {
						row, column := fragment.At(lane, e)
						if name != 'A' {
							row, column = column, row
						}
						require.Equal(t, want, isatest.Position{Row: row, Column: column}, "%s: %c, lane %d", m.Name, name, lane)
					}
				}
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("rocm:gfx942:xnack-")
	f.Add("cpu")
	f.Fuzz(func(t *testing.T, name string) {
		targets, _ := Parse([]string{name}, nil)
		for _, target := range targets {
			again, err := Parse([]string{target.Name}, nil)
			require.NoError(t, err)
			target.Optional = false // it has now been asked for by name
			require.Equal(t, []Target{target}, again)
		}
	})
}
