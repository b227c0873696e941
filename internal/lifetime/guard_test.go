package lifetime_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/lifetime"
)

func TestCloseWaitsForUsersAndTurnsNewOnesAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var guard lifetime.Guard
		var released atomic.Int32
		failure := errors.New("release failed")
		release := func() error { released.Add(1); return failure }
		require.True(t, guard.Enter())
		require.True(t, guard.Enter())
		result := make(chan error, 1)
		go func() { result <- guard.Close(release) }()
		synctest.Wait()
		assert.False(t, guard.Enter())
		guard.Leave()
		synctest.Wait()
		assert.Zero(t, released.Load())
		guard.Leave()
		assert.Equal(t, failure, <-result)
		assert.NoError(t, guard.Close(release))
		assert.EqualValues(t, 1, released.Load())
	})
}
