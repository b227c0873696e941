package toolchain

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestALinkToTheCompilerSharesItsCache(t *testing.T) {
	cc, link := testenv.Program(t, "cc"), filepath.Join(t.TempDir(), "cc")
	require.NoError(t, os.Symlink(cc, link))
	recipe := func(words ...string) []string { return (&cCompiler{command: words}).recipe() }
	assert.Equal(t, recipe(cc), recipe(link))
	assert.NotEqual(t, recipe(cc), recipe(link, "-O0"))
}
