package gputest

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

// Releases are the TVM releases that testdata has files from.
var Releases = []string{"v0.6.1", "v0.19.0", "v0.22.0", "v0.26.0"}

// TVMKernels runs the kernels of each release's code file, after saving it again as a stream and as a file.
func TVMKernels(t *testing.T, device ndarray.Device, codeFile string) {
	for _, release := range Releases {
		t.Run(release, func(t *testing.T) {
			original := LoadFile(t, testenv.Testdata(t, "tvm", release, codeFile), "")
			var stream bytes.Buffer
			require.NoError(t, original.SaveToBinary(&stream))
			streamed, err := runtime.LoadBinary(original.Kind(), &stream)
			require.NoError(t, err)
			defer streamed.Close()
			saved := filepath.Join(t.TempDir(), codeFile)
			require.NoError(t, streamed.SaveToFile(saved, ""))
			module := LoadFile(t, saved, "")
			require.NoError(t, os.Remove(saved))
			runTVMKernels(t, device, module, release != "v0.6.1")
		})
	}
}

func runTVMKernels(t *testing.T, device ndarray.Device, module *runtime.Module, hasReverse bool) {
	c := Upload(t, device, make([]float32, 1001))
	Call(t, module, "vadd", c, Upload(t, device, Ramp[float32](1000, 1)), Upload(t, device, Ramp[float32](1000, 0.5)), 1000, 16, 64)
	require.Equal(t, append(Ramp[float32](1000, 1.5), 0), Download[float32](t, c))

	ctx, stream := NewStream(t, device)
	x, want := Upload(t, device, Ramp[float64](110, 1)), Ramp[float64](110, 1)
	for i := 5; i < 105; i++ {
		want[i] = want[i]*1.5 - 0.25
	}
	Call(t, module, "affine", ctx, x.Address(), 100, 1.5, -0.25, 5, 2, 4, 16)
	Call(t, module, "noop", ctx)
	require.NoError(t, stream.Synchronize())
	require.Equal(t, want, Download[float64](t, x))

	if hasReverse {
		values := Ramp[int32](96, 1)
		y := Upload(t, device, values)
		Call(t, module, "reverse", y, 96, 96, 384)
		slices.Reverse(values)
		require.Equal(t, values, Download[int32](t, y))
	}
}

// SavesBack checks that each release's module, loaded from its file or from its stream, saves the bytes that TVM wrote.
func SavesBack(t *testing.T, kind, codeFile string) {
	read := func(folder, name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		return data
	}
	streamFile := strings.TrimSuffix(codeFile, filepath.Ext(codeFile)) + ".bin"
	for _, release := range Releases {
		theirs := testenv.Testdata(t, "tvm", release)
		streamed, err := runtime.LoadBinary(kind, bytes.NewReader(read(theirs, streamFile)))
		require.NoError(t, err)
		for _, module := range []*runtime.Module{LoadFile(t, filepath.Join(theirs, codeFile), ""), streamed} {
			var stream bytes.Buffer
			require.NoError(t, module.SaveToBinary(&stream))
			require.Equal(t, read(theirs, streamFile), stream.Bytes(), release)
			ours := t.TempDir()
			require.NoError(t, module.SaveToFile(filepath.Join(ours, codeFile), ""))
			for _, name := range []string{codeFile, serialize.SidecarPath(codeFile)} {
				require.Equal(t, read(theirs, name), read(ours, name), "%s of %s", name, release)
			}
		}
	}
}
