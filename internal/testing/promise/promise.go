// Package promise keeps lists of what users may depend on, so that a test fails when something leaves one.
package promise

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add what is new to the lists of promises")

// Keep fails unless current has every line of the file at path. With -update, as before a release, it adds the
// new ones to the file. Nothing takes a line out.
func Keep(t *testing.T, path string, current []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(promised, current); len(broken) > 0 {
		t.Errorf("%s promises these, and they are gone or changed:\n%s", path, strings.Join(broken, "\n"))
	}
	switch added := without(current, promised); {
	case *update:
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, added))))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666))
	case len(added) > 0:
		t.Logf("these are new; to promise them for good in %s, run this test with -update:\n%s", path, strings.Join(added, "\n"))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
