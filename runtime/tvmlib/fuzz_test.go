package tvmlib

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime"
)

func addFiles(f *testing.F, pattern string, skip int) {
	paths, err := filepath.Glob(pattern)
	require.NoError(f, err)
	require.NotEmpty(f, paths)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(data[skip:])
	}
}

// Loading runs none of a library, so that any file can be inspected.
func FuzzLoad(f *testing.F) {
	addFiles(f, "testdata/*/*.so", 0)
	f.Fuzz(func(t *testing.T, data []byte) {
		if module, err := Load(data); err == nil {
			require.NoError(t, module.Close())
		}
	})
}

func FuzzLoadImports(f *testing.F) {
	addFiles(f, testenv.Testdata(f, "tvm", "*", "imports.blob"), 8)
	f.Fuzz(func(t *testing.T, blob []byte) {
		if root, err := loadImports(blob, runtime.NewModule(&library{image: &image{}})); err == nil {
			require.NoError(t, root.Close())
		}
	})
}
