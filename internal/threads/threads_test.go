package threads

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withLimit(t *testing.T, n int) {
	SetLimit(n)
	t.Cleanup(func() {
		SetLimit(0)
		mutex.Lock()
		defer mutex.Unlock()
		assert.Zero(t, busy, "threads that were never given back")
	})
}

func TestCallersAreServedInOrderAndMayGiveUp(t *testing.T) {
	withLimit(t, 1)
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, Acquire(t.Context()))
		impatient, giveUp := context.WithCancel(t.Context())
		served := make(chan int, 3)
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context()} {
			go func() {
				if Acquire(ctx) == nil {
					served <- i
					Release()
				}
			}()
			synctest.Wait()
		}
		assert.EqualValues(t, 3, atomic.LoadInt32(Wanted()))
		giveUp()
		synctest.Wait()
		assert.Empty(t, served)
		Release()
		synctest.Wait()
		assert.Equal(t, []int{0, 2}, []int{<-served, <-served})
		assert.Zero(t, atomic.LoadInt32(Wanted()))
	})
}

// heldWork keeps each helper until it is told whether to stay to the end.
type heldWork struct {
	arrived chan int
	stay    chan bool
}

func (w heldWork) Help(_ int64, index, _ int) bool {
	w.arrived <- index
	return <-w.stay
}

func TestARunBorrowsWhatIsFreeUntilACallerNeedsIt(t *testing.T) {
	withLimit(t, 3)
	work := heldWork{make(chan int), make(chan bool)}
	require.NoError(t, Acquire(t.Context()))
	defer Release()
	var team, second Team
	require.Equal(t, 3, team.Start(work, 0, 8))
	defer team.Stop()
	assert.ElementsMatch(t, []int{1, 2}, []int{<-work.arrived, <-work.arrived})

	acquired := make(chan error)
	go func() { acquired <- Acquire(t.Context()) }()
	work.stay <- false
	require.NoError(t, <-acquired)
	defer Release()
	assert.Equal(t, 1, second.Start(work, 0, 8), "the budget is spent")
	second.Stop()
	work.stay <- true
}
