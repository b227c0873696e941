// Package published gives tests the files of public models.
package published

import (
	"flag"
	"os"
	"testing"

	"github.com/gomlx/go-huggingface/hub"
	"github.com/stretchr/testify/require"
)

var isWanted = flag.Bool("published", os.Getenv("CI") == "true", "download models from huggingface.co, and test with them")

// File returns the path of a repository's file, which is downloaded once. It skips the test without -published.
func File(t testing.TB, repository, name string) string {
	t.Helper()
	if !*isWanted {
		t.Skip("downloads a model: ask for that with -published")
	}
	repo := hub.New(repository)
	repo.Verbosity = 0
	path, err := repo.DownloadFileCtx(t.Context(), name)
	require.NoError(t, err)
	return path
}
