package toolchain

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestCacheIsSharedWithoutLocksAndBounded(t *testing.T) {
	options := Options{CacheDir: t.TempDir()}
	const limit = 50_000
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			c := openCache(options)
			c.limit = limit
			for i := range 200 {
				want := Code{IR: strings.Repeat(string(rune('a'+i%20)), 10_000)}
				got, err := c.get(keyOf([]string{want.IR}), func() (Code, error) { return want, nil })
				if !assert.Equal(t, want, got) {
					return err
				}
				c.trim()
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	entries, err := os.ReadDir(openCache(options).dir)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(entries), limit/10_000)
}
